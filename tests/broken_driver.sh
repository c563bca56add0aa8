#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The tests on a driver that is broken on purpose.
. "$(dirname "$0")/lib.sh"
load_seeded_driver

corrupt() {
	seed "$1"
	serve "$([[ $2 != ud* ]] || echo ud)"
	client "$2,size=3000,count=5"
	expect EBADMSG "wrong data in round * at offset 1500: expected 0x*, found 0x"
	finish server
	expect EBADMSG
}
for test in ping wlat wlat,validate bw bw,validate bw,duplex fr,txdepth=4; do
	t "a corrupted WRITE fails both ends: $test" corrupt corrupt_write $test
done

dead_interrupts() {
	seed dead_interrupts
	loop count=3,timeout=1
	expect EIO "no completion event"
	has cause=no_interrupt
	passes count=3,cq=poll
	passes count=3,simple
}
t "ping finds dead interrupts, unless it polls" dead_interrupts

no_mr() {
	seed no_mr
	passes slat,count=20
	passes bw,op=send,count=20
	passes conn,connections=2
	for group in device connection send; do
		passes check=$group
	done
	loop count=1
	expect ENOMEM ib_alloc_mr
	has cause=driver_out_of_memory
}

# A driver that says that all went well, and moves nothing.
dropped() {
	seed "$1"
	loop "$2,size=64,count=20,timeout=1"
	expect 'EBADMSG|ETIMEDOUT'
}

bad_completion() {
	seed reads_denied
	loop rlat
	expect EIO "READ of 64 bytes ended in 'remote access error'*vendor_err 0x0*QP * to QP "
	dmesg | tail | grep -q 'that READ had key 0x.*iova 0x100000000' || fail "the log lacks the key"
}

bad_wr_id() {
	seed short_wr_id
	loop count=1,timeout=1
	expect EIO "wr_id that was never posted"
	loop check,timeout=1
	expect EIO
	[[ ${OUT[*]} == *'ok 1 device.attributes'*'not ok '*' connection.establish'* ]] ||
		fail "the device checks did not run"
}

# Stock siw has the same gap, only shorter.
slow_accept() {
	local test

	seed slow_accept
	serve persistent,timeout=5
	for test in {ping,slat,bw,fr,conn},count=2 check=send.inline; do
		client "$test,timeout=20"
		expect OK
	done
}

if [ "$DRIVER" = siw ]; then
	t "messages that arrive during the accept stall nothing" slow_accept
	t "SENDs need no MR" no_mr
else
	for test in slat slat,validate bw,op=send bw,op=send,validate conn ud ud,bw; do
		t "a corrupted SEND fails both ends: $test" corrupt corrupt_send $test
	done
	for test in ping rlat bw,op=read bw,op=read,validate; do
		t "a corrupted READ fails both ends: $test" corrupt corrupt_read $test
	done
	for test in ping wlat bw bw,op=write_imm fr,txdepth=4,validate; do
		t "WRITEs that stop arriving fail: $test" dropped stale_writes $test
	done
	t "a completion that fails is explained" bad_completion
	t "a wr_id that is cut short is named, and not followed" bad_wr_id
fi

run_tests
