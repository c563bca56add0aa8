#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A persistent server, and churn.
. "$(dirname "$0")/lib.sh"

stop_server() {
	kill "${PIDS[server]}"
	finish server
	expect EINTR
}

count_lines() {
	local line

	COUNT=0
	for line in "${OUT[@]}"; do
		# shellcheck disable=SC2053
		[[ $line != $1 ]] || COUNT=$((COUNT + 1))
	done
}

many_tests() {
	local test tests=(ping wlat 'bw,op=send,size=1K' 'fr,txdepth=4' 'conn,connections=5')

	[ -n "$IWARP" ] || tests+=('ud,lat')
	serve "persistent$([ -n "$IWARP" ] || echo ,ud)"
	tool rping rping -c -a "$ADDR" -p "$PORT" -C 10 -V
	for test in "${tests[@]}"; do
		start "$test" "client,addr=$ADDR,port=$PORT,$test,count=10"
	done
	for test in "${tests[@]}"; do
		finish "$test"
		expect OK
	done
	tool_passes rping
	until_true "the clients to leave" only_listening
	stop_server
	has clients=$((${#tests[@]} + 1))
	count_lines '*status=ok*role=server*'
	holds "COUNT == ${#tests[@]} + 1"
}
t "it serves several tests at once, and a classic client" many_tests

burst() {
	local clients=$((SLOW ? 8 : 40))

	serve persistent
	"$HERE/stress" writers $clients 1 "client,addr=$ADDR,port=$PORT,count=3,timeout=60" ||
		fail "a client failed"
	stop_server
	has clients=$clients
}
t "each client of a burst is served once" burst

outlives() {
	with_param max_memory_mb 32
	serve persistent
	start steady "client,addr=$ADDR,port=$PORT,interval=20"
	start victim "client,addr=$ADDR,port=$PORT,rlat,count=0"
	two_clients() { count_busy && ((BUSY >= 3)); }
	until_true "both clients" two_clients
	kill_now victim
	"$HERE/bad_peer" params "$ADDR" "$PORT" conn,size=64M >"$TMP/greedy" ||
		fail "$(<"$TMP/greedy")"
	grep -q max_memory_mb "$TMP/greedy" || fail "the greedy client was told: $(<"$TMP/greedy")"
	client count=3
	expect OK
	kill "${PIDS[steady]}"
	finish steady
	expect EINTR
	kill "${PIDS[server]}"
	finish server
	expect EIO "clients failed"
	count_lines '*status=fail*cause=memory_limit errno=12 *'
	holds "COUNT == 1"
}
t "one client's death or greed harms no other, and is recorded" outlives

churn() {
	passes "conn,connections=4,count=1,duration=$TIMEOUT"
	holds "R[rounds] > 1 && R[conns_per_s] > 0 && R[disconnect_mean_ns] > 0"
	holds "R[addr_mean_ns] > 0 && R[route_mean_ns] > 0 && R[qp_mean_ns] > 0"
	holds "R[connect_p99_ns] > 0"
}
t "conn churns for its duration, and times each step" churn

stopped_conn() {
	start run "loopback,addr=$ADDR,conn,connections=4,count=0"
	until_true traffic is_busy
	kill "${PIDS[run]}"
	finish run
	expect EINTR
	holds "R[conns_per_s] >= 4 * 1000000000 / R[elapsed_ns]"
}
t "conns_per_s counts the connections of a round that is stopped" stopped_conn

long_talk() {
	with_param max_memory_mb 200
	serve
	start client "client,addr=$ADDR,port=$PORT,conn,size=256K,count=2000"
	until_true "traffic" is_busy
}
t "conn needs no memory for all of its count" long_talk

stopped_receiver() {
	start receiver "server,addr=$ADDR,mcast,group=239.1.1.7"
	until_true "the receiver to join" is_listening
	start sender "client,addr=$ADDR,mcast,group=239.1.1.7,count=1000000000000"
	both_busy() { count_busy && ((BUSY == 2)); }
	until_true traffic both_busy
	run stop
	finish receiver
	expect EINTR
	holds "R[count] < 1000000000 && R[lost] < R[count]"
}

stray() {
	local to="client,addr=$ADDR,mcast,group=239.1.1.8"

	start receiver "server,addr=$ADDR,mcast,group=239.1.1.8"
	until_true "the receiver to join" is_listening
	start sender "$to,count=0,size=300"
	both_busy() { count_busy && ((BUSY == 2)); }
	until_true traffic both_busy
	run "$to,count=2,size=8"
	run stop
	finish receiver
	has size=300
}

test_killed_sender() {
	start receiver "server,addr=$ADDR,mcast,group=239.1.1.11"
	until_true "the receiver to join" is_listening
	start sender "client,addr=$ADDR,mcast,group=239.1.1.11,count=100000000"
	both_busy() { count_busy && ((BUSY == 2)); }
	until_true traffic both_busy
	kill_now sender
	finish receiver
	expect ECONNRESET "the sender was stopped"
	holds "R[count] < 10000000"
}

# Without flow control the sender overruns a receiver that has many QPs and a low priority.
test_slow_receiver() {
	local count=$((SLOW ? 700 : 3000))

	start receiver "server,addr=$ADDR,mcast,group=239.1.1.12,qps=4,count=7,duration=9"
	until_true "the receiver to join" is_listening
	taskset -pc 0 "${PIDS[receiver]}" >/dev/null
	renice -n 19 -p "${PIDS[receiver]}" >/dev/null
	taskset -pc 0 $BASHPID >/dev/null
	run "client,addr=$ADDR,mcast,group=239.1.1.12,count=$count,size=$1,cq=poll,timeout=60"
	expect OK
	finish receiver
	expect OK
	has count=$count lost=0 "size=$1" ignored=count,duration
}

deaf() {
	run "server,addr=$ADDR,mcast,group=239.9.9.9,wait=1"
	expect ETIMEDOUT "for a datagram"
}

two_receivers() {
	local name

	for name in one two; do
		start $name "server,addr=$ADDR,mcast,group=239.1.1.2,qps=2"
	done
	both() { live && [[ ${LIVE[*]} == *listen*listen ]]; }
	until_true "the receivers to join" both
	run "client,addr=$ADDR,mcast,group=239.1.1.2,count=25,size=300"
	expect OK
	for name in one two; do
		finish $name
		expect OK
		has count=25 size=300 qps=2 lost=0 duplicates=0
	done
}

untold() {
	serve
	client ud
	expect EOPNOTSUPP "must be told ud"
}

if [ -z "$IWARP" ]; then
	t "a multicast receiver that gets nothing fails" deaf
	t "receivers learn the count from the sender" two_receivers
	t "a receiver that is stopped counts nothing later as lost" stopped_receiver
	t "a receiver whose sender is killed fails" test_killed_sender
	for size in 3 1000; do
		t "a slow receiver loses nothing: size=$size" test_slow_receiver $size
	done
	t "a stray datagram changes no result" stray
	t "many receivers in loopback lose nothing" passes \
		"mcast,group=239.1.1.9,qps=8,count=$((SLOW ? 100 : 2000))" lost=0
	t "a server must be told ud" untold
fi

run_tests
