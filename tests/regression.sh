#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# suite and compare, on a driver that is slowed and on one that is broken.
. "$(dirname "$0")/lib.sh"
load_seeded_driver

KRPING=$KRPING_TOP/scripts/krping
DELAY=/sys/module/$DRIVER/parameters/delay_ns

# Each READ waits in the driver for a time that the clock sets, and not this machine's speed.
reads() {
	echo "$2" >"$DELAY"
	for _ in 1 2 3 4 5; do
		echo "loopback,addr=$ADDR,rlat,count=5" >/proc/krping
	done
	dmesg -c >"$TMP/$1"
}

# compares STATUS OLD NEW
compares() {
	"$KRPING" compare "$TMP/$2" "$TMP/$3" >"$TMP/said" 2>&1
	holds "$? == $1" "from: $(<"$TMP/said")"
}

slowed() {
	dmesg -C
	seed slow
	reads old 50000000
	reads same 50000000
	reads slow 60000000
	compares 0 old same
	compares 1 old slow
	grep -q 'lat read 64 .*REGRESSION' "$TMP/said" || fail "$(<"$TMP/said")"
}
t "compare flags a driver that is 20% slower, and passes the same one" slowed

broken() {
	"$KRPING" suite --quick --repeat 1 -o "$TMP/old" >"$TMP/said" 2>&1 || fail "$(<"$TMP/said")"
	grep -q '"counters": {"[^"]*/sent_pkts": [1-9]' "$TMP/old" || fail "the counters are missing"
	seed byte_len_padded
	"$KRPING" suite --quick --repeat 1 -o "$TMP/new" >"$TMP/said" 2>&1
	holds "$? == 1"
	compares 1 old new
	grep -q '^REGRESSION  send.byte_len ' "$TMP/said" || fail "$(<"$TMP/said")"
}
t "compare flags a check that has begun to fail" broken

run_tests
