# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# Selects, schedules and counts the parts of a suite. A part is FUNCTION[:ARGUMENT...].
# Parts run in subshells, so their state is in files.

start_counting() {
	STATE_DIRECTORY=$(mktemp -d)
	touch "$STATE_DIRECTORY"/{counts,selected,times}
	trap print_totals EXIT
}

# count PASSED FAILED SKIPPED
count() {
	echo "$*" >>"$STATE_DIRECTORY/counts"
}

# The EXIT trap. A suite that aborts, or passes no test, counts one failure.
print_totals() {
	local status=$? passed failed skipped

	read -r passed failed skipped < <(awk '{ p += $1; f += $2; s += $3 } END { print +p, +f, +s }' \
		"$STATE_DIRECTORY/counts")
	[[ $status == 0 && $passed != 0 || $failed != 0 ]] || failed=1
	if [ -s "$STATE_DIRECTORY/times" ]; then
		cat "$STATE_DIRECTORY/times"
		printf '%6d s  in total\n' $SECONDS
	fi
	rm -r "$STATE_DIRECTORY"
	echo "$passed passed, $failed failed, $skipped skipped"
	exit $((failed != 0))
}

# is_selected VARIABLE WORD: true if VARIABLE is empty or lists WORD.
is_selected() {
	[[ " ${!1:-$2} " == *" $2 "* ]] && echo "$1=$2" >>"$STATE_DIRECTORY/selected"
}

# assert_selection_used VARIABLE...: each word in each has selected something.
assert_selection_used() {
	local variable word

	for variable; do
		for word in ${!variable:-}; do
			grep -qxF "$variable=$word" "$STATE_DIRECTORY/selected" ||
				die "$variable=$word selects nothing in this suite"
		done
	done
}

# run_counting_program PROGRAM: its last line must be "N passed, N failed".
run_counting_program() {
	local log=$STATE_DIRECTORY/${1##*/}.stdout status=0

	"$1" | tee "$log" || status=$?
	[[ $(tail -n 1 "$log") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed$ ]] || die "$1 printed no totals"
	count "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" 0
	((BASH_REMATCH[2] > 0 || (status == 0 && BASH_REMATCH[1] > 0))) ||
		die "$1 passed ${BASH_REMATCH[1]} tests and exited with status $status"
}

# run_part PART: a part that aborts counts one failure, and the suite continues.
run_part() {
	local start_time=$SECONDS status command

	is_selected PARTS "$1" || return 0
	IFS=: read -ra command <<<"$1"
	echo "=== $1, at $SECONDS s"
	# As a condition, the subshell would ignore "set -e".
	set +e
	(
		set -e
		"${command[@]}"
	) 2>&1
	status=$?
	set -e
	[ $status = 0 ] || { echo "=== $1 aborted with status $status" && count 0 1 0; }
	printf '%6d s  %s\n' $((SECONDS - start_time)) "$1" >>"$STATE_DIRECTORY/times"
}

# Runs each of the parts that no other worker has claimed, and prints its output in one piece.
run_unclaimed_parts() {
	local name

	trap - INT
	for name; do
		mkdir "$STATE_DIRECTORY/$name.claim" 2>/dev/null || continue
		run_part "$name" >"$STATE_DIRECTORY/$name.log"
		flock "$STATE_DIRECTORY" cat "$STATE_DIRECTORY/$name.log"
	done
}

# run_parts_in_parallel PART...: one worker starts at each end of the list. A part may run one guest.
run_parts_in_parallel() {
	local name reversed=() forward_pid reverse_pid

	for name; do
		reversed=("$name" "${reversed[@]}")
	done
	run_unclaimed_parts "$@" &
	forward_pid=$!
	run_unclaimed_parts "${reversed[@]}" &
	reverse_pid=$!
	wait $forward_pid || count 0 1 0
	wait $reverse_pid || count 0 1 0
}

# start_idle_parts PART...: in the background, on the CPU time that guests leave unused.
start_idle_parts() {
	(
		trap - INT
		chrt --idle --pid 0 $BASHPID
		for name; do
			run_part "$name"
		done
	) >"$STATE_DIRECTORY/idle.log" 2>&1 &
	IDLE_PID=$!
}

wait_for_idle_parts() {
	wait "$IDLE_PID" || count 0 1 0
	cat "$STATE_DIRECTORY/idle.log"
}
