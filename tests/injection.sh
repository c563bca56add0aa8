#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Each allocation and each verb of a run fails in turn, at either end.
. "$(dirname "$0")/lib.sh"

DEBUG=/sys/kernel/debug
[[ -e $DEBUG/failslab && -e $DEBUG/fail_krping ]] ||
	skip_all "needs CONFIG_FAILSLAB and CONFIG_FAULT_INJECTION_DEBUG_FS"
for kind in failslab fail_page_alloc; do
	echo N >$DEBUG/$kind/ignore-gfp-wait
	echo 0 >$DEBUG/$kind/verbose
done
echo 0 >$DEBUG/fail_page_alloc/min-order
echo 0 >$DEBUG/fail_krping/verbose
echo 0 >$DEBUG/fail_krping/times
echo 100 >$DEBUG/fail_krping/probability

# kmemleak's record of each allocation would double the places, and it has a reserve for them.
for cache in /sys/kernel/slab/*/; do
	[[ $cache == */kmemleak_object/ ]] || echo 1 >"$cache/failslab"
done
echo Y >$DEBUG/failslab/cache-filter

TESTS=('ping,count=1' 'wlat,count=1' 'bw,op=send,size=64,count=2,threads=2,srq'
	'fr,size=64,txdepth=1,count=2' 'conn,connections=2,count=1' 'check=rdma.write')
[ -n "$IWARP" ] || TESTS+=('ud,count=1' 'ud,bw,count=1')
UD=$([ -n "$IWARP" ] || echo ,ud)

inject() {
	"$HERE/inject" "$@" || fail "$2 (status $?)"
}

at_client() {
	serve "persistent,timeout=2$UD"
	inject "$1" "client,addr=$ADDR,port=$PORT,timeout=2,$2"
}

at_server() {
	while [ ! -e "$TMP/enough.$PORT" ]; do
		if is_listening; then client "timeout=2,$1"; else nap 0.01; fi
	done &
	UNDO+=(": >$TMP/enough.$PORT")
	inject allocations "server,addr=$ADDR,port=$PORT,wait=20,timeout=2$([[ $1 != ud* ]] || echo ,ud)" \
		"$2"
}

in_loopback() {
	inject "$1" "loopback,addr=$ADDR,timeout=2,$2"
}

repeated=0
for test in "${TESTS[@]}"; do
	t "allocations at the client: $test" at_client allocations "$test"
	t "allocations at the server: $test" at_server "$test" $repeated
	t "verbs at both ends: $test" in_loopback verbs "$test"
	# Listening is the same for each test, and on siw it allocates twice for each place in the backlog.
	[ "$DRIVER" != siw ] || repeated=256
done
t "allocations in loopback" in_loopback allocations slat,count=1
t "verbs with a persistent server" at_client verbs slat,count=1
if [ -z "$IWARP" ]; then
	for kind in allocations verbs; do
		t "$kind: mcast" in_loopback $kind mcast,group=239.1.1.5,count=1
	done
fi

SCAN_LEAKS=1
run_tests
