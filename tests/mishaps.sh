#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What a driver or a link does only now and then, seeded so that it happens every time.
. "$(dirname "$0")/lib.sh"
load_seeded_driver

has_struck() {
	[ -z "$(<"$FAULT")" ] || fail "the fault never struck"
}

truncated() {
	seed short_datagrams
	loop "$1,timeout=1"
	expect "${@:2}"
}

lost_reply() {
	seed lost_sidr_reply
	passes ud,timeout=30 lost=0
	has_struck
}

# In loopback the server is the only thread of krping's.
stalled_server() {
	start run "loopback,addr=$ADDR,$1,duration=3,timeout=30"
	until_true traffic is_busy
	nap 0.3
	seed stalled_thread
	finish run
	expect OK
	has lost=0
	has_struck
}

replug() {
	rdma link delete "$DEVICE"
	add_device
}

# forgotten_limit FAULT CHECKS OUTCOME
forgotten_limit() {
	UNDO+=(replug)
	seed "$1"
	replug
	loop "check=$2"
	expect "${@:3}"
}

late_request() {
	seed late_request
	loop count=1,timeout=30
	expect EIO "closed a connection during its handshake"
}

# Several times, since the event can still come first.
closed_socket() {
	seed closed_socket
	serve persistent
	for _ in {1..5}; do
		client count=1
		expect ECONNRESET
	done
}

slow_largest_queue() {
	seed slow_largest_cq
	serve timeout=1
	client 'check=device.max_cqe_*,timeout=1'
	expect OK
	has passed=2
	finish server
	expect OK
}

if [ "$DRIVER" = siw ]; then
	t "a handshake that siw gives up is not called a refusal" late_request
	t "a send that finds its socket closed is a peer that went away" closed_socket
else
	t "the largest queue may take longer than the timeout" slow_largest_queue
	for test in ud mcast,group=239.1.1.6{,\,size={50,42}}; do
		t "datagrams that are cut short fail: $test" truncated "$test" EIO "arrived with a byte_len"
	done
	t "ud connects though the server's first reply is lost" lost_reply
	for test in ud,lat ud,bw,txdepth=2; do
		t "a server that stalls loses no datagram: $test" stalled_server $test
	done
	t "check outlives a device that claims no page lists" forgotten_limit no_page_list \
		'*registration*' EIO "the first is device.registration_attributes"
	t "and one that claims no entries for a READ" forgotten_limit no_read_sges 'rdma.*rw*' \
		EOPNOTSUPP "no check applies"
fi

run_tests
