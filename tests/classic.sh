#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# rdma-core's example programs as peers, at either end.
. "$(dirname "$0")/lib.sh"

# rping can exit 0 after a failure, so its pings are counted.
pings_in() {
	holds "$(grep -c 'ping data: rdma-ping-' "$TMP/rping.out") == $1" "pings that rping shows"
	! grep -qi mismatch "$TMP/rping.out" || fail "rping saw wrong data"
}

rping_client() {
	needs rping
	serve "$2"
	tool rping rping -c -a "$ADDR" -p "$PORT" -C 20 -S "$1" -Vv
	tool_passes rping
	pings_in 20
	finish server
	expect OK
	has protocol=classic count=20 "size=$1"
}
t "rping -V against our server" rping_client 64 ''
t "rping -V against our server, 60000 bytes" rping_client 60000 count=20,local_dma_lkey

rping_server() {
	needs rping
	tool rping rping -s -a "$ADDR" -p "$PORT" -S "$1" -v
	client "$2,size=$1,count=20,wait=20"
	expect OK
	has protocol=classic count=20
	wait "${PIDS[rping]}"
	[ "$2" != ping ] || pings_in 20
}
t "our client against rping -s" rping_server 64 ping
t "our client against rping -s, 60000 bytes" rping_server 60000 ping
t "fr against rping -s" rping_server 9000 fr,txdepth=8

short_of_count() {
	needs rping
	serve count=9
	tool rping rping -c -a "$ADDR" -p "$PORT" -C 3
	finish server
	expect ECONNRESET "after 3 of 9"
}
t "a classic client that ends short of the count fails" short_of_count

wrong_test() {
	needs rping
	tool rping rping -s -a "$ADDR" -p "$PORT"
	client bw,wait=20
	expect EOPNOTSUPP classic
}
t "a classic server cannot run bw" wrong_test

ucmatose_client() {
	needs ucmatose
	serve conn,connections=4,count=30
	tool ucmatose ucmatose -s "$ADDR" -p "$PORT" -c 4 -C 30
	tool_passes ucmatose
	finish server
	expect OK
	has protocol=classic connections=4 count=30
}
t "ucmatose against our server" ucmatose_client

ucmatose_server() {
	needs ucmatose
	tool ucmatose ucmatose -b "$ADDR" -p "$PORT" -c 4 -C 30
	client conn,connections=4,count=30,wait=20
	expect OK
	has protocol=classic connections=4 count=30
	tool_passes ucmatose
}
t "our client against ucmatose" ucmatose_server

# It counts a receive that fails as a message, and disconnects as if all were well.
too_long_for_ucmatose() {
	needs ucmatose
	tool ucmatose ucmatose -b "$ADDR" -p "$PORT" -C 1 -S 100
	client conn,count=1,size=200,wait=20
	expect EIO "SEND of 200 bytes ended in"
}
[ -n "$IWARP" ] || t "a message that ucmatose refuses fails" too_long_for_ucmatose

udaddy_client() {
	needs udaddy
	PORT=7174
	serve ud
	tool udaddy udaddy -s "$ADDR"
	tool_passes udaddy
	finish server
	expect OK
	has protocol=classic count=10
}

udaddy_server() {
	needs udaddy
	PORT=7174
	tool udaddy udaddy -b "$ADDR"
	client ud,wait=20
	expect OK
	has protocol=classic count=10
	tool_passes udaddy
}

GROUP=239.1.2.3

mckey_sender() {
	needs mckey
	start receiver "server,addr=$ADDR,mcast,group=$GROUP,count=10,wait=$((20 * TIMEOUT))"
	until_true "the receiver to join" is_listening
	# It destroys its QP without waiting for its sends, so the last of them may never leave.
	tool mckey mckey -m $GROUP -b "$ADDR" -s -C 2000
	tool_passes mckey
	finish receiver
	expect OK
	has protocol=classic
}

# mckey says nothing once it is ready, so we send until it has had enough.
mckey_receiver() {
	needs mckey
	tool mckey mckey -m $GROUP -b "$ADDR"
	sent_enough() {
		run "client,addr=$ADDR,mcast,group=$GROUP"
		expect OK
		! kill -0 "${PIDS[mckey]}" 2>/dev/null
	}
	until_true "mckey to receive" sent_enough
	tool_passes mckey
}

if [ -z "$IWARP" ]; then
	t "udaddy against our server" udaddy_client
	t "our client against udaddy" udaddy_server
	t "mckey sends to our receiver" mckey_sender
	t "our client sends to mckey" mckey_receiver
fi

run_tests
