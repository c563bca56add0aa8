#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The KUnit cases that ran when the module was loaded.
NO_DEVICE=1
. "$(dirname "$0")/lib.sh"

results=(/sys/kernel/debug/kunit/krping_*/results)
[ -e "${results[0]}" ] || skip_all "needs CONFIG_INFINIBAND_KRPING_KUNIT_TEST and CONFIG_KUNIT_DEBUGFS"

verdict() {
	[[ $2 != *'# SKIP'* ]] || skip "${2##*SKIP }"
	[[ $2 == ok* ]] || fail "$(<"$1")"
}

for file in "${results[@]}"; do
	while read -r line; do
		t "${line#*ok * }" verdict "$file" "$line"
	done < <(grep -E '^ +(not )?ok ' "$file")
done

SCAN_LEAKS=1
run_tests
