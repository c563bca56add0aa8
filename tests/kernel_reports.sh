#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A kernel report during a run fails it. These tests taint the kernel.
. "$(dirname "$0")/lib.sh"
load_seeded_driver
[ -n "${KRPING_DISRUPT:-}" ] || skip_all "set KRPING_DISRUPT=1 to let it cause kernel warnings"
[ "$DRIVER" = rdma_rxe ] || skip_all "needs the seeded rxe"

read -r PANIC_ON_WARN </proc/sys/kernel/panic_on_warn
# The warning bit, which the check for leftovers must accept.
TAINTED=$((TAINTED | 1 << 9))

# The reports are expected until the test ends, and are then removed from the log.
allow_reports() {
	UNDO+=("echo $PANIC_ON_WARN >/proc/sys/kernel/panic_on_warn" "dmesg -C")
	echo 0 >/proc/sys/kernel/panic_on_warn
}

assert_report_quoted() {
	expect EIO "the kernel logged '$1"
	has status=fail cause=kernel_report
	[[ ${OUT[*]} != *status=ok* ]] || fail "a result says ok"
}

# test_warning FAULT OPTIONS FUNCTION
test_warning() {
	allow_reports
	seed "$1"
	loop "$2"
	assert_report_quoted "WARNING: *$3"
	passes count=1
}
t "a WARN in a post fails the run" test_warning warn_on_post rlat,count=5 rxe_post_send

test_ends_early() {
	local before=$SECONDS

	test_warning warn_on_post duration=15 rxe_post_send
	holds "SECONDS - before < 15"
}
t "a later WARN fails too, and ends the run at once" test_ends_early
t "a WARN in the teardown of a size" test_warning warn_on_destroy_qp bw,size=1..4,count=2 rxe_destroy_qp
t "a WARN in the last teardown" test_warning warn_on_dealloc_pd slat,count=2 rxe_dealloc_pd
t "a WARN in the teardown of mcast" test_warning warn_on_destroy_qp mcast,group=239.1.1.10 rxe_destroy_qp

test_both_endpoints() {
	allow_reports
	serve
	seed warn_on_destroy_qp
	client slat,count=2
	assert_report_quoted WARNING:
	finish server
	assert_report_quoted WARNING:
}
t "it fails the client and the server" test_both_endpoints

test_teardown_after_stop() {
	allow_reports
	start run "loopback,addr=$ADDR,slat,count=0"
	until_true traffic is_busy
	seed warn_on_destroy_qp
	run stop
	finish run
	assert_report_quoted WARNING:
}
t "a WARN in the teardown of a stopped run" test_teardown_after_stop

# test_check FAULT GLOB CHECK: only CHECK fails.
test_check() {
	allow_reports
	seed "$1"
	loop "check=$2"
	assert_report_quoted "WARNING: *the first is $3"
	has faulty=1
	holds "R[passed] > 0"
	[[ ${OUT[*]} == *"the kernel logged 'WARNING: "*"not ok "+([0-9])" $3 "* ]] ||
		fail "$3 does not quote the report"
}
shopt -s extglob
t "a WARN fails the running check alone" test_check warn_on_post 'rdma.write_*' rdma.write_completion
t "and so does one in its teardown" test_check warn_on_destroy_qp 'device.qp_*' device.qp_capabilities

# test_log_line LINE QUOTATION: the log is cleared at once, as some harnesses do.
test_log_line() {
	allow_reports
	start run "loopback,addr=$ADDR,count=0,interval=50,duration=$((10 * TIMEOUT))"
	until_true traffic is_busy
	printf '<7>%s\n' "$1" >/dev/kmsg
	dmesg -C
	finish run
	assert_report_quoted "${2:-${1//[][]/?}}'"
}
for line in 'BUG: KASAN: slab-use-after-free in rxe_requester+0x1c/0x90' \
	'UBSAN: shift-out-of-bounds in rxe_qp.c:12:3' \
	'WARNING: possible circular locking dependency detected' \
	'[ BUG: Invalid wait context ]' \
	'BUG: sleeping function called from invalid context at mm/slab.h:1'; do
	t "fails on ${line:0:32}" test_log_line "$line"
done
t "a kernel address is not quoted" test_log_line \
	'BUG: unable to handle page fault for address: ffff888012345678' 'BUG: * address: +([?])'

test_other_text() {
	allow_reports
	printf '<7>WARNING: before the run\n' >/dev/kmsg
	start run "loopback,addr=$ADDR,count=10,interval=50"
	until_true traffic is_busy
	printf '<7>program: WARNING: not a report\n' >/dev/kmsg
	finish run
	expect OK
}
t "an earlier report, or other text, fails nothing" test_other_text

test_persistent_server() {
	allow_reports
	serve persistent
	seed warn_on_post
	client rlat,count=2
	expect EIO
	until_true "the client to leave" only_listening
	client rlat,count=2
	expect OK
	run stop
	finish server
	has cause=kernel_report clients=2 failed_clients=1
}
t "a persistent server serves on, and fails in the end" test_persistent_server

test_command() {
	[ -n "${KRPING_TOP:-}" ] || skip "set KRPING_TOP to the source directory"
	allow_reports
	seed warn_on_post
	"$KRPING_TOP/scripts/krping" "loopback,addr=$ADDR,rlat,count=2" >"$TMP/output" 2>&1
	holds "$? == 1"
	grep -q "WARNING: .*rxe_post_send" "$TMP/output" || fail "$(<"$TMP/output")"
}
t "the krping command exits 1 and quotes the report" test_command

dmesg -C
LOG_START=1
run_tests
