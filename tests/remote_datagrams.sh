#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# ud and mcast between two machines.
. "$(dirname "$0")/remote_lib.sh"

[ -z "$IWARP" ] || skip_all "iWARP has no datagrams"
GROUP=239.1.1.4
# How long a run waits for missing datagrams.
LATE_TIMEOUT=timeout=$((2 * TIMEOUT))

# Only datagrams of 1000 bytes are affected, so that setting up takes no retries.
impair_datagrams() {
	netem_on 'u16 0x400 0xff00 at 2' "$1"
}

for test in ud ud,lat ud,bw,txdepth=16; do
	t "$test" across "$test,count=$N" lost=0
done

# test_loss_counted TEST WARM-UP-COUNT
test_loss_counted() {
	impair_datagrams 'loss 20%'
	across "$1,size=1000,count=100,max_loss_pct=60,$LATE_TIMEOUT" count=100 max_loss_pct=60
	dropped
	holds "R[lost] > 0 && R[lost] <= DROPPED && R[lost] >= DROPPED - $2"
	holds "R[ops_per_s] == (100 - R[lost]) * 1000000000 / R[elapsed_ns]"
}
t "ud counts what the link drops" test_loss_counted ud 0
t "ud,lat counts what the link drops" test_loss_counted ud,lat 16
t "ud,bw counts what the link drops" test_loss_counted ud,bw,txdepth=16 16

test_loss_fails() {
	impair_datagrams 'loss 30%'
	run "client,addr=$REMOTE,$1,size=1000,count=60,$LATE_TIMEOUT"
	expect EIO "of 60 datagrams were lost, which is above max_loss_pct=1"
	has cause=datagram_loss
	holds "R[lost] > 0"
}
for test in ud ud,lat ud,bw; do
	t "$test fails above max_loss_pct" test_loss_fails $test
done

test_long_delay() {
	impair_datagrams 'delay 800ms'
	across "$1,size=1000,count=1" lost=0
}
for test in ud ud,bw; do
	t "$test waits for a datagram that takes 800 ms" test_long_delay $test
done

is_receiver_listening() {
	[ "$(there grep -c listen /proc/krping)" = 2 ]
}

# start_receiver OPTIONS: with two QPs, on the other machine.
start_receiver() {
	needs_ssh
	tool receiver "${SSH[@]}" "exec 3<>/proc/krping
		echo server,addr=$REMOTE,mcast,group=$GROUP,qps=2,wait=60,$LATE_TIMEOUT,$1 >&3 2>/dev/null
		cat <&3"
	until_true "the receiver to join" is_receiver_listening
}

load_receiver_result() {
	tool_passes receiver
	mapfile -t OUT <"$TMP/receiver.out"
	parse "${OUT[-1]}"
}

send_multicast() {
	run "client,addr=$ADDR,mcast,group=$GROUP,size=1000,count=100,$1"
}

# test_multicast NETEM-ARGUMENTS RECEIVER-OPTIONS CONDITION
test_multicast() {
	start_receiver "$2"
	[ -z "$1" ] || impair_datagrams "$1"
	send_multicast ''
	expect OK
	has receivers=1
	holds "R[bytes_per_s] == (100 - R[lost]) * 1000 * 1000000000 / R[elapsed_ns]"
	load_receiver_result
	has status=ok count=100
	[[ $1 != loss* ]] || dropped
	holds "$3"
}
t mcast test_multicast '' '' 'R[lost] + R[duplicates] == 0'
t "mcast counts what the link drops, and its rate what arrived" test_multicast 'loss 20%' \
	max_loss_pct=60 'R[lost] == 2 * DROPPED && DROPPED > 0'
t "mcast counts what the link repeats" test_multicast 'duplicate 20%' '' \
	'R[duplicates] > 0 && !R[lost]'
t "mcast counts what the link reorders" test_multicast 'delay 50ms reorder 50%' '' \
	'R[reordered] > 0'

# test_multicast_loss SIZE U32-MATCH
test_multicast_loss() {
	start_receiver ''
	netem_on "$2" 'loss 90%'
	send_multicast "size=$1,count=200"
	expect EIO "above max_loss_pct=1"
	load_receiver_result
	has status=fail cause=datagram_loss count=200
}
t "mcast fails above max_loss_pct" test_multicast_loss 1000 'u16 0x400 0xff00 at 2'
t "also with datagrams of 4 bytes" test_multicast_loss 4 'u16 60 0xffff at 2'

test_all_data_lost() {
	start_receiver ''
	impair_datagrams 'loss 100%'
	send_multicast count=10
	expect EIO "10 of 10 datagrams were lost"
	load_receiver_result
	has status=fail count=10
}
t "both ends fail if all datagrams of a short run are lost" test_all_data_lost

# The receiver is still waiting for the missing datagrams when the sender stops asking.
test_no_final_ack() {
	start_receiver timeout=$((4 * TIMEOUT))
	impair_datagrams 'loss 90%'
	send_multicast timeout=$TIMEOUT
	expect EIO "above max_loss_pct=1"
	load_receiver_result
}
t "a sender judges a receiver that has not finished by its latest ACK" test_no_final_ack

test_silent_sender() {
	start_receiver ''
	start sender "client,addr=$ADDR,mcast,group=$GROUP,size=1000,count=100000000,duration=60,$LATE_TIMEOUT"
	until_true traffic is_busy
	netem_on "ip dst $GROUP" 'loss 100%'
	finish sender
	expect 'ETIMEDOUT|ECONNRESET' "a receiver"
	load_receiver_result
	has status=fail cause=timeout
}
t "an mcast receiver fails when its sender goes silent" test_silent_sender

run_tests
