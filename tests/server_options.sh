#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A server's own options, and the verdict of a persistent server.
. "$(dirname "$0")/lib.sh"

# test_server_result SERVER-OPTIONS CLIENT-OPTIONS KEY=VALUE...
test_server_result() {
	serve "$1"
	client "$2"
	expect OK
	finish server
	expect OK
	has "${@:3}"
}
t "options that the client overrode are listed" test_server_result \
	bw,op=read,validate,count=1000 bw,count=5 op=write count=5 ignored=count,op,validate
t "those that the client shares are not" test_server_result \
	bw,op=read,validate,count=5,size=64K bw,op=read,validate,count=5 validate=1 ignored=
t "those of no use to the client's test are" test_server_result \
	qps=2,verbose,histogram conn ignored=qps,histogram,verbose
t "so is a value of 0 where the client leaves the choice to the device" test_server_result \
	inline=0 slat,count=2 ignored=inline
t "a server default applies until the client names it" test_server_result \
	cq=event,timeout=30 slat,count=2,timeout=20 cq=event ignored=timeout
t "a server's selection of checks is listed" test_server_result \
	'check=rdma.*' check=device.gid checks=1 ignored=check
t "a server shows the sender's batch" test_server_result simple bw,count=64,batch=8 batch=8

test_classic_client() {
	needs rping
	serve size=128,duration=5,qps=2,verbose
	tool rping rping -c -a "$ADDR" -p "$PORT" -C 2 -S 64
	finish server
	expect OK
	has size=64 ignored=duration,size,qps duration=
}
t "options that a classic client cannot follow are listed" test_classic_client

# test_no_ping SERVER-OPTIONS ERRNO
test_no_ping() {
	serve "$1"
	"$HERE/bad_peer" leave "$ADDR" "$PORT" || fail "bad_peer could not connect"
	finish server
	expect "$2"
}
t "a classic client that leaves before its first ping fails" test_no_ping '' ECONNRESET
t "unless the server was told fr" test_no_ping fr OK

# test_failed_clients PASSING-COUNT
test_failed_clients() {
	local i

	serve persistent
	"$HERE/bad_peer" params "$ADDR" "$PORT" size=65M >/dev/null
	"$HERE/bad_peer" hello "$ADDR" "$PORT" future >/dev/null
	for ((i = 0; i < $1; i++)); do
		client count=1
		expect OK
	done
	until_true "the clients to leave" only_listening
	run stop
	finish server
	expect EIO "2 of $((2 + $1)) clients failed"
	has cause=client_failed clients=$((2 + $1)) failed_clients=2
}
t "a persistent server whose clients all failed fails" test_failed_clients 0
t "and so does one with some that passed" test_failed_clients 2

test_stopped_clients() {
	serve persistent
	client rlat,size=64M
	expect EOPNOTSUPP
	start client "client,addr=$ADDR,port=$PORT,interval=10"
	until_true traffic is_busy
	run stop
	finish server
	expect EINTR
	has cause=stopped clients=2 failed_clients=
}
t "a client that is unsupported, or stopped with it, is no failure" test_stopped_clients

test_command_status() {
	[ -n "${KRPING_TOP:-}" ] || skip "set KRPING_TOP to the source directory"
	tool server "$KRPING_TOP/scripts/krping" "server,addr=$ADDR,port=$PORT,persistent"
	until_true "the server to listen" is_listening
	"$HERE/bad_peer" params "$ADDR" "$PORT" size=65M >/dev/null
	until_true "the client to leave" only_listening
	kill -INT "${PIDS[server]}"
	wait "${PIDS[server]}"
	holds "$? == 1" "from: $(<"$TMP/server.out")"
	grep -q '1 of 1 clients failed' "$TMP/server.out" || fail "$(<"$TMP/server.out")"
}
t "the krping command then exits 1" test_command_status

run_tests
