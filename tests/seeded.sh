#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Each seeded fault fails the check that names it. With KRPING_PEERS set, it
# also shows whether rping and perftest notice.
. "$(dirname "$0")/lib.sh"
load_seeded_driver

tool_listens() {
	rdma resource show cm_id | grep -q "LISTEN.*:$PORT"
}

# notices SERVER-COMMAND CLIENT-ARGUMENTS: either end fails, or hangs.
notices() {
	local status=0 i

	PORT=$((PORT + 211))
	# shellcheck disable=SC2086
	timeout -s KILL 7 $1 -p $PORT ${3:-} >"$TMP/s" 2>&1 &
	for i in {1..40}; do tool_listens && break; done
	# shellcheck disable=SC2086
	timeout -s KILL 5 $1 -p $PORT $2 >"$TMP/c" 2>&1 || status=1
	wait $! || [[ $1 == rping* ]] || status=1
	[[ $1 != rping* ]] || [ "$(grep -c 'ping data' "$TMP/c")" = 20 ] || status=1
	[ $status = 1 ]
}

# Twice, since these programs now and then fail on their own.
surely_notices() {
	notices "$@" && notices "$@"
}

try_peers() {
	local op rping=no perftest=no

	! surely_notices "rping -a $ADDR -S 4093" "-c -C 20 -Vv" -s || rping=yes
	for op in write read send; do
		! surely_notices "ib_${op}_bw -R -F -n 50 -s 4093" "$ADDR" || perftest=yes
	done
	echo "noticed: fault=$1 rping=$rping perftest=$perftest"
}

caught() {
	seed "$1"
	# Faults that hang cost a timeout each.
	loop "check=${2%%.*},timeout=2"
	expect EIO
	new_failures
	[[ " ${NEW[*]} " == *" $2 "* ]] || fail "expected $2 to fail, saw: ${NEW[*]}"
	[ -z "${KRPING_PEERS:-}" ] || try_peers "$1" 2>/dev/null
}

healthy() {
	loop check
	new_failures
	holds "${#NEW[@]} == 0 && R[passed] > 150" "with no fault switched on"
	[ -z "${KRPING_PEERS:-}" ] || try_peers none 2>/dev/null
}
t "the seeded driver is healthy until a fault is chosen" healthy

while read -r word fault check; do
	[ "$word" != fault ] || [ "$check" = - ] || t "$fault: $check" caught "$fault" "$check"
done <"$HERE/faults/${DRIVER#rdma_}.seeds"

run_tests
