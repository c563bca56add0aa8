#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The conformance suite gives the same verdicts every time.
. "$(dirname "$0")/lib.sh"

twenty_runs() {
	local i before longest=0

	for i in {1..20}; do
		now_ms
		before=$NOW
		loop check
		now_ms
		((NOW - before < longest)) || longest=$((NOW - before))
		printf '%s\n' "${OUT[@]}" | grep -E '^(not )?ok ' >"$TMP/verdicts.$i"
		diff "$TMP/verdicts.1" "$TMP/verdicts.$i" ||
			fail "run $i differs: $(printf '%s\n' "${OUT[@]}" | grep -B1 '^not ok')"
	done
	echo "the longest run took $longest ms"
}
t "twenty runs in a row" twenty_runs

run_tests
