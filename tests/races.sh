#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Signals, stop, readers and rmmod, racing with runs.
. "$(dirname "$0")/lib.sh"

SEED=${KRPING_SEED:-1}
TESTS=(ping wlat 'bw,op=send,size=1K,threads=2,srq' 'fr,txdepth=4' 'conn,connections=4'
	'check=send.s*')
[ -n "$IWARP" ] || TESTS+=('ud,lat' 'ud,bw')

killed() {
	local count=,count=8 ud=''

	[[ $1 != check* ]] || count=''
	[[ $1 != ud* ]] || ud=,ud
	"$HERE/stress" kill "$SEED" 12 "server,addr=$ADDR,port=$PORT,wait=3,timeout=3$ud" \
		"client,addr=$ADDR,port=$PORT,wait=2,timeout=3,$1$count" || fail "with the seed $SEED"
}
for test in "${TESTS[@]}"; do
	t "SIGKILL and stop at random moments: $test" killed "$test"
done

stress() {
	"$HERE/stress" "$@" || fail "a writer failed"
}
t "threads share one descriptor" stress shared 8 3 "loopback,addr=$ADDR,count=2,timeout=60"
t "1000 writers of controls, beside a reader" stress writers 1000 2 clear

unload() {
	local i

	may_disrupt
	for i in 1 2 3; do
		while [ ! -e "$TMP/enough" ]; do
			echo "loopback,addr=$ADDR,count=1" >/proc/krping
			cat /proc/krping
			nap 0.$((RANDOM % 9))
		done >/dev/null 2>&1 &
	done
	UNDO+=(": >$TMP/enough")
	for i in {1..6}; do
		until_true rmmod eval 'echo stop >/proc/krping; rmmod rdma_krping 2>/dev/null'
		insmod "$KRPING_MODULE" || fail "insmod failed"
		nap 1
	done
}
t "rmmod races with writers and readers" unload

SCAN_LEAKS=1
run_tests
