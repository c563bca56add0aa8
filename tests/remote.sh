#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Connected tests between two machines.
. "$(dirname "$0")/remote_lib.sh"

at_sizes() {
	local size

	for size in 1 64 4093 131072; do
		across "$1,size=$size,count=$((size > 4093 ? 5 : N))" size=$size
	done
}
for test in ping ping,server_inv wlat rlat slat bw,op={write,read,send},validate \
	bw,duplex,qps=4,threads=2 fr,txdepth=8; do
	t "$test" at_sizes "$test"
done
t conn across "conn,connections=$N" connections=$N

ipv6() {
	[ -n "${KRPING_REMOTE6:-}" ] || skip "set KRPING_REMOTE6"
	REMOTE=$KRPING_REMOTE6 across count=5 count=5
}
t IPv6 ipv6

checks() {
	run "client,addr=$REMOTE,check,timeout=5"
	new_failures
	holds "${#NEW[@]} == 0 && R[passed] > 150" "but: $(printf '%s\n' "${OUT[@]}" | grep -B2 '^not')"
}
t check checks

link_bytes() {
	local before after

	may_disrupt
	read -r before <"/sys/class/net/$KRPING_LINK/statistics/tx_bytes"
	across bw,size=16K,count=$((SLOW ? 100 : 1000)),txdepth=2
	read -r after <"/sys/class/net/$KRPING_LINK/statistics/tx_bytes"
	holds "after - before >= R[count] * 16384 && after - before < R[count] * 16384 * 12 / 10"
}
t "the link carried the bytes that bw counts" link_bytes

delay() {
	netem "${KRPING_LINK:-}" delay 60ms
	across rlat,count=5
	holds "R[lat_min_ns] >= 60000000 && R[lat_min_ns] < 120000000"
	across slat,count=5
	holds "R[lat_min_ns] >= 30000000 && R[lat_min_ns] < 60000000"
}
t "latency follows a delay on the link" delay

# One packet a message: rxe warns when a longer READ is answered out of order.
lossy() {
	netem "${KRPING_LINK:-}" loss 1% delay 1ms reorder 90%
	own_server ,timeout=60
	across "$OWN$1,count=$N,size=$((MTU < 3000 ? MTU : 3000)),validate,ack_timeout=13,timeout=60" count=$N
	own_server_passes
}
for test in ping bw,op={write,read,send},qps=4 fr,txdepth=8; do
	t "$test validates under loss and reordering" lossy "$test"
done

lost_rtu() {
	# The MAD's attribute, behind the IP, UDP, transport and datagram headers.
	netem_on 'u16 0x14 0xffff at 64 match ip dport 4791 0xffff' 'loss 100%'
	own_server ''
	start client "client,addr=$REMOTE,wait=30,${OWN}count=1"
	until_true "the client's RTU" dropped
	tc qdisc change dev "$KRPING_LINK" parent 1:4 netem loss 0%
	finish client
	expect OK
	own_server_passes
}
[ -n "$IWARP" ] || t "the default timeout outlasts a lost end of the handshake" lost_rtu

classic_there() {
	needs_ssh
	tool server "${SSH[@]}" "$1 -p $PORT"
	across "port=$PORT,$2" protocol=classic
	wait "${PIDS[server]}" || [[ $1 == rping* ]] || fail "$(<"$TMP/server.out")"
}
t "our client against rping there" classic_there "rping -s -a $REMOTE" count=10
t "our client against ucmatose there" classic_there "ucmatose -b $REMOTE -c 3" conn,connections=3

front_end() {
	local krping=${KRPING_TOP:-}/scripts/krping

	needs_ssh
	[ -x "$krping" ] || skip "set KRPING_TOP to the source folder"
	"$krping" --server "$REMOTE" --json "bw,count=20,port=$PORT" >"$TMP/json" || fail "it exited $?"
	grep -q '"status": "ok".*"role": "client"' "$TMP/json" || fail "$(<"$TMP/json")"
	"$krping" --server "$REMOTE" "rlat,size=64M,port=$PORT" >/dev/null 2>&1
	holds "$? == 125"
	tool endless "$krping" --server "$REMOTE" "port=$PORT"
	until_true traffic is_busy
	kill_child_of "${PIDS[endless]}"
	far_end_left() { [ "$(there cat /proc/krping | grep -cv '^result')" = 1 ]; }
	until_true "the far end to go" far_end_left
	"$krping" suite --server "$REMOTE" --quick --repeat 1 --port "$PORT" -o "$TMP/suite" >"$TMP/said" 2>&1
	holds "$? <= 1" "$(tail -n 3 "$TMP/said")"
	grep -q '"bytes_per_s".*"direction": "reverse"' "$TMP/suite" || fail "no reverse direction"
}

kill_child_of() {
	kill -KILL "$(pgrep -P "$1")"
}
[ -n "$SLOW" ] || t "krping --server runs the far end over ssh, and cleans it up" front_end

# Replacing it would fail the tests that follow, but only if a MAD is sent at that moment.
test_root_qdisc_preserved() {
	local before

	may_disrupt
	before=$(tc qdisc show dev "$KRPING_LINK" root)
	netem "$KRPING_LINK" loss 0%
	[ "$(tc qdisc show dev "$KRPING_LINK" root)" = "$before" ] || fail "netem replaced the root qdisc"
}
t "netem leaves the root qdisc in place" test_root_qdisc_preserved

# severed COMMAND UNDO ERRNOS: with every kind of wait under way.
severed() {
	local test before tests=(ping wlat 'bw,op=send,size=1K' 'conn,connections=2')

	may_disrupt
	for test in "${tests[@]}"; do
		start "$test" "client,addr=$REMOTE,$test,count=0,cq=event,timeout=$((2 * TIMEOUT))"
	done
	running() { count_busy && ((BUSY == 4)); }
	until_true traffic running
	UNDO+=("$2")
	before=$SECONDS
	eval "$1"
	for test in "${tests[@]}"; do
		finish "$test"
		expect "$3"
	done
	holds "SECONDS - before <= 8 * TIMEOUT"
}

recovers() {
	answers() { run "client,addr=$REMOTE,count=1,timeout=$((2 * TIMEOUT))" && [ "$ERRNO" = OK ]; }
	until_true "the server to answer again" answers
}

LINK=${KRPING_LINK:-}
t "a peer that falls silent ends each test at its deadline" severed \
	"netem $LINK loss 100%" : 'ETIMEDOUT|EIO'
t "and the server has outlived that" recovers

frozen() {
	[ -n "${KRPING_FREEZE:-}" ] || skip "set KRPING_FREEZE to a command that freezes the server for N seconds"
	severed "$KRPING_FREEZE $((4 * TIMEOUT))" : 'ETIMEDOUT|EIO'
}
t "a peer that freezes ends each test at its deadline" frozen
t "and it serves again once it thaws" recovers

# The link rejects packets until the kernel has seen its carrier.
is_link_ready() {
	[[ $(ip link show "$LINK") == *LOWER_UP*' state '@(UP|UNKNOWN)' '* ]]
}

link_up() {
	ip link set "$LINK" up
	until_true "the link's carrier" is_link_ready
	restore_gsi_qp
}
t "a link that goes down ends each test" severed "ip link set $LINK down" link_up 'ETIMEDOUT|EIO'
t "and the server has outlived that too" recovers

run_tests
