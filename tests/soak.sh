#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Mixed runs and faults, drawn from KRPING_SEED, for KRPING_SOAK seconds.
. "$(dirname "$0")/lib.sh"

SEED=${KRPING_SEED:-1}
TESTS=(ping 'ping,server_inv' wlat rlat 'slat,srq,qps=2' 'bw,validate' 'bw,op=read,validate,qps=3'
	'bw,op=send,duplex,validate,threads=2' 'fr,txdepth=8' 'conn,connections=6')
MODES=(adaptive poll event)
FAULTS=(none none none kill stop peer unplug)

soak() {
	local end=$((SECONDS + ${KRPING_SOAK:-600})) rounds=0 fault i

	may_disrupt
	RANDOM=$SEED
	echo "seed $SEED"
	while [ $SECONDS -lt $end ]; do
		fault=${FAULTS[RANDOM % ${#FAULTS[@]}]}
		serve persistent,timeout=60
		for i in 0 1 2; do
			start $i "client,addr=$ADDR,port=$PORT,timeout=60,${TESTS[RANDOM % ${#TESTS[@]}]},\
size=$((1 + RANDOM % 20000)),count=$((1 + RANDOM % 40)),cq=${MODES[RANDOM % 3]}"
		done
		nap 0.$((RANDOM % 10))
		case $fault in
		kill) kill_now $((RANDOM % 3)) ;;
		stop) run stop ;;
		peer) timeout 5 "$HERE/bad_peer" fuzz "$ADDR" "$PORT" "$RANDOM" >/dev/null 2>&1 ;;
		unplug) rdma link delete "$DEVICE" ;;
		esac
		for i in 0 1 2; do
			[ -n "${PIDS[$i]:-}" ] || continue
			finish $i
			case $fault in
			stop) expect 'OK|EINTR|ECONNREFUSED|ECONNRESET' ;;
			unplug) expect 'OK|ENODEV|ECONNRESET|ECONNREFUSED' ;;
			*) expect OK ;;
			esac
		done
		run stop
		finish server
		expect 'EINTR|ENODEV|EIO'
		[ "$ERRNO" != EIO ] || { has cause=client_failed && [[ $fault == kill || $fault == peer ]]; } ||
			fail "a client failed with the fault '$fault'"
		[ "$fault" != unplug ] || add_device
		rounds=$((rounds + 1))
	done
	echo "$rounds rounds"
}
t "mixed runs and faults" soak

SCAN_LEAKS=1
run_tests
