# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# What the host-side scripts share: paths, messages and missing tools.

RIG=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
TOP=$(cd "$RIG/../.." && pwd)
CACHE=${KRPING_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/krping}
# Each checkout builds in a folder of its own, so that two never mix objects.
# shellcheck disable=SC2034
WORK=$CACHE/work/$(cksum <<<"$TOP" | cut -d' ' -f1)
PATH=$PATH:/usr/sbin:/sbin
# The caller's "make KDIR=..." must not reach the kernel builds that we start.
unset MAKEFLAGS MAKELEVEL MFLAGS

say() {
	echo "==> $*" >&2
}

die() {
	echo "krping: $*" >&2
	exit 1
}

# step TITLE COMMAND...: run a long step with a dot every few seconds, and
# show its output only if it fails.
step() {
	local log ticker status start=$SECONDS

	log=$(mktemp)
	printf '==> %s ' "$1" >&2
	shift
	while sleep 3 2>/dev/null && kill -0 $$; do printf . >&2; done >/dev/null &
	ticker=$!
	set +e
	(
		set -e
		"$@"
	) >"$log" 2>&1
	status=$?
	set -e
	kill "$ticker"
	echo " $((SECONDS - start)) s" >&2
	[ "$status" = 0 ] || tail -n 60 "$log" >&2
	rm -f "$log"
	[ "$status" = 0 ] || exit "$status"
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
	# One unreachable third-party source must not stop the others.
	as_root apt-get update || true
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@"
}

# need WHAT:PACKAGE...: WHAT is a command or an absolute path.
need() (
	local want missing=()

	# Or another target's installation, half done, could look complete.
	lock "$CACHE/apt/machine"
	for want; do
		case $want in
		/*) [ -e "${want%:*}" ] ;;
		*) command -v "${want%:*}" >/dev/null ;;
		esac || missing+=("${want#*:}")
	done
	[ ${#missing[@]} != 0 ] || return 0
	command -v apt-get >/dev/null ||
		die "install your distribution's equivalent of: ${missing[*]}"
	# Ask for a password before the progress dots begin.
	as_root true || die "as root, run: apt-get install ${missing[*]}"
	step "Installing ${missing[*]}" apt_install "${missing[@]}"
)

need_build_tools() {
	need gcc:gcc make:make rsync:rsync xz:xz-utils pahole:pahole depmod:kmod \
		/usr/include/libelf.h:libelf-dev
}

need_guest_tools() {
	need_build_tools
	need qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio \
		rdma:iproute2
}

# Hold a lock on a cache entry until this shell exits.
lock() {
	local fd

	mkdir -p "$(dirname "$1")"
	exec {fd}>"$1.lock"
	flock "$fd"
}

# copy_module_source DIR: by content, so that make rebuilds only what changed.
copy_module_source() {
	mkdir -p "$1"
	rsync -rcm --exclude={/scripts,/debian,/docs,/dist,'.*','*.mod.c'} \
		--include={'*/','*.[ch]',Kbuild} --exclude='*' "$TOP/" "$1"
}

# Prints the folder of the kernel that guests boot unless a suite needs another.
default_kernel() {
	. "$RIG/debian.sh"
	if [ -n "${KRPING_KERNEL:-}" ]; then
		"$RIG/kernel" "$KRPING_KERNEL"
	elif [ -e "$CACHE/kernels/6.12/ready" ] || has_debian_archive; then
		"$RIG/kernel" 6.12
	else
		"$RIG/kernel" installed
	fi
}
