# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# lib.sh, and the helpers for tests between two machines. KRPING_REMOTE is the
# other's address. Either it runs "server,persistent" (and ",ud") there, or
# KRPING_SSH is a command that reaches it.
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

REMOTE=${KRPING_REMOTE:-}
[ -n "$REMOTE" ] || skip_all "set KRPING_REMOTE to the address of a server"
read -ra SSH <<<"${KRPING_SSH:-}"
N=$((SLOW ? 10 : 200))

needs_ssh() {
	[ -n "${KRPING_SSH:-}" ] || skip "set KRPING_SSH to a command that reaches the server"
}

there() {
	"${SSH[@]}" "$@"
}

has_failed_gsi_qp() {
	[ "$DRIVER" = rdma_rxe ] && rdma resource show qp | grep -q 'type GSI state ERR'
}

# rxe moves QP 1 to the error state when it cannot transmit a MAD. Only a new device has another.
restore_gsi_qp() {
	has_failed_gsi_qp || return 0
	echo "# rxe's QP 1 is in the error state, so the device is added again"
	rdma link delete "$DEVICE"
	add_device
}

# A link rejects packets while its root qdisc is replaced, and rdma_cm sends MADs even after
# a run has ended. So the root changes only outside the tests, which attach netem beneath it.
if [ -n "${KRPING_DISRUPT:-}" ]; then
	tc qdisc replace dev "$KRPING_LINK" root handle 1: prio bands 4 || fail "cannot set the root qdisc"
	SCRIPT_CLEANUP_COMMANDS+=(restore_gsi_qp "tc qdisc del dev $KRPING_LINK root")
	restore_gsi_qp
fi

if [ -n "${KRPING_SSH:-}" ]; then
	there "echo server,addr=::,persistent,timeout=$((2 * TIMEOUT))$([ -n "$IWARP" ] || echo ,ud) \
		>/proc/krping" 2>/dev/null &
	REMOTE_SERVER_PID=$!
	until_true "the remote server to listen" there grep -q listen /proc/krping
	# The next script binds the same port, so wait until the server has released it.
	SCRIPT_CLEANUP_COMMANDS+=("there 'echo stop >/proc/krping' && wait $REMOTE_SERVER_PID")
fi

across() {
	run "client,addr=$REMOTE,wait=30,$1"
	expect OK
	shift
	has status=ok "$@"
}

# The shared server gives up before rdma_cm repeats a lost message. Sets OWN to the way to ours.
own_server() {
	OWN=''
	[ -n "${KRPING_SSH:-}" ] || return 0
	tool server "${SSH[@]}" "echo server,addr=$REMOTE,port=$PORT,wait=60$1 >/proc/krping"
	OWN=port=$PORT,
}

own_server_passes() {
	[ -z "$OWN" ] || tool_passes server
}

# netem_on U32-MATCH NETEM-ARGUMENTS [PROTOCOL]: for those packets alone, until the test ends.
netem_on() {
	may_disrupt
	UNDO+=("tc qdisc del dev $KRPING_LINK parent 1:4" "tc filter del dev $KRPING_LINK parent 1:")
	tc -batch - <<-END || fail "cannot set netem"
		qdisc replace dev $KRPING_LINK parent 1:4 netem $2
		filter add dev $KRPING_LINK parent 1: protocol ${3:-ip} u32 match $1 flowid 1:4
	END
}

# netem LINK ARGUMENT...: overrides that of lib.sh, which replaces the root qdisc.
netem() {
	may_disrupt
	[ "$1" = "$KRPING_LINK" ] || fail "netem: expected the link $KRPING_LINK, got '$1'"
	netem_on 'u32 0 0' "${*:2}" all
}

dropped() {
	DROPPED=$(tc -s qdisc show dev "$KRPING_LINK" parent 1:4 | sed -n 's/.*dropped \([0-9]*\).*/\1/p')
	((DROPPED > 0))
}
