# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# The first process in a guest: a link, an RDMA device, the module, and the command.

export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/usr/bin:/bin HOME=/root TERM LANG=C.UTF-8
export KRPING_ADDR=192.0.2.$SIDE KRPING_ADDR6=2001:db8::$SIDE KRPING_LINK=eth0
export KRPING_DRIVER=$DRIVER KRPING_MODULE=$MODULE KRPING_DISRUPT=1

mount_rest() {
	mkdir -p /dev/pts /dev/shm /lib/modules
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	mount -t devpts pts /dev/pts 2>/dev/null || true
	mount -t debugfs debug /sys/kernel/debug 2>/dev/null || true
	[ -e "/lib/modules/$(uname -r)" ] || ln -s "$KERNEL/lib/modules/$(uname -r)" /lib/modules/
}

# Linux patches its code as it boots, and QEMU 7.2 can leave another CPU with a stale int3.
start_cpus() {
	local online

	for online in /sys/devices/system/cpu/cpu*/online; do
		[ ! -e "$online" ] || echo 1 >"$online"
	done
}

# Mainline sets a timer at each task switch, which costs an emulated guest a sixth of its time.
spare_timers() {
	local features=/sys/kernel/debug/sched/features

	[ ! -e $features ] || [[ $(<$features) != *' HRTICK '* ]] || echo NO_HRTICK >$features
}

add_link() {
	modprobe -qa virtio_net crc32_generic rdma_ucm || true
	[ -e /sys/class/net/eth0 ] || ip link add eth0 type dummy
	ip -batch - <<-END
		link set lo up
		link set eth0 mtu $MTU multicast on up
		address add $KRPING_ADDR/24 dev eth0
	END
	[ ! -e /proc/sys/net/ipv6 ] || ip address add "$KRPING_ADDR6/64" dev eth0 nodad
}

prepare() {
	mount_rest
	spare_timers
	add_link
	start_cpus
	[ -z "$DRIVER_FILE" ] || insmod "$DRIVER_FILE"
	[ "$DRIVER" = none ] || rdma link add "${DRIVER}0" type "$DRIVER" netdev eth0
	[ -z "$MODULE" ] || { modprobe rdma_cm && insmod "$MODULE"; }
}

exec </dev/ttyS0 >/dev/ttyS0 2>&1
[ "$INTERACTIVE" ] || stty raw -echo
ulimit -l unlimited -n 65536
cd "$START" || cd /
(
	set -e
	prepare
)
status=$?
if [ $status = 0 ]; then
	# With the line as its terminal, Ctrl-C reaches an interactive command.
	setsid ${INTERACTIVE:+--ctty} --wait bash -c "$COMMAND"
	status=$?
fi
# stty waits until the line's output has left.
stty -F /dev/ttyS0 -echo
echo "krping-guest-exit $status" >/dev/ttyS1
stty -F /dev/ttyS1 -echo
busybox reboot -f
