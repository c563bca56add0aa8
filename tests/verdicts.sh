#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What goes wrong reaches the writer, with its errno, at both ends.
. "$(dirname "$0")/lib.sh"

no_listener() {
	client "$1"
	expect ECONNREFUSED "nobody listens on $ADDR:$PORT"
	has status=fail errno=111 cause=connection_refused
}
t "no listener" no_listener ping
[ -n "$IWARP" ] || t "no listener for datagrams" no_listener ud

no_device() {
	run "server,addr=198.51.100.7"
	expect ENODEV "no RDMA device has the address"
	has cause=no_device
}
t "no device has the address" no_device

no_route() {
	may_disrupt
	run "client,addr=198.51.100.7,timeout=$TIMEOUT"
	expect EHOSTUNREACH
}
t "no route" no_route

port_in_use() {
	serve
	run "server,addr=$ADDR,port=$PORT"
	expect EADDRINUSE
	run "server,addr=0.0.0.0,port=$PORT"
	expect EADDRINUSE
}
t "the port is in use" port_in_use

# rdma_cm knows nothing of TCP's ports, which a software iWARP driver shares.
port_of_tcp() {
	local range=/proc/sys/net/ipv4/ip_local_port_range held=$((PORT + 10000))

	may_disrupt
	needs busybox
	serve
	tool holder busybox nc -l -p $held
	holding() { grep -qs ":$(printf %04X "$held") " /proc/net/tcp{,6}; }
	until_true "the port to be taken" holding
	UNDO+=("echo $(<$range) >$range")
	echo $held $held >$range
	client count=1
	expect EADDRINUSE "$held, which a TCP socket holds"
}
[ "$DRIVER" != siw ] || t "a source port that TCP holds is named" port_of_tcp

again_at_once() {
	local i

	for i in 1 2 3; do
		serve
		client count=$i
		expect OK
		finish server
		expect OK
		has role=server test=ping count=$i
	done
}
t "a port can be used again at once" again_at_once

waits() {
	run "server,addr=$ADDR,port=$PORT,wait=1"
	expect ETIMEDOUT "for a client"
	has cause=no_client
	client wait=1
	expect ETIMEDOUT "for a server"
	has cause=no_server
}
t "wait runs out" waits

client_first() {
	start client "client,addr=$ADDR,port=$PORT,wait=30,count=2"
	nap 0.3
	run "server,addr=0.0.0.0,port=$PORT"
	expect OK
	finish client
	expect OK
}
t "a client waits for a wildcard server" client_first

# killed VICTIM SURVIVOR TEST
killed() {
	serve
	start client "client,addr=$ADDR,port=$PORT,$3,count=0"
	until_true "traffic" is_busy
	kill_now "$1"
	finish "$2"
	expect ECONNRESET "at the $1: stopped by a signal"
	has cause=peer_disconnected
}
for test in ping wlat bw,op=send,size=4K,threads=2 fr,txdepth=8 conn,connections=3; do
	t "a killed client fails the server: $test" killed client server $test
	t "a killed server fails the client: $test" killed server client $test
done

interrupted() {
	start run "loopback,addr=$ADDR,bw,count=0,size=4K"
	until_true "traffic" is_busy
	nap "0.$((SLOW ? 9 : 2))"
	kill "${PIDS[run]}"
	finish run
	expect EINTR "a signal"
	has status=stopped
	[ -n "$SLOW" ] || holds "R[count] > 0 && R[bytes_per_s] > 0"
}
t "a signal ends a run, with the figures so far" interrupted

test_interrupted_duplex() {
	start run "loopback,addr=$ADDR,bw,duplex,count=0,size=4K"
	until_true "traffic" is_busy
	nap "0.$((SLOW ? 9 : 2))"
	kill "${PIDS[run]}"
	finish run
	expect EINTR
	has bytes_per_s= ops_per_s= rx_bytes_per_s=
	[ -n "$SLOW" ] || holds "R[tx_bytes_per_s] == R[count] * 4096 * 1000000000 / R[elapsed_ns]"
}
t "an interrupted duplex run has one direction's rate and no total" test_interrupted_duplex

restricted() {
	serve bw,size=1,count=1
	client slat
	expect EOPNOTSUPP "at the server: *only bw"
	finish server
	expect EOPNOTSUPP
	serve bw,size=1,count=1
	client bw,size=300,count=7
	expect OK
	finish server
	has test=bw size=300 count=7
}
t "a server that names a test serves only that, with the client's values" restricted

busy() {
	serve
	start first "client,addr=$ADDR,port=$PORT,interval=10"
	until_true "traffic" is_busy
	client count=1
	expect ECONNREFUSED busy
	has cause=server_busy
	is_busy || fail "the second client harmed the first"
}
t "a second client is turned away" busy

quiet() {
	serve timeout=$TIMEOUT
	client "count=2,interval=$((2200 * TIMEOUT))"
	expect OK
	finish server
	expect OK
}
t "a quiet connection outlives the server's timeout" quiet

memory() {
	with_param max_memory_mb 4
	loop bw,qps=200,size=64K
	expect ENOMEM max_memory_mb=4
	has cause=memory_limit
	passes count=1
	with_param max_memory_mb 0
	loop count=1
	expect ENOMEM max_memory_mb
}
t "max_memory_mb is kept to" memory

hold() {
	run clear
	start run "loopback,addr=$ADDR,hold,rlat,size=64M"
	reported() { [[ $(</proc/krping) == *"status=unsupported test=lat"* ]]; }
	until_true "the result" reported
	nap 0.3
	[ "$(rdma resource show qp | grep -c "RC state RTS")" = 2 ] || fail "the QPs are gone"
	kill "${PIDS[run]}"
	finish run
	expect EOPNOTSUPP
}
t "hold keeps the QPs until a signal, and the verdict stands" hold

harmless() {
	(nap 0.1) &
	trap : CHLD WINCH
	passes count=4,interval=100
}
t "a child that ends does not stop a run" harmless

run_tests
