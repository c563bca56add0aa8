#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Many clients, connections, QPs and writers.
. "$(dirname "$0")/lib.sh"

# What the kernel holds and cannot give back, in KiB.
kernel_memory() {
	nap 3
	echo 3 >/proc/sys/vm/drop_caches
	KIB=$(awk '/^(SUnreclaim|KernelStack|VmallocUsed):/ { sum += $2 } END { print sum }' /proc/meminfo)
}

writers() {
	"$HERE/stress" writers "$@" || fail "a writer failed"
}

many_clients() {
	local client="client,addr=$ADDR,port=$PORT,timeout=120" before idle

	may_disrupt
	serve persistent,timeout=120
	idle=$(resources)
	writers 200 1 "$client,count=2,interval=15000" &
	all_there() { live && ((${#LIVE[@]} == 401)); }
	until_true "200 clients at once" all_there
	wait $! || fail "a client failed"
	writers 1 1000 "$client,count=1"
	kernel_memory
	before=$KIB
	writers 1 4000 "$client,count=1"
	RESOURCES=$idle until_true "the resources to be$idle" same_resources
	kernel_memory
	echo "kernel memory after 1000 clients: $before KiB, and after 5000: $KIB KiB"
	# The server's own read-back grows by a line for each client, and TCP keeps closed sockets.
	holds "KIB - before < 8192"
	run stop
	finish server
	has clients=5200
}
t "200 clients at once, then 5000 in turn, with flat resources" many_clients

t "1000 writers at once" writers 1000 1 "loopback,addr=$ADDR,count=2,timeout=300,cq=event"
t "4096 QPs" passes bw,op=send,qps=4096,threads=2,size=64,count=20000,timeout=120 count=20000
t "16 QPs, both directions, sleeping" passes bw,op=send,qps=16,duplex,cq=event,size=1K,count=50000
t "the deepest queue" passes bw,txdepth=16384,size=8,count=100000 txdepth=16384

connections() {
	passes conn,connections=16384,count=1,timeout=120 connections=16384
}
t "16384 connections" connections

linear_memory() {
	with_param max_memory_mb 12
	passes conn,connections=200,count=1
	with_param max_memory_mb 120
	passes conn,connections=2000,count=1
}
t "ten times the connections fit in ten times the memory" linear_memory

run_tests
