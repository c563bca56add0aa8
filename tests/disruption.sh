#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Devices, links and namespaces that go away under a run.
. "$(dirname "$0")/lib.sh"

TESTS=(ping wlat 'bw,op=send,size=4K,threads=2,srq' 'fr,txdepth=8' 'conn,connections=4')
[ -n "$IWARP" ] || TESTS+=('ud,lat' 'ud,bw')

all_busy() {
	count_busy
	((BUSY == 2 * ${#TESTS[@]}))
}

# Every test at once, each as a client of one server.
start_all() {
	local test

	serve "persistent,$1$([ -n "$IWARP" ] || echo ,ud)"
	for test in "${TESTS[@]}"; do
		start "$test" "client,addr=$ADDR,port=$PORT,$test,count=0,cq=event,$1"
	done
	until_true "all tests to run" all_busy
}

all_end_in() {
	local test

	for test in "${TESTS[@]}"; do
		finish "$test"
		expect "$1"
	done
}

unplug() {
	UNDO+=(add_device)
	timeout 60 rdma link delete "$DEVICE" || fail "the removal did not finish"
}

removal() {
	may_disrupt
	start_all timeout=30
	start wildcard "server,addr=0.0.0.0,port=$((PORT + 1000))"
	start checks "loopback,addr=$ADDR,check"
	start holder "loopback,addr=$ADDR,hold,rlat,size=64M"
	[ -n "$IWARP" ] || start receiver "server,addr=$ADDR,mcast,group=239.1.1.3"
	nap $TIMEOUT
	unplug
	all_end_in ENODEV
	for name in server checks ${PIDS[receiver]:+receiver}; do
		finish "$name"
		expect ENODEV removed
	done
	finish holder
	expect EOPNOTSUPP
	is_listening || fail "the wildcard server, which has no device, ended"
}
t "removing the device ends every test at both ends" removal

total_loss() {
	local before=$SECONDS

	needs_local_link
	may_disrupt
	start_all timeout=$((2 * TIMEOUT))
	before=$SECONDS
	netem $NETEM_LINK loss 100%
	all_end_in ETIMEDOUT
	holds "SECONDS - before < 10 * TIMEOUT"
}
t "total loss ends every test at its deadline" total_loss

stuck_connect() {
	local before=$SECONDS

	needs_local_link
	serve
	netem $NETEM_LINK loss 100%
	client timeout=1
	expect ETIMEDOUT
	client check=device,timeout=1
	expect ETIMEDOUT
	tool retrier dash -c "echo client,addr=$ADDR,port=$PORT,timeout=600 >/proc/krping"
	connecting() { live && [ ${#LIVE[@]} = 2 ]; }
	until_true "the client to connect" connecting
	nap 0.5
	run stop
	wait "${PIDS[retrier]}"
	holds "$? == 1"
	holds "SECONDS - before < 20"
}
t "a connect that the driver blocks in ends on time, and on stop" stuck_connect

namespace() {
	local ns=krping$$ keep

	may_disrupt
	ip netns add $ns || skip "needs network namespaces"
	# The RDMA core can touch freed memory if a device and a namespace go at the same time.
	exec {keep}</run/netns/$ns
	devices_gone() { [[ ! -e /sys/class/infiniband/near && ! -e /sys/class/infiniband/far ]]; }
	UNDO+=("ip netns del $ns 2>/dev/null" "until_true 'the devices to go' devices_gone; nap 0.5"
		"ip link del near 2>/dev/null")
	ip link add near type veth peer name far
	ip address add 198.51.100.1/24 dev near
	ip link set near up
	rdma link add near type "${DRIVER#rdma_}" netdev near
	ip link set far netns $ns
	ip -n $ns address add 198.51.100.2/24 dev far
	ip -n $ns link set far up
	ip netns exec $ns rdma link add far type "${DRIVER#rdma_}" netdev far
	inside() { ip netns exec $ns bash -c "echo $1 >/proc/krping"; }

	inside "server,addr=$ADDR" 2>&1 | grep -q "${MESSAGES[ENODEV]}" ||
		fail "the namespace could use an address outside it"
	start server "server,addr=198.51.100.1,port=$PORT,persistent,timeout=$TIMEOUT"
	if ! inside "client,addr=198.51.100.1,port=$PORT,count=3,wait=1,timeout=$((2 * TIMEOUT))"; then
		[[ -z $IWARP && $RELEASE == 6.* ]] && skip "needs rxe in a namespace"
		fail "a ping out of the namespace failed"
	fi
	tool client ip netns exec $ns bash -c "echo client,addr=198.51.100.1,port=$PORT >/proc/krping"
	until_true "traffic" is_busy
	ip netns del $ns
	ip link del near
	wait "${PIDS[client]}"
	grep -qE "${MESSAGES[ENODEV]}|${MESSAGES[EIO]}|${MESSAGES[ECONNRESET]}" "$TMP/client.out" ||
		fail "the client gave: $(<"$TMP/client.out")"
	finish server
	expect ENODEV
}
t "a run lives in its writer's namespace, and ends with its link" namespace

unload() {
	may_disrupt
	[ -n "${KRPING_MODULE:-}" ] || skip "set KRPING_MODULE to the module's file"
	serve
	! rmmod rdma_krping 2>/dev/null || fail "rmmod succeeded under a run"
	run stop
	finish server
	exec {fd}</proc/krping
	read -rn1 -u "$fd"
	rmmod rdma_krping || fail "rmmod failed beside an open descriptor"
	insmod "$KRPING_MODULE" debug=1 history=1
	! read -r -u "$fd" 2>/dev/null || fail "a descriptor outlived its module"
	passes count=1
	dmesg | tail -n 40 | grep -q "rdma_cm event .established" || fail "debug logs no events"
	echo 0 >$PARAMS/debug
	echo 256 >$PARAMS/history
}
t "rmmod is refused under a run, and works after stop" unload

SCAN_LEAKS=1
run_tests
