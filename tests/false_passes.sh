#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A check must not pass when the driver's response proves nothing about its rule.
. "$(dirname "$0")/lib.sh"
load_seeded_driver

# assert_check_skips CHECK REASON
assert_check_skips() {
	loop "check=$1"
	expect EOPNOTSUPP "no check applies"
	[[ ${OUT[*]} == *"ok 1 $1 # SKIP "*"$2"* ]] || fail "expected $1 to skip with '$2': ${OUT[*]}"
}

# test_enomem_skips FAULT CHECK
test_enomem_skips() {
	seed "$1"
	assert_check_skips "$2" "the driver found no memory"
}

# rxe does not enforce this limit, so the repeated request succeeds.
test_transient_enomem() {
	seed mr_enomem_once
	loop check=registration.max_pages_enforced
	expect EIO "the first is registration.max_pages_enforced"
	[ -z "$(<"$FAULT")" ] || fail "the fault mr_enomem_once was not triggered"
}

# The RDMA core queries the attributes once, when the device is registered.
recreate_device() {
	rdma link delete "$DEVICE"
	add_device
}

# test_zero_limit_skips CHECK REASON
test_zero_limit_skips() {
	UNDO+=(recreate_device)
	seed zero_limits
	recreate_device
	assert_check_skips "$@"
}

if [ "$DRIVER" = siw ]; then
	t "-ENOMEM is a refusal if memory suffices for twice the limit" \
		passes check=registration.max_pages_enforced passed=1
else
	for check in device.max_{cqe,qp_wr,sge,srq}_enforced device.qp_bad_transition; do
		t "-ENOMEM skips $check" test_enomem_skips invalid_request_enomem "$check"
	done
	for check in protection.{atomic_misaligned,lkey_past_end,read_sink_read_only}; do
		t "-ENOMEM skips $check" test_enomem_skips post_enomem "$check"
	done
	for check in registration.max_pages_{reached,enforced}; do
		t "-ENOMEM skips $check" test_enomem_skips large_mr_enomem "$check"
	done
	t "-ENOMEM is no refusal if memory suffices only for the limit" \
		test_enomem_skips memory_for_one_mr registration.max_pages_enforced
	t "a transient -ENOMEM does not hide a missing limit" test_transient_enomem
	t "max_pd=0 skips device.pds" test_zero_limit_skips device.pds max_pd=0
	t "max_srq_sge=0 skips device.max_srq_reached" \
		test_zero_limit_skips device.max_srq_reached "the limit is 0"
	t "page_size_cap=0 skips registration.page_sizes" \
		test_zero_limit_skips registration.page_sizes "has no page size"
fi

run_tests
