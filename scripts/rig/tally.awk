# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Prints "passed failed skipped" for the output of run_kselftest.sh, which
# itself exits 0 whatever happens. A short plan, a script that dies, a guest
# that dies and a skip that is not expected each count as a failure. With is_filtered,
# KRPING_MATCH is set, and may leave a script without tests.
function fault(why) {
	print "  " why > "/dev/stderr"
	failed++
}

function is_expected(line,    i) {
	for (i in patterns)
		if (line ~ patterns[i])
			return 1
	return 0
}

BEGIN {
	while ((getline line < skips) > 0)
		if (line !~ /^(#|$)/)
			patterns[++n] = line
	planned = -1
}

/^# 1\.\.[0-9]+$/ { planned = substr($2, 4) + 0 }
/^# 1\.\.0 # SKIP has no test to run$/ && is_filtered { planned = 0 }
/^# not ok / { seen++; failed++; explained = 1 }
/^# ok / {
	seen++
	if ($0 !~ /# SKIP/)
		passed++
	else if (is_expected($0))
		skipped++
	else
		fault("unexpected skip: " $0)
}

/^(not )?ok / {
	scripts++
	if (seen != planned)
		fault($0 ": ran " seen + 0 " tests of a plan of " planned)
	else if (!seen && !is_filtered)
		fault($0 ": ran no test")
	else if ($1 == "not" && !explained)
		fault($0)
	seen = explained = 0
	planned = -1
}

END {
	if (scripts != expected)
		fault(scripts + 0 " of " expected " scripts finished")
	else if (guest)
		fault("the guest ended with status " guest)
	print passed + 0, failed + 0, skipped + 0
}
