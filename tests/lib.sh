# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# harness.sh, and the helpers that need the module. docs/contributing.md lists
# the KRPING_* variables.
#
# A test must leave no run, module reference or kernel warning behind.
# Helpers keep to builtins, since a fork is slow in an emulated guest.
. "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

ADDR=${KRPING_ADDR:-}
PARAMS=/sys/module/rdma_krping/parameters

# write_to FILES TEXT: one write, and what its descriptor reads back.
write_to() {
	local fd lines

	exec {fd}<>/proc/krping
	printf %s "$2" 2>"$1.err" 1>&$fd
	mapfile -u $fd lines
	printf %s "${lines[@]}" >"$1.out"
	exec {fd}>&-
}

run() {
	COMMAND=$1
	write_to "$TMP/run" "$1"
	load "$TMP/run"
}

loop() {
	run "loopback,addr=$ADDR,$1"
}

passes() {
	loop "$1"
	expect OK
	shift
	has status=ok "$@"
}

# start NAME COMMAND: in the background. SIGTERM interrupts it, and leaves its output.
start() {
	(
		trap : TERM
		write_to "$TMP/$1" "$2"
	) &
	PIDS[$1]=$!
}

# Sets LIVE to the lines of /proc/krping that are running ends.
live() {
	local line

	LIVE=()
	while read -r line && [[ $line != result* ]]; do
		LIVE+=("$line")
	done </proc/krping
}

is_listening() {
	live
	[[ "${LIVE[*]} " == *' listen '* ]]
}

only_listening() {
	is_listening && [ ${#LIVE[@]} = 1 ]
}

# Sets BUSY to the number of ends that have counted traffic.
count_busy() {
	local line

	live
	BUSY=0
	for line in "${LIVE[@]}"; do
		[[ ! $line =~ \ [1-9] ]] || BUSY=$((BUSY + 1))
	done
}

is_busy() {
	count_busy
	((BUSY > 0))
}

# serve OPTIONS: a server named "server" on this test's port.
serve() {
	start server "server,addr=$ADDR,port=$PORT${1:+,$1}"
	until_true "the server to listen" is_listening
}

client() {
	run "client,addr=$ADDR,port=$PORT${1:+,$1}"
}

# with_param NAME VALUE: until the test ends.
with_param() {
	[ -e "$PARAMS/$1" ] || fail "with_param: the module has no parameter '$1'"
	UNDO+=("echo $(<"$PARAMS/$1") >$PARAMS/$1")
	echo "$2" >"$PARAMS/$1" || fail "with_param: cannot set $1=$2"
}

may_disrupt() {
	[ -n "${KRPING_DISRUPT:-}" ] || skip "set KRPING_DISRUPT=1 to let it unplug and cut"
}

# Sets NETEM_LINK to the link that traffic between two local ends crosses.
needs_local_link() {
	[ "$DRIVER" = siw ] || skip "this driver's local traffic passes no link"
	NETEM_LINK=lo
}

# netem LINK ARGUMENT...: until the test ends.
netem() {
	may_disrupt
	UNDO+=("tc qdisc del dev $1 root 2>/dev/null")
	tc qdisc replace dev "$1" root netem "${@:2}" || fail "cannot set netem"
}

add_device() {
	rdma link add "$DEVICE" type "${DRIVER#rdma_}" netdev "$KRPING_LINK"
	until_true "the device to have its address" has_device
}

has_device() {
	write_to "$TMP/probe" "loopback,addr=$ADDR,slat,count=1,simple"
	[ ! -s "$TMP/probe.err" ]
}

# Swaps the driver for its copy with seeded faults, for the rest of the guest's life.
load_seeded_driver() {
	FAULT=/sys/module/$DRIVER/parameters/fault
	[ -n "${KRPING_SEEDED:-}" ] || skip_all "needs KRPING_SEEDED"
	[ ! -e "$FAULT" ] || return 0
	rdma link delete "$DEVICE"
	rmmod "$DRIVER"
	insmod "$KRPING_SEEDED/${DRIVER#rdma_}.ko" || fail "cannot load the seeded driver"
	add_device
}

seed() {
	UNDO+=("printf none >$FAULT")
	printf %s "$1" >"$FAULT" || fail "seed: cannot enable the fault '$1'"
}

# Sets KNOWN to the checks that this driver is known to fail, with blanks around each.
known_failures() {
	local driver release check

	KNOWN=' '
	while read -r driver release check; do
		# shellcheck disable=SC2053
		[[ $driver != "$DRIVER" || $RELEASE != $release ]] || KNOWN+="$check "
	done <"$HERE/known_failures"
}

# Sets NEW to the checks in OUT that failed and are not known to.
new_failures() {
	local line

	known_failures
	NEW=()
	for line in "${OUT[@]}"; do
		[[ $line != 'not ok '* || $KNOWN == *" ${line##* } "* ]] || NEW+=("${line##* }")
	done
}

check_module_unused() {
	local references

	read -r references </sys/module/rdma_krping/refcnt
	[ "$references" = 0 ] || { echo "the module has $references references left" && false; }
}

resources() {
	rdma resource show "$DEVICE" 2>/dev/null | cut -d: -f3
}

same_resources() {
	[ "$(resources)" = "$RESOURCES" ]
}

nothing_left() {
	local tainted leaks

	until_true "the resources to be$RESOURCES" same_resources
	read -r tainted </proc/sys/kernel/tainted
	# The bits for an oops, a warning and a soft lockup.
	holds "(tainted & ~TAINTED & (1 << 7 | 1 << 9 | 1 << 14)) == 0"
	! dmesg | tail -n "+$LOG_START" | grep -E -A40 'BUG:|WARNING:|UBSAN:|DMA-API:|Oops' ||
		fail "the kernel complained"
	[ -n "${SCAN_LEAKS:-}" ] && [ -e /sys/kernel/debug/kmemleak ] || return 0
	# An object is only reported once it is five seconds old, and seen twice.
	nap 5
	echo scan >/sys/kernel/debug/kmemleak
	echo scan >/sys/kernel/debug/kmemleak
	leaks=$(head -n 60 /sys/kernel/debug/kmemleak)
	[ -z "$leaks" ] || fail "$leaks"
}

learn_device() {
	[ -n "$ADDR" ] || skip_all "set KRPING_ADDR to the address of an RDMA device"
	loop slat,count=1,simple
	DEVICE=${R[dev]:-} DRIVER=${R[driver]:-} MTU=${R[mtu]:-}
	[ -n "$DEVICE" ] || { ktap_print_msg "${OUT[@]}" && exit "$KSFT_FAIL"; }
	IWARP=''
	[[ $(<"/sys/class/infiniband/$DEVICE/node_type") != *RNIC* ]] || IWARP=1
	OUT=() COMMAND=''
}

[ $EUID = 0 ] || skip_all "needs root"
[ -e /proc/krping ] || modprobe rdma_krping || skip_all "needs the module rdma_krping"
AFTER_EACH_TEST=check_module_unused
FINAL_TEST=("nothing is left behind" nothing_left)
DEVICE=''
read -r RELEASE </proc/sys/kernel/osrelease
read -r TAINTED </proc/sys/kernel/tainted
LOG_START=$(($(dmesg | wc -l) + 1))
[ -n "${NO_DEVICE:-}" ] || learn_device
RESOURCES=$(resources)
