# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2207
# Bash completion for krping. The module's options come from its own help.

_krping_options() {
	local done=${1%"${1##*,}"} word=${1##*,} names

	# Each "help" also goes to the kernel log, so it is asked once.
	[ -n "${_krping_help:-}" ] || [ ! -w /proc/krping ] || _krping_help=$(krping help 2>/dev/null)
	names=$(sed -E 's/^([a-z0-9_]+=?).*/\1/' <<<"${_krping_help:-}")
	COMPREPLY+=($(compgen -P "$done" -W "${names:-server client loopback addr=}" -- "$word"))
	compopt -o nospace 2>/dev/null
}

_krping() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} sub=''

	[[ $COMP_CWORD == 1 || ! ${COMP_WORDS[1]} =~ ^(devices|suite|compare|plot)$ ]] ||
		sub=${COMP_WORDS[1]}
	COMPREPLY=()
	if [ "$previous" = --server ]; then
		COMPREPLY=($(compgen -A hostname -- "$current"))
	elif [[ $current == -* ]]; then
		# shellcheck disable=SC2086
		COMPREPLY=($(compgen -W "$(krping $sub --help | grep -oE -- '--[a-z]+' | sort -u)" \
			-- "$current"))
	elif [ -n "$sub" ]; then
		compopt -o default 2>/dev/null
	else
		[ "$COMP_CWORD" != 1 ] || COMPREPLY=($(compgen -W 'devices suite compare plot' -- "$current"))
		((${#COMPREPLY[@]} == 1 && ${#current} > 2)) || _krping_options "$current"
	fi
}

complete -F _krping krping
