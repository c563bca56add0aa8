#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The conformance suite on a healthy driver.
. "$(dirname "$0")/lib.sh"

whole_suite() {
	local line number=0

	loop "check${SLOW:+,timeout=4}"
	new_failures
	[ ${#NEW[@]} = 0 ] || fail "$(printf '%s\n' "${OUT[@]}" | grep -B2 '^not ok')"
	if [ "${R[faulty]}" = 0 ]; then expect OK; else expect EIO "checks failed"; fi
	[ "$ERRNO" = OK ] || has cause=check_failed
	[[ ${OUT[0]} == 'KTAP version 1' && ${OUT[1]} == "1..${R[checks]}" ]] || fail "no KTAP header"
	for line in "${OUT[@]}"; do
		[[ $line =~ ^(not\ )?ok\  ]] || continue
		number=$((number + 1))
		[[ $line == *"ok $number "* ]] || fail "out of order: $line"
		[[ $line == not* || ! $line =~ error|failed ]] || fail "an alarming word in: $line"
	done
	holds "number == R[checks] && R[passed] >= 150"
}
t "only the known failures fail" whole_suite

selects() {
	passes 'check=Send.Inline*' checks=3 passed=3 faulty=0
	[[ ${OUT[*]} == *'# send.inline judges the client'* ]] || fail "the judged end is not named"
	passes check=connection
	holds "R[checks] > 5"
}
t "a glob or a group's name selects" selects

test_glob_range() {
	passes 'check=device.[f-h]*' checks=1
	[[ ${OUT[*]} == *'ok 1 device.gid'* ]] || fail "device.gid was not selected"
	passes check=device.cq-empty checks=1
}
t "a hyphen in brackets is a range, and elsewhere an underscore" test_glob_range

none_ran() {
	if [ -n "$IWARP" ]; then loop check=datagram; else loop check=rdma.read_with_invalidate; fi
	expect EOPNOTSUPP "no check applies"
	[[ ${OUT[*]} == *'# SKIP '*iWARP* ]] || fail "the skip has no reason"
}
t "a suite that only skips does not pass" none_ran

both_ends() {
	serve
	client check=protection.write_*
	expect OK
	finish server
	expect OK
	has test=check faulty=0
}
t "it runs against a plain server" both_ends

stopped() {
	start run "loopback,addr=$ADDR,check"
	nap 0.5
	kill "${PIDS[run]}"
	finish run
	expect EINTR
	[[ ${OUT[*]} != *'1..'* || ${OUT[*]} == *'Bail out!'* ]] || fail "the short plan is not marked"
}
t "a signal ends it" stopped

run_tests
