#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What a run takes of the machine's memory, CPUs and time.
. "$(dirname "$0")/lib.sh"

# read_meminfo FIELD: sets MEMINFO_KIB.
read_meminfo() {
	local field

	while read -r field MEMINFO_KIB _; do
		[ "$field" != "$1:" ] || return 0
	done </proc/meminfo
	fail "/proc/meminfo has no $1"
}

# run_and_measure_memory OPTIONS: sets PEAK_MIB to the greatest fall of the available memory.
run_and_measure_memory() {
	local before lowest

	read_meminfo MemAvailable
	before=$MEMINFO_KIB lowest=$MEMINFO_KIB
	start run "loopback,addr=$ADDR,timeout=60,$1"
	while kill -0 "${PIDS[run]}" 2>/dev/null; do
		read_meminfo MemAvailable
		((MEMINFO_KIB >= lowest)) || lowest=$MEMINFO_KIB
		nap 0.02
	done
	finish run
	PEAK_MIB=$(((before - lowest) / 1024))
}

test_memory_limit() {
	with_param max_memory_mb 200
	run_and_measure_memory "$1"
	expect 'OK|ENOMEM'
	[ "$ERRNO" = OK ] || has cause=memory_limit
	holds "PEAK_MIB <= 250" "not $PEAK_MIB"
}
for options in bw,size=64,txdepth=16384,qps=14,count=229376 bw,qps=600,duration=1; do
	t "real memory use stays within 125% of max_memory_mb: $options" test_memory_limit $options
done

test_last_memory() {
	local directory=$TMP/tmpfs

	may_disrupt
	# A file in memory leaves the run 400 MiB, which is quicker than taking gigabytes of queues.
	mkdir "$directory"
	mount -t tmpfs -o size=100% none "$directory"
	UNDO+=("umount $directory")
	read_meminfo MemAvailable
	fallocate -l $((MEMINFO_KIB - 400 * 1024))K "$directory/file" || fail "cannot fill the memory"
	with_param max_memory_mb 1000000
	loop bw,size=64,txdepth=16384,qps=120,count=0,timeout=60
	expect ENOMEM "MiB available"
	has cause=out_of_memory
	! dmesg | tail -n "+$LOG_START" | grep 'invoked oom-killer' || fail "the OOM killer ran"
}
# It does not depend on the driver, and takes long.
[ -n "$IWARP" ] || t "a run never takes the machine's last memory" test_last_memory

# test_priority COMMAND...: the command sets the priority of the process whose ID follows.
test_priority() {
	local pid=$BASHPID before normal_ns

	needs "$1"
	taskset -pc 0 $pid >/dev/null
	passes wlat,count=40
	normal_ns=${R[lat_p50_ns]}
	"$@" $pid >/dev/null || fail "cannot set the priority"
	before="$(chrt -p $pid) $(nice)"
	passes wlat,count=40
	# With a starved peer it is at least 70 times as long.
	holds "R[lat_p50_ns] < 40 * normal_ns"
	[ "$(chrt -p $pid) $(nice)" = "$before" ] || fail "the priority was not restored"
}
t "a real-time writer does not starve its peer" test_priority chrt -f -p 1
t "nor does one with nice -20" test_priority renice -n -20 -p

test_duration() {
	passes "$1,duration=1,timeout=60"
	holds "R[count] > 0 && R[elapsed_ns] >= 1000000000 && R[elapsed_ns] < 2000000000"
	holds "(R[txdepth] - 1) * R[qps] < R[count]" "since txdepth is the depth in effect"
}
for options in bw,qps=64 bw,op=send,qps=64,duplex,threads=2 bw,size=1M,txdepth=4096,batch=4096; do
	t "ends within a second of its duration: $options" test_duration $options
done

test_long_batch() {
	local count=1024

	[[ $RELEASE != 6.1.* ]] || count=384
	passes bw,size=1M,txdepth=$count,batch=$count,count=$count,timeout=2 batch=$count signal_interval=4
}
t "a batch that takes longer than the timeout passes while data flows" test_long_batch

# Sets WORK_MS to the time of a fixed amount of work by other processes.
time_other_work() {
	local i before

	now_ms
	before=$NOW
	for _ in {1..5}; do
		(for ((i = 0; i < 2000; i++)); do :; done)
		/bin/true
	done
	now_ms
	WORK_MS=$((NOW - before))
}

# Two busy endpoints cost a third task its fair share, and a starved one takes 45 times as long.
test_machine_usable() {
	local idle_ms

	may_disrupt
	time_other_work
	time_other_work
	idle_ms=$WORK_MS
	start run "loopback,addr=$ADDR,$1,count=0,timeout=60"
	until_true traffic is_busy
	time_other_work
	holds "WORK_MS < 15 * idle_ms" "not $WORK_MS against $idle_ms"
	UNDO+=(add_device)
	timeout 60 rdma link delete "$DEVICE" || fail "the removal did not finish"
	finish run
	expect ENODEV
	has cause=device_removed
}
for options in bw,duplex bw,duplex,simple; do
	t "other programs run, and device removal ends the run: $options" test_machine_usable $options
done

run_tests
