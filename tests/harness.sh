# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# The test runner and its assertions. It needs no module; harness_selftest.sh tests it.
#
# A script registers its tests with "t" and ends with "run_tests". Each test runs
# in a subshell. It fails if it returns non-zero, or if any of its processes calls
# "fail", runs an unknown command or causes a shell error.
# Helpers keep to builtins, since a fork is slow in an emulated guest.

HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=/dev/null
. "$HERE/../kselftest/ktap_helpers.sh" || exit

export LC_ALL=C
# A sanitizer kernel is some twenty times slower, so counts shrink and deadlines grow.
SLOW=${KRPING_SLOW:+1}
TIMEOUT=$((SLOW ? 4 : 1))

declare -A R=() PIDS=()
declare -A MESSAGES=(
	[EINVAL]='Invalid argument' [E2BIG]='Argument list too long' [EPERM]='Operation not permitted'
	[EOPNOTSUPP]='Operation not supported' [ENODEV]='No such device'
	[EADDRINUSE]='Address already in use' [ECONNREFUSED]='Connection refused'
	[EHOSTUNREACH]='No route to host' [ETIMEDOUT]='Connection timed out'
	[ECONNRESET]='Connection reset by peer' [EIO]='Input/output error' [EBADMSG]='Bad message'
	[EPROTO]='Protocol error' [ENOMEM]='Cannot allocate memory' [EINTR]='Interrupted system call'
)
NAMES=() BODIES=() OUT=()
# Commands that are evaluated in reverse order when the test, or the script, exits.
UNDO=() SCRIPT_CLEANUP_COMMANDS=()
# A function that must return 0 after each passing test, and the arguments of a last "t".
AFTER_EACH_TEST=: FINAL_TEST=()
# Diagnostics after which bash continues, though a command or a condition was not evaluated.
SHELL_ERROR_PATTERN='*: line +([0-9]): *@(No such file or directory|syntax error|ambiguous redirect|'
SHELL_ERROR_PATTERN+='expression expected|operator expected|too many arguments|division by 0)*'

# t NAME FUNCTION [ARGUMENT...]
t() {
	local body

	(($# >= 2)) || fail "t: expected a name and a function, got '$*'"
	# shellcheck disable=SC2053
	[[ $1 == ${KRPING_MATCH:-*} ]] || return 0
	NAMES+=("$1")
	shift
	printf -v body '%q ' "$@"
	BODIES+=("$body")
}

# Uses a file, since a subshell's exit status and output may both be discarded.
record_failure() {
	printf '%s\n' "$@" >>"$FAILURE_FILE"
}

fail() {
	record_failure "${*:-fail was called without a message}"
	[ -z "${COMMAND:-}" ] || record_failure "last command: $COMMAND"
	[ ${#OUT[@]} = 0 ] || record_failure "it gave: ${OUT[-1]}"
	exit 1
}

# Bash calls this in a child process.
command_not_found_handle() {
	record_failure "${BASH_SOURCE[1]##*/}:${BASH_LINENO[0]}: unknown command '$1'"
	return 127
}

# The ERR trap. Bash does not call command_not_found_handle for a name with a slash.
record_exec_failure() {
	[[ $1 != 12[67] || $2 == wait* || -s $FAILURE_FILE ]] ||
		record_failure "cannot execute (status $1): $2"
}

skip() {
	[ "$BASHPID" = "${TEST_PID:-}" ] || fail "skip was called outside the test's own process: $*"
	echo "$*"
	exit "$KSFT_SKIP"
}

skip_all() {
	check_top_level || exit "$KSFT_FAIL"
	PLAN_PRINTED=1
	ktap_skip_all "$*"
	exit "$KSFT_SKIP"
}

needs() {
	command -v "$1" >/dev/null || skip "needs $1"
}

nap() {
	read -rt "$1" -u "$NEVER" || true
}

now_ms() {
	NOW=$((${EPOCHREALTIME/./} / 1000))
}

# until_true WHAT COMMAND...
until_true() {
	local what=$1 deadline=$((SECONDS + 20 * TIMEOUT))

	(($# >= 2)) || fail "until_true: expected a description and a command, got '$*'"
	shift
	until "$@"; do
		(($? != 127)) || fail "until_true: cannot execute '$1'"
		[ $SECONDS -lt $deadline ] || fail "timeout of $((20 * TIMEOUT)) s expired waiting for $what"
		nap 0.02
	done
}

# parse LINE: a result's pairs go to R.
parse() {
	local pair rest=${1%% reason=*}

	R=()
	[[ $1 != *' reason="'* ]] || R[reason]=${1#* reason=}
	for pair in $rest; do
		R[${pair%%=*}]=${pair#*=}
	done
}

# Sets OUT, R and ERRNO from what a write left in the files $1.out and $1.err.
load() {
	local message='' name

	[[ -e $1.out && -e $1.err ]] || fail "load: $1.out or $1.err does not exist"
	mapfile -t OUT <"$1.out"
	read -r message <"$1.err"
	ERRNO=${message:-OK}
	for name in "${!MESSAGES[@]}"; do
		[[ $message != *": ${MESSAGES[$name]}" ]] || ERRNO=$name
	done
	R=()
	[ ${#OUT[@]} = 0 ] || parse "${OUT[-1]}"
}

# expect ERRNO [REASON-GLOB]: of the last run. ERRNO may be a list, A|B.
expect() {
	local name

	[[ $# == [12] ]] || fail "expect: expected an errno and an optional reason, got '$*'"
	for name in ${1//|/ }; do
		[[ $name == OK || -n ${MESSAGES[$name]:-} ]] || fail "expect: '$name' is not in MESSAGES"
	done
	[ -n "${ERRNO:-}" ] || fail "expect: no command has finished in this test"
	[[ "|$1|" == *"|$ERRNO|"* ]] || fail "expected $1, got $ERRNO"
	[ "$ERRNO" != OK ] || [ "${R[status]:-ok}" = ok ] || fail "a write that succeeds reports ok"
	[ "$ERRNO" = OK ] || [ "${R[status]:-}" != ok ] || fail "a write that fails does not report ok"
	# shellcheck disable=SC2053
	[ $# = 1 ] || [[ ${R[reason]:-} == *$2* ]] || fail "expected a reason like '$2'"
}

# has KEY=VALUE...: of the last result. An empty VALUE asserts that KEY is absent.
has() {
	local pair

	(($# > 0)) || fail "has: expected at least one KEY=VALUE"
	((${#R[@]} > 0)) || fail "expected $*, but there is no result"
	for pair; do
		[[ $pair == +([[:word:]])=* ]] || fail "has: expected KEY=VALUE, got '$pair'"
		[ "${R[${pair%%=*}]:-}" = "${pair#*=}" ] || fail "expected $pair"
	done
}

# holds EXPRESSION [NOTE]: each variable in the arithmetic EXPRESSION must be a 64-bit integer.
# The locals have a prefix so that they shadow no variable of EXPRESSION.
holds() {
	local _rest=$1 _operand _value _values=''

	[[ $# == [12] ]] || fail "holds: expected an expression and an optional note, got '$*'"
	[[ ${1//[=!<>]=/} != *[=,]* ]] || fail "holds: '$1' contains an assignment or a comma"
	# Patterns, not =~, which would overwrite the caller's BASH_REMATCH.
	while [[ $_rest == *[[:word:]]* ]]; do
		_rest=${_rest#"${_rest%%[[:word:]]*}"}
		_operand=${_rest%%[^[:word:]#]*}
		[[ $_rest != "${_operand}["*']'* ]] || _operand=${_rest%%]*}]
		_rest=${_rest#"$_operand"}
		[[ $_operand != [0-9]* ]] || continue
		[ -n "${!_operand+set}" ] || fail "expected $1, but $_operand is not set"
		_value=${!_operand}
		# Arithmetic would read a leading zero as octal, and wrap a value above 2^63 - 1.
		[[ $_value == 0x+([[:xdigit:]]) || ($_value == ?(-)@(0|[1-9]*([0-9])) && $((_value)) == "$_value") ]] ||
			fail "expected $1, but $_operand='$_value' is not a 64-bit integer"
		_values+=" $_operand=$_value"
	done
	(($1)) || fail "expected $1${2:+, $2}${_values:+ (with$_values)}"
}

assert_started() {
	[ -n "${PIDS[$1]:-}" ] || fail "no background process is named '$1'"
}

finish() {
	assert_started "$1"
	COMMAND="the one started as '$1'"
	# The files of a process that was killed are incomplete, or those of an earlier test.
	wait "${PIDS[$1]}" || fail "finish: '$1' exited with status $? before it saved its output"
	unset "PIDS[$1]"
	load "$TMP/$1"
}

# tool NAME PROGRAM...: in the background, with its output in $TMP/NAME.out.
tool() {
	local name=$1

	shift
	type -P "$1" >/dev/null || fail "tool: unknown program '$1'"
	# Truncated here, or the test could read an earlier test's output before the child runs.
	: >"$TMP/$name.out"
	timeout -s KILL $((30 * TIMEOUT)) "$@" >"$TMP/$name.out" 2>&1 &
	PIDS[$name]=$!
}

tool_passes() {
	assert_started "$1"
	wait "${PIDS[$1]}" || fail "$1 exited with $?: $(tail -n 5 "$TMP/$1.out")"
	unset "PIDS[$1]"
}

kill_now() {
	assert_started "$1"
	kill -KILL "${PIDS[$1]}"
	wait "${PIDS[$1]}" 2>/dev/null
	unset "PIDS[$1]"
}

clean_up() {
	local i

	[ ${#PIDS[@]} = 0 ] || kill "${PIDS[@]}" 2>/dev/null
	for ((i = ${#UNDO[@]} - 1; i >= 0; i--)); do
		eval "${UNDO[i]}"
	done
	wait
}

# run_one BODY: in a subshell, and not as a condition, which would disable the ERR trap.
run_one() {
	TEST_PID=$BASHPID R=() OUT=() ERRNO='' COMMAND=''
	trap clean_up EXIT
	declare -F "${1%% *}" >/dev/null || fail "the test function '${1%% *}' is not defined"
	eval "$1"
	TEST_STATUS=$?
	[ $TEST_STATUS = 0 ] || fail "the test function '${1%% *}' returned $TEST_STATUS"
}

# Prints the recorded failures as diagnostics and clears them. Returns 1 if there were any.
flush_failures() {
	local lines

	[ -s "$FAILURE_FILE" ] || return 0
	mapfile -t lines <"$FAILURE_FILE"
	printf '# %s\n' "${lines[@]}"
	: >"$FAILURE_FILE"
	return 1
}

# Restores stderr. An error at the top level may have dropped a test, so it fails the script.
check_top_level() {
	local line

	exec 2>&"$STDERR_FD"
	while IFS= read -r line; do
		# shellcheck disable=SC2053
		if [[ $line == $SHELL_ERROR_PATTERN ]]; then record_failure "$line"; else echo "# $line"; fi
	done <"$TMP/top-level.stderr"
	: >"$TMP/top-level.stderr"
	[ ! -s "$FAILURE_FILE" ]
}

run_tests() {
	local i line lines status began

	check_top_level || exit "$KSFT_FAIL"
	[ ${#NAMES[@]} != 0 ] || skip_all "has no test to run"
	[ ${#FINAL_TEST[@]} = 0 ] || KRPING_MATCH='' t "${FINAL_TEST[@]}"
	PLAN_PRINTED=1
	ktap_set_plan ${#NAMES[@]}
	for i in "${!NAMES[@]}"; do
		PORT=$((20000 + ($$ * 200 + i) % 10000))
		began=$SECONDS
		(run_one "${BODIES[i]}") >"$TMP/log" 2>&1
		status=$?
		[ $status != 0 ] || "$AFTER_EACH_TEST" >>"$TMP/log" 2>&1 || status=$KSFT_FAIL
		mapfile -t lines <"$TMP/log"
		for line in "${lines[@]}"; do
			# shellcheck disable=SC2053
			[[ $line != $SHELL_ERROR_PATTERN ]] || status=$KSFT_FAIL
		done
		((SECONDS - began < 3)) || ktap_print_msg "took $((SECONDS - began)) s"
		if [[ $status == "$KSFT_SKIP" && ! -s $FAILURE_FILE ]]; then
			ktap_test_skip "${NAMES[i]}" >"$TMP/log"
			read -r line <"$TMP/log"
			echo "${line% } ${lines[-1]}"
			continue
		fi
		[ ${#lines[@]} = 0 ] || printf '# %s\n' "${lines[@]}"
		flush_failures || status=$KSFT_FAIL
		if [ "$status" = 0 ]; then ktap_test_pass "${NAMES[i]}"; else ktap_test_fail "${NAMES[i]}"; fi
	done
	ktap_finished
}

finish_script() {
	local status=$? i

	for ((i = ${#SCRIPT_CLEANUP_COMMANDS[@]} - 1; i >= 0; i--)); do
		eval "${SCRIPT_CLEANUP_COMMANDS[i]}"
	done
	check_top_level
	[ -n "$PLAN_PRINTED" ] || record_failure "the script ended before it ran its tests"
	flush_failures || status=$KSFT_FAIL
	rm -r "$TMP"
	exit "$status"
}

ktap_print_header
TMP=$(mktemp -d) || exit
FAILURE_FILE=$TMP/harness-failures PLAN_PRINTED=''
exec {STDERR_FD}>&2 2>>"$TMP/top-level.stderr"
trap finish_script EXIT
set -o errtrace
trap 'record_exec_failure $? "$BASH_COMMAND"' ERR
exec {NEVER}<> <(:)
