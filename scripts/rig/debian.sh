# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash
# Fetches Debian's kernel packages through a private apt index, and unpacks
# them. Nothing is installed, and the machine's own apt state is left alone.

KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# The address that this machine uses for the archive labelled $1.
mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | head -n 1 | grep .
}

has_debian_archive() {
	command -v apt-get >/dev/null && [ -e "$KEYRING" ] || return
	mirror Debian >/dev/null || (lock "$CACHE/apt/machine" && as_root apt-get update) >/dev/null 2>&1
	mirror Debian >/dev/null
}

# open_index SUITE: point later apt commands of this shell at SUITE alone.
open_index() {
	local dir=$CACHE/apt/$1 security

	lock "$dir"
	mkdir -p "$dir/lists/partial" "$dir/cache"
	echo "deb [arch=amd64 signed-by=$KEYRING] $(mirror Debian) $1 main" >"$dir/sources.list"
	if [[ $1 != *-backports ]] && security=$(mirror Debian-Security); then
		echo "deb [arch=amd64 signed-by=$KEYRING] $security $1-security main" \
			>>"$dir/sources.list"
	fi
	APT=(-o "Dir::Etc::sourcelist=$dir/sources.list" -o Dir::Etc::sourceparts=-
		-o "Dir::State::lists=$dir/lists" -o "Dir::Cache=$dir/cache"
		-o Dir::State::status=/dev/null)
	apt-get "${APT[@]}" update
}

# depends PACKAGE PATTERN: its dependencies that match.
depends() {
	apt-cache "${APT[@]}" depends "$1" | awk '/Depends:/ { print $2 }' | grep -E "$2"
}

# unpack DIR PACKAGE...
unpack() {
	local dir=$1 deb

	shift
	mkdir -p "$dir/debs"
	(cd "$dir/debs" && apt-get "${APT[@]}" download "$@")
	for deb in "$dir"/debs/*.deb; do
		dpkg-deb -x "$deb" "$dir"
	done
	rm -r "$dir/debs"
}

# unpack_source DIR PACKAGE [TAR-ARGUMENT...]: a kernel tree, or parts of one.
unpack_source() {
	local dir=$1 package=$2

	shift 2
	rm -rf "$dir"
	unpack "$dir/package" "$package"
	xz -dcT0 "$dir/package/usr/src/$package.tar.xz" |
		tar -x -C "$dir" --strip-components=1 --wildcards "$@"
	rm -r "$dir/package"
}
