#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The krping command on the real module. tests/cli has what needs no module.
. "$(dirname "$0")/lib.sh"

KRPING=${KRPING_TOP:+$KRPING_TOP/scripts/}krping
command -v "$KRPING" >/dev/null || skip_all "needs the krping command"

# exits STATUS ARGUMENT...
exits() {
	"$KRPING" "${@:2}" >"$TMP/said" 2>&1
	holds "$? == $1" "from: $(<"$TMP/said")"
}

says() {
	grep -qE "$1" "$TMP/said" || fail "expected '$1' in: $(<"$TMP/said")"
}

table() {
	[ -z "${KRPING_MODULE:-}" ] || {
		mkdir -p /etc/modprobe.d
		echo "install rdma_krping insmod $KRPING_MODULE" >/etc/modprobe.d/krping.conf
		UNDO+=("rm /etc/modprobe.d/krping.conf")
		rmmod rdma_krping
	}
	exits 0 "loopback,addr=$ADDR" bw size = 512..1K,count=50
	says "^bw write on $DEVICE"
	says '^ +1K +50 +[0-9.]+ [kMG]B/s'
}
t "it loads the module, and prints a table" table

json() {
	exits 0 --json "loopback,addr=$ADDR,rlat,count=9,histogram"
	says "^\{\"format\": 1, .*\"count\": 9, .*\"driver\": \"$DRIVER\".*\"histogram\": \[\[.*\"kernel\""
}
t "--json has the result's keys and where it comes from" json

untested() {
	exits 125 "client,addr=$ADDR,port=$PORT"
	says 'nobody listens'
	says 'hint: start the server'
}
t "a run that cannot start exits 125, with the cause" untested

failed() {
	tool server "$HERE/bad_peer" serve "$ADDR" "$PORT" pass
	exits 1 "client,addr=$ADDR,port=$PORT,wait=20"
}
t "a test that fails exits 1" failed

interrupted() {
	tool run "$KRPING" "loopback,addr=$ADDR,interval=1"
	until_true traffic is_busy
	nap 0.2
	kill -INT "${PIDS[run]}"
	wait "${PIDS[run]}"
	holds "$? == 130"
	cp "$TMP/run.out" "$TMP/said"
	says '^ +64 +[1-9][0-9]* .* [mu]s'
}
t "Ctrl-C prints the figures so far" interrupted

test_nohup() {
	nohup "$KRPING" "loopback,addr=$ADDR,interval=100,count=10" >"$TMP/said" 2>&1 &
	until_true traffic is_busy
	kill -HUP $!
	wait $!
	holds "$? == 0" "from: $(<"$TMP/said")"
}
t "under nohup it survives SIGHUP" test_nohup

test_device_name() {
	may_disrupt
	rdma dev set "$DEVICE" name 'r 0' || fail "cannot rename the device"
	UNDO+=("rdma dev set 'r 0' name $DEVICE")
	exits 0 --json "loopback,addr=$ADDR,count=1"
	says '"dev": "r 0"'
}
t "a device's name may have a blank" test_device_name

devices() {
	exits 0 devices
	says "^$DEVICE/[0-9]+ +active .* $ADDR"
}
t "devices lists the address" devices

run_tests
