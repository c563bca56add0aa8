#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The figures against outside truth. Nothing here depends on how fast the machine is.
. "$(dirname "$0")/lib.sh"

wall_clock() {
	local before

	now_ms
	before=$NOW
	passes "$1,duration=2"
	now_ms
	holds "R[elapsed_ns] >= 2000000000 && R[elapsed_ns] <= (NOW - before) * 1000000"
	holds "R[ops_per_s] == R[count] * 1000000000 / R[elapsed_ns]"
	holds "R[slowest_ops_per_s] <= R[fastest_ops_per_s] && R[fastest_ops_per_s] > 0"
	holds "R[cpu_pct] <= 100 && R[post_ns] > 0 && R[poll_ns] > 0"
}
t "bw's elapsed time is within the wall clock's" wall_clock bw,size=1K

rates() {
	passes bw,size=1000,count=200,duplex
	holds "R[bytes_per_s] == 2 * 200 * 1000 * 1000000000 / R[elapsed_ns]"
	holds "R[tx_bytes_per_s] + R[rx_bytes_per_s] >= R[bytes_per_s] - 2"
}
t "duplex adds both directions over one clock" rates

# accounted TEST TRIPS: the latencies add up to the elapsed time.
accounted() {
	local line total=0 below=0

	passes "$1,count=200,histogram"
	holds "R[lat_min_ns] <= R[lat_p50_ns] && R[lat_p50_ns] <= R[lat_p99_ns]"
	holds "R[lat_p99_ns] <= R[lat_p999_ns] && R[lat_p999_ns] <= R[lat_max_ns]"
	holds "R[lat_mean_ns] * 200 * $2 <= R[elapsed_ns]"
	holds "R[lat_mean_ns] * 200 * $2 > R[elapsed_ns] * 6 / 10"
	for line in "${OUT[@]}"; do
		[[ $line =~ ^histogram.*to_ns=([0-9]+)\ count=([0-9]+) ]] || continue
		total=$((total + BASH_REMATCH[2]))
		((BASH_REMATCH[1] >= R[lat_p50_ns])) || below=$total
	done
	holds "total == 200 && below < 100"
}
t "send latency is half a round trip" accounted slat 2
t "write latency is half a round trip" accounted wlat 2
t "read latency is a whole one" accounted rlat 1
t "a ping's is its whole round" accounted ping 1

# An end that slept until the next tick would have next to no CPU time, in every run.
no_sleep_in_clock() {
	local i

	for i in {1..40}; do
		passes bw,size=64,count=1,cq=poll
		((R[cpu_pct] < 40)) || return 0
	done
	fail "it slept"
}
t "with cq=poll, bw does not sleep while its clock runs" no_sleep_in_clock

delay() {
	needs_local_link
	netem $NETEM_LINK delay 20ms
	passes slat,count=5
	holds "R[lat_min_ns] >= 20000000 && R[lat_min_ns] < 40000000"
	passes rlat,count=5
	holds "R[lat_min_ns] >= 40000000 && R[lat_min_ns] < 80000000"
	passes bw,count=1,size=1
	holds "R[elapsed_ns] >= 40000000" "as the clock stops when the peer has the data"
}
t "latency follows a delay on the link" delay

link_bytes() {
	local before after

	needs_local_link
	may_disrupt
	read -r before </sys/class/net/$NETEM_LINK/statistics/tx_bytes
	passes bw,size=16K,count=1000,txdepth=8
	read -r after </sys/class/net/$NETEM_LINK/statistics/tx_bytes
	holds "after - before >= 1000 * 16384 && after - before < 1100 * 16384"
}
t "the link carried the bytes that bw counts" link_bytes

affinity() {
	local task allowed found=0

	needs taskset
	taskset -pc 0 $BASHPID >/dev/null
	start run "loopback,addr=$ADDR,slat,threads=2,count=0,cq=event"
	until_true "traffic" is_busy
	while read -r task; do
		allowed=$(taskset -pc "$task" 2>/dev/null) || continue
		[[ $allowed == *': 0' ]] || fail "$allowed"
		found=$((found + 1))
	done < <(grep -ls '^krping/' /proc/[0-9]*/comm | cut -d/ -f3)
	holds "found > 0"
}
t "threads keep to the writer's CPUs" affinity

constant_memory() {
	with_param max_memory_mb 2
	passes rlat,count=1000
	start run "loopback,addr=$ADDR,rlat,count=10000000"
	until_true "traffic" is_busy
	kill "${PIDS[run]}"
	finish run
	expect EINTR
}
t "ten million operations fit where a thousand do" constant_memory

run_tests
