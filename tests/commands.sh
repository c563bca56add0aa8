#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The command language and the proc file.
. "$(dirname "$0")/lib.sh"

refused() {
	run "$1"
	expect EINVAL "$2"
	has status=refused errno=22 cause=invalid_command
}

L=loopback,addr=$ADDR
while IFS='|' read -r command reason; do
	t "refuses ${command/$ADDR/A}" refused "$command" "$reason"
done <<END
$L,bogus|unknown option 'bogus'
$L,count=1 size=2|count takes a number
$L,count|count needs a value
$L,count=-1|count takes a number
$L,count=12x|not '12x'
$L,size=0|size takes a number from 1
$L,size=65M|size takes a number
$L,size=18014398509481985K|size takes a number
$L,size=8..4,count=1|size runs backwards
$L,size=4..8|needs a count or a duration
$L,port=65536|port takes a number
$L,server|two roles
$L,bw,lat|two tests
$L,wlat,rlat|two tests
$L,wlat,op=read|wlat means op=write
$L,bw,op=copy|op cannot be 'copy'
$L,bw,op=fetch_add,size=64|size is 8
$L,bw,threads=3,qps=2|threads=3 is more than qps=2
$L,bw,batch=9,txdepth=8|batch=9 is more than
$L,conn,srq|conn has no use for srq
$L,ud,bw,op=write|ud means op=send
$L,verbose=1|verbose takes no value
$L,mcast|needs a multicast address as group
$L,persistent|persistent is for a server
$L,check=nothing*|matches no check
client|addr is required
addr=$ADDR|name a role
client,addr=192.0.2.300|addr takes an IPv4 or IPv6 address
client,addr=192.0.2.1:junk|port takes a number
client,addr=192.0.2.1:|port takes a number
client,addr=192.0.2.1:65536|port takes a number
client,addr=192.0.2.1:1:2|addr takes an IPv4 or IPv6 address
client,addr=192.0.2.1:9,port=8|conflicts with port=8
client,addr=[2001:db8::1]x|addr takes an IPv4 or IPv6 address
$L,count=1,src=192.0.2.1:9|src takes an address without a port
$L,mcast,group=239.1.1.1:9|group takes an address without a port
$L,count=1,max_loss_pct=5|ping has no use for max_loss_pct
client,addr=0.0.0.0|cannot be the wildcard
client,addr=fe80::1|needs %interface
client,addr=fe80::1%nowhere|does not exist
stop,count=1|stop has no use for count
END

as_typed() {
	local command

	for command in "$L,count=3,size=1K" "$L,count=3,size=1K"$'\n' "$L,count=3,size=1k"$'\r\n' \
		" Size = 0x400 ,,COUNT=9, count=03 ,LoopBack,addr= $ADDR ,MEM-MODE=FastReg," \
		$'\xef\xbb\xbf'"$L,size=1024,count=3"; do
		run "$command"
		expect OK
		has count=3 size=1024 test=ping
	done
}
t "case, blanks, order, repeats and line ends change nothing" as_typed

# test_address_port ADDRESS: as it is written before a port.
test_address_port() {
	[ "$1" != '[]' ] || skip "set KRPING_ADDR6"
	start server "server,addr=$1:$PORT"
	until_true "the server to listen" is_listening
	run "client,addr=$1:$PORT,count=1"
	expect OK
	has "peer=$1:$PORT"
}
t "addr takes a port" test_address_port "$ADDR"
t "and an IPv6 address does in brackets" test_address_port "[${KRPING_ADDR6:-}]"

too_long() {
	printf '%4097s' stop >"$TMP/long"
	dd if="$TMP/long" of=/proc/krping bs=8K 2>&1 | grep -q "${MESSAGES[E2BIG]}" || fail "no E2BIG"
	printf '%4096s' clear >"$TMP/long"
	dd if="$TMP/long" of=/proc/krping bs=8K status=none || fail "4096 bytes were refused"
}
t "a command may be 4096 bytes long" too_long

blank() {
	run $' , \n'
	expect OK
	holds "${#OUT[@]} == 0"
}
t "a blank command does nothing" blank

stays_text() {
	run $'bo"g\\us\x1b\x9b'
	expect EINVAL 'bo\\x22g\\x5cus\\x1b\\x9b'
}
t "a reason escapes what was typed" stays_text

t "classic options that have no effect are listed" passes wlat,count=2,server_inv,txdepth=4,duplex \
	ignored=duplex,txdepth,server_inv

t "an SRQ that would take no receive is listed too" passes rlat,count=2,srq ignored=srq srq=

t "so is inline for READs" passes rlat,count=2,inline=64 ignored=inline requested=defaults
t "a result has the user's values beside those in effect" passes bw,count=4,txdepth=16,inline=0 \
	txdepth=4 requested=txdepth:16,inline:0

help() {
	run help
	expect OK
	[[ ${OUT[*]} == *'txdepth=1..16384 (128)'* ]] || fail "help lacks txdepth's range"
	[ -n "${KRPING_TOP:-}" ] || return 0
	printf '%s\n' "${OUT[@]}" >"$TMP/help"
	# shellcheck disable=SC2016
	sed -n '/^```help$/,/^```$/{/^```/!p}' "$KRPING_TOP/docs/options.md" | diff - "$TMP/help" ||
		fail "docs/options.md differs from help"
}
t "help lists the options, as the manual does" help

history() {
	local lines

	with_param history 2
	passes count=1
	passes count=2
	passes count=3
	mapfile -t lines </proc/krping
	[[ ${#lines[@]} == 2 && ${lines[0]} == *' count=2 '* && ${lines[1]} == *' count=3 '* ]] ||
		fail "expected the last two results, got ${lines[*]}"
	run clear
	[ -z "$(</proc/krping)" ] || fail "clear left results"
	with_param history 0
	passes count=4 count=4
	[ -z "$(</proc/krping)" ] || fail "history=0 left a result"
}
t "history keeps the newest results, and read-back needs none" history

head_and_tail() {
	run clear
	passes count=1
	passes count=2
	[[ $(head -n 1 /proc/krping 2>&1) == result*' count=1 '*\" ]] || fail "head fails"
	[[ $(tail -n 1 /proc/krping 2>&1) == result*' count=2 '*\" ]] || fail "tail fails"
}
t "head and tail can read the file" head_and_tail

counters() {
	serve
	start client "client,addr=$ADDR,port=$PORT,count=2,size=100,interval=60000"
	one_round() {
		live
		[[ ${LIVE[*]} == *"-$DEVICE 32 2 32 2 100 1 100 1"* &&
			${LIVE[*]} == *"-$DEVICE 32 2 32 2 0 0 0 0"* ]]
	}
	until_true "the classic counters of one round" one_round
}
t "a running end has the classic line" counters

stop_one() {
	local first

	serve
	first=${LIVE[0]%% *}
	start other "loopback,addr=$ADDR,interval=10"
	until_true "the pings" is_busy
	run "stop=$first"
	finish server
	expect EINTR "stop command"
	has status=stopped "id=$first"
	is_busy || fail "stop=ID ended another run"
	run stop
	finish other
	expect EINTR
	holds "R[count] > 0 && R[lat_min_ns] > 0" "as the figures so far"
	run stop
	expect OK
}
t "stop ends one run, or all" stop_one

stop_for_good() {
	needs dash
	tool dash dash -c "echo server,addr=$ADDR,port=$PORT >/proc/krping"
	until_true "the server to listen" is_listening
	run stop
	wait "${PIDS[dash]}"
	holds "$? == 1" "from a dash that was not killed"
}
t "stop also ends a writer that retries after EINTR" stop_for_good

unprivileged() {
	local fd

	needs setpriv
	[ "$(stat -c %a /proc/krping)" = 644 ] || fail "the mode is not 0644"
	denied() {
		"$@" 2>&1 | grep -qE "${MESSAGES[EPERM]}|Permission denied" || fail "$* was let in"
	}
	denied setpriv --reuid 65534 bash -c 'echo clear >/proc/krping'
	denied setpriv --bounding-set -net_admin bash -c 'echo clear >/proc/krping'
	denied unshare -Urn bash -c 'echo clear >/proc/krping'
	exec {fd}>/proc/krping
	denied setpriv --reuid 65534 bash -c "echo clear >&$fd"
}
t "a command needs CAP_NET_ADMIN in the first user namespace" unprivileged

quiet_log() {
	local before

	before=$(dmesg | wc -l)
	passes count=2,verbose
	passes bw,count=10
	passes check=send.basic
	dmesg -r | tail -n "+$((before + 1))" | grep krping: >"$TMP/lines"
	! grep -iE '^<[0-5]>|error|failed' "$TMP/lines" || fail "a passing run alarmed the log"
	[ "$(grep -c 'ping data: rdma-ping-1: ' "$TMP/lines")" = 2 ] || fail "verbose is not at both ends"
	grep -q "driver $DRIVER, firmware .*, MTU $MTU" "$TMP/lines" || fail "the device is not named"
	grep -q 'krping: result id=.* status=ok test=bw' "$TMP/lines" || fail "the result is not logged"
}
t "the log has the device and the result, and no alarm" quiet_log

test_failure_logged() {
	local before

	before=$(dmesg | wc -l)
	run "$1"
	expect "$2"
	dmesg | tail -n "+$((before + 1))" | grep -q "krping: run ${R[id]} failed: " ||
		fail "the log does not say that the run failed"
}
t "a refused connect logs 'failed'" test_failure_logged "client,addr=$ADDR,port=9" ECONNREFUSED
t "and so does a refused command" test_failure_logged "$L,bogus" EINVAL

test_device_name() {
	may_disrupt
	rdma dev set "$DEVICE" name 'r 0="x' || fail "cannot rename the device"
	UNDO+=("rdma dev set 'r 0=\"x' name $DEVICE")
	passes count=1 'dev=r\x200\x3d\x22x'
	start run "$L,interval=10"
	until_true traffic is_busy
	[[ ${LIVE[0]} =~ ^[0-9]+-r\\x200[^\ ]*(\ [0-9]+){8}$ ]] || fail "the live line is ${LIVE[0]}"
}
t "a device's name is escaped" test_device_name

tracepoints() {
	local trace=$TMP/tracing event

	mkdir "$trace"
	mount -t tracefs none "$trace" || skip "needs tracefs"
	UNDO+=("umount $trace" "rmdir $trace/instances/krping")
	trace+=/instances/krping
	mkdir "$trace"
	echo 1 >"$trace/events/krping/enable"
	passes count=2,size=77
	cat "$trace/trace" >"$TMP/events"
	for event in 'cm_event: .*"established"' 'post: .*request=READ length=77' \
		'completion: .*request=RECV status="success" length=16' 'register: .*iova=0x100000000'; do
		grep -q "krping_$event" "$TMP/events" || fail "no trace of $event"
	done
}
t "tracepoints show events, posts, completions and registrations" tracepoints

run_tests
