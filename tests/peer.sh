#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A peer that breaks the protocol. It only ever meets a server of this script's.
. "$(dirname "$0")/lib.sh"

bad_peer() {
	timeout -s KILL $((15 * TIMEOUT)) "$HERE/bad_peer" "$1" "$ADDR" "$PORT" "${2:-}" >"$TMP/peer" 2>&1 ||
		fail "bad_peer $*: $(<"$TMP/peer")"
}

# ends_server MODE ARGUMENT ERRNO [REASON]
ends_server() {
	serve timeout=$TIMEOUT
	bad_peer "$1" "$2"
	finish server
	expect "${@:3}"
	holds "${#OUT[@]} == 1"
}
while IFS=';' read -r mode argument errno reason; do
	t "$mode $argument" ends_server "$mode" "$argument" "$errno" "$reason"
done <<'END'
params;size=65M;EPROTO;size takes a number
params;addr=192.0.2.9;EPROTO;not for a client to set
params;stop;EPROTO;not for a client to set
params;mcast;EPROTO;needs no connection
params;%s%n";EPROTO;unknown option '%s%n\\x22'
silent;0;ETIMEDOUT;the client's parameters
silent;1;ETIMEDOUT;word from the peer
silent;2;ETIMEDOUT;next connection
silent;3;ETIMEDOUT;next ping
message;truncated;EPROTO;control message
message;oversized;EIO|ECONNRESET;
message;random;EPROTO;control message
message;length;EPROTO;gives its length as 60000
message;number;EPROTO;is number 77
message;credit;EPROTO;control message
message;type;EPROTO;unknown type 200
message;note;EPROTO;96 numbers where 2 were due
message;params;EPROTO;not due
message;rounds;EPROTO;counts 5 rounds
message;text;EIO;x\\x22\\x0aresult id=1 status=ok\\x1b\[2J%s%n
advert;short;EPROTO;7 bytes
advert;0;EPROTO;advertised 0 bytes
advert;0xffffffff;EPROTO;advertised 4294967295 bytes
advert;0x4000000;EOPNOTSUPP;one MR
advert;key;EIO|ECONNRESET;
snoop;past;EIO|ECONNRESET;
snoop;write;EIO|ECONNRESET;
END
# On iWARP a SEND that finds no receive just breaks the connection.
if [ -z "$IWARP" ]; then
	t "a message before bw is ready" ends_server early bw,srq,qps=8,size=2M EPROTO "before it was asked"
	t "a message before lat is ready" ends_server early wlat,validate,srq,qps=8,size=2M EBADMSG
fi
t "a classic client gets back its own bytes and no others" ends_server snoop_classic '' OK

keeps_listening() {
	serve
	bad_peer hello "$1"
	grep -q "$2" "$TMP/peer" || fail "it was told: $(<"$TMP/peer")"
	client count=1
	expect OK
}
t "a hello of another version is refused" keeps_listening future "version 2"
t "a hello that is cut short is refused" keeps_listening short "version 2"
t "a false token is refused" keeps_listening token "belongs to no run"

flood() {
	with_param max_memory_mb 2
	serve persistent,timeout=30
	bad_peer flood 40
	grep -q max_memory_mb "$TMP/peer" || fail "nobody was refused"
	until_true "the flood to drain" only_listening
	client count=1
	expect OK
}
t "a flood of connections stops at max_memory_mb" flood

fuzz() {
	local seed

	serve persistent,timeout=1
	for seed in {0..19}; do
		tool "$seed" "$HERE/bad_peer" fuzz "$ADDR" "$PORT" "$seed"
		[ -z "$SLOW" ] || wait $!
	done
	for seed in {0..19}; do
		wait "${PIDS[$seed]}"
	done 2>/dev/null
	until_true "the server to end those runs" only_listening
	client count=1,timeout=10
	expect OK
}
t "wild numbers in every test" fuzz

ends_client() {
	tool server "$HERE/bad_peer" serve "$ADDR" "$PORT" "$1"
	client "wait=20,timeout=$TIMEOUT,count=1"
	expect "${@:2}"
	holds "${#OUT[@]} == 1"
}
t "a server of another version" ends_client future EPROTO "version 99"
t "a server that stays silent" ends_client silent ETIMEDOUT
t "a server that never accepts" ends_client never ETIMEDOUT
t "a server that sends noise" ends_client random EPROTO
t "a server that passes a test that never ran" ends_client pass EPROTO "finished before"
t "a refusal with hostile text" ends_client reject EPROTO 'x\\x22\\x0aresult'

run_tests
