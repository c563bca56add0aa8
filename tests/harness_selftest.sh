#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck disable=SC2016
# usage: harness_selftest.sh [HARNESS]
#
# Runs small scripts on harness.sh and compares their verdicts. It needs no module
# and no root, and does not itself use the harness that it tests.
HERE=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=/dev/null
. "$HERE/../kselftest/ktap_helpers.sh" || exit

HARNESS=${1:-$HERE/harness.sh}
directory=$(mktemp -d) || exit
trap 'rm -r "$directory"' EXIT
names=() verdicts=() patterns=() scripts=()

# add_script_case NAME pass|fail|skip OUTPUT-GLOB SCRIPT
add_script_case() {
	names+=("$1") verdicts+=("$2") patterns+=("$3") scripts+=("$4")
}

# add_case NAME pass|fail|skip OUTPUT-GLOB TEST-BODY
add_case() {
	add_script_case "$1" "$2" "$3" "test_body() { $4
		}; t case test_body; run_tests"
}

# simulate_run RESULT-LINE [ERROR-MESSAGE]: what "run" does, without the module.
PRELUDE='simulate_run() { echo "$1" >"$TMP/run.out"; printf %s "${2:-}" >"$TMP/run.err"; load "$TMP/run"; }
	do_nothing() { :; }'
RUN='simulate_run "result status=ok count=3 lost=0 test=ping empty= huge=18446744073709551615"'

add_case "true assertions pass" pass '' "$RUN"'; expect "OK|EIO"; has count=3 absent=
	local limit=-4 key=0x10 list=(5 6); holds "R[count] == 3 && !R[lost] && limit <= 0x0 && key != 2#11"
	holds "list[1] >= (1 << 2)" note; until_true nothing true'
add_case "an expected errno passes" pass '' 'simulate_run "result status=fail reason=\"a b\"" \
	"printf: write error: Protocol error"; expect EPROTO "a b"'
add_case "a false command in the middle of a test is no failure" pass '' 'false; holds "$? == 1"'
add_case "holds preserves BASH_REMATCH" pass '' '[[ a7 =~ a(.) ]]; holds "BASH_REMATCH[1] == 7"
	holds "BASH_REMATCH[1] == 7"'
add_case "skip gives its reason" skip 'SKIP needs no_such_program' 'needs no_such_program'
add_case "UNDO runs in reverse order after a failure" fail 'second*first' \
	'UNDO+=("echo first" "echo second"); fail stop'
add_case "a false holds fails" fail 'expected R?count? == 4' "$RUN"'; holds "R[count] == 4"'
add_case "a false has fails" fail 'expected count=4' "$RUN; has count=4"
add_case "a false expect fails" fail 'expected EIO, got OK' "$RUN; expect EIO"
for expression in '' '1 ==' '(1' '1 1' '1 / 0'; do
	add_case "holds rejects the malformed '$expression'" fail '' "holds '$expression'; :"
done

while IFS=';' read -r name body; do
	add_case "an unknown command fails $name" fail "unknown command 'hodls'" "$body; :"
done <<'END'
as a statement;hodls 1
with its output discarded;hodls 1 >/dev/null 2>&1
in a pipeline;hodls 1 | cat
in a command substitution;: "$(hodls 1)"
in a process substitution;cat <(hodls 1)
in a condition;if hodls 1; then :; fi
after a negation;! hodls 1 || fail inverted
in the background;hodls 1 & wait $!
in until_true;until_true nothing eval '! hodls 1'
in UNDO;UNDO+=("hodls 1 2>/dev/null")
before a skip;hodls 1; skip reason
END

while IFS=';' read -r name pattern body; do
	add_case "$name fails" fail "$pattern" "$RUN; $body; :"
done <<'END'
a missing path;cannot execute;"$TMP/missing" 2>/dev/null
a missing path in a condition;No such file;! "$TMP/missing" || fail inverted
a missing input file;No such file;read -r line <"$TMP/missing"
a malformed test command;expression expected;if [ "" -gt 1 ]; then fail greater; fi
an arithmetic expansion error;syntax error;: $((1 +)); fail unreachable
a syntax error in UNDO;syntax error;UNDO+=("if then")
an unknown program in tool;unknown program;tool name no_such_program
fail in a subshell;message;(fail message)
fail in a pipeline;message;echo | fail message
fail in a command substitution;message;: "$(fail message)"
fail in the background;message;fail message & wait $!
skip in a subshell;outside the test;(skip reason)
holds on a missing key;R?lots? is not set;holds "R[lots] == 0"
holds on a missing key that is not evaluated;R?lots? is not set;holds "1 || R[lots]"
holds on an empty value;not a 64-bit integer;holds "R[empty] == 0"
holds on a text value;not a 64-bit integer;holds "R[test] == 0"
holds on a value that overflows;not a 64-bit integer;holds "R[huge] < 5"
holds on an unset variable;missing is not set;holds "missing == 0"
holds on an empty variable;not a 64-bit integer;value=; holds "value == 0"
holds on a leading zero;not a 64-bit integer;value=010; holds "value == 8"
holds on an assignment;assignment;holds "R[count] = 4"
holds on a comma;comma;holds "0, 1"
holds on an unquoted expression;optional note;holds 1 == 2
has without a pair;at least one;has
has on a word that is no pair;expected KEY=VALUE;has result
expect on an unknown errno;not in MESSAGES;expect "OK|EOI"
expect on an unquoted reason;optional reason;expect OK "" word
until_true without a command;and a command;until_true false
finish of a name that was not started;no background process;finish run
finish of a killed process;before it saved;sleep 5 & PIDS[run]=$!; kill -KILL $!; finish run
kill_now of a name that was not started;no background process;kill_now run
with a missing output file, load;does not exist;load "$TMP/missing"
END

add_case "a false last command fails" fail 'returned 1' '[ 1 = 2 ]'
add_case "has fails without a result" fail 'no result' 'has srq='
add_script_case "expect does not see a run outside the test" fail 'no command has finished' \
	"$RUN; t case expect OK; run_tests"
add_script_case "has does not see a run outside the test" fail 'no result' \
	"$RUN; t case has count=3; run_tests"
add_script_case "a missing test function fails" fail 'not defined' 't case missing; run_tests'
add_script_case "a program is no test function" fail 'not defined' 't case true; run_tests'
add_script_case "t without a function fails" fail 'a name and a function' 't case; run_tests'
add_script_case "a misspelled t fails the script" fail "unknown command 'tt'" \
	't one do_nothing; tt two do_nothing; run_tests'
add_script_case "an unknown command fails a script that skips" fail "unknown command 'hodls'" \
	'hodls || skip_all reason'
add_script_case "a missing list of tests fails the script" fail 'No such file' \
	't one do_nothing; while read -r name; do t "$name" do_nothing; done <"$TMP/missing"; run_tests'
add_script_case "a script without run_tests fails" fail 'before it ran its tests' 't case do_nothing'
add_script_case "a failure does not affect the next test" fail $'not ok 1 one\nok 2 two' \
	't one fail message; t two do_nothing; run_tests'
add_script_case "AFTER_EACH_TEST can fail a test" fail 'not ok 1' \
	'AFTER_EACH_TEST=false; t case do_nothing; run_tests'
add_script_case "FINAL_TEST runs whatever KRPING_MATCH is" fail 'not ok 2 last' \
	'KRPING_MATCH=case FINAL_TEST=(last fail message); t case do_nothing; run_tests'

ktap_print_header
ktap_set_plan ${#names[@]}
for i in "${!names[@]}"; do
	printf '. %q\n%s\n%s\n' "$HARNESS" "$PRELUDE" "${scripts[i]}" >"$directory/script"
	output=$(KRPING_MATCH='' timeout 60 bash "$directory/script" 2>&1 </dev/null)
	case $?:$output in
	[04]:*'# SKIP'*) verdict=skip ;;
	0:*) verdict=pass ;;
	1:*) verdict=fail ;;
	*) verdict=crash ;;
	esac
	# shellcheck disable=SC2053
	if [[ $verdict == "${verdicts[i]}" && $output == *${patterns[i]}* ]]; then
		ktap_test_pass "${names[i]}"
	else
		echo "# expected ${verdicts[i]} with '${patterns[i]}', got $verdict:"
		echo "# ${output//$'\n'/$'\n'# }"
		ktap_test_fail "${names[i]}"
	fi
done
ktap_finished
