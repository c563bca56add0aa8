# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: runs and checks that do not pass."""
from support import CommandTestCase, make_bw, make_check, make_failure, make_log

PASS, FAILURE = make_bw(1e9), make_failure()
STOPPED, REFUSED = make_failure("stopped", 4), make_failure("refused", 22)


def make_outcomes(failed_indexes):
    return {f"send.c{index}": "fail" if index in failed_indexes else "ok" for index in range(20)}


class Runs(CommandTestCase):
    def test_a_run_that_now_fails(self):
        failure = make_failure(size=None, reason="x\\x1b[2J")
        self.assert_compare([PASS], [failure], 1, r"REGRESSION  bw write: x\\x1b\[2J")
        self.assert_compare([failure], [failure], 0, "known")

    def test_old_has_a_pass_beside_another_status(self):
        for other in (STOPPED, REFUSED, FAILURE):
            with self.subTest(other):
                self.assert_compare([PASS, other], [FAILURE], 1)
                self.assert_compare([PASS, other], [PASS, other], 0)

    def test_a_run_fails_more_often(self):
        self.assert_compare([PASS, PASS, FAILURE], [PASS, FAILURE, FAILURE], 1, "1 of 3 -> 2 of 3")

    def test_another_variant_fails(self):
        self.assert_compare([PASS, FAILURE], [make_bw(1e9, qps=4), FAILURE], 1)

    def test_a_known_failure_becomes_data_corruption(self):
        self.assert_compare([make_failure(errno=110)], [make_failure(errno=74)], 1)

    def test_new_is_stopped_or_refused(self):
        for result in (STOPPED, REFUSED):
            self.assert_compare([PASS, make_bw(1, size=1)], [result, make_bw(1, size=1)], 125, "missing")

    def test_new_is_unsupported(self):
        self.assert_compare([PASS], [make_failure("unsupported", 95)], 1)

    def test_neither_file_measured_anything(self):
        failure = make_failure(errno=19)
        self.assert_compare([failure], [failure], 125)

    def test_new_lacks_a_run_that_failed_in_old(self):
        self.assert_compare([PASS, make_failure(size=64)], [PASS], 125, "bw write 64: it failed in OLD")


class Checks(CommandTestCase):
    def test_a_check_that_fails_skips_or_is_missing(self):
        old = make_check({"send.a": "ok", "send.b": "ok"})
        for outcome, pattern in (({"send.b": "fail"}, "send.b does not pass: at the client: reason of"),
                                 ({"send.b": "skip"}, "send.b is skipped"), ({}, "it is missing")):
            self.assert_compare(old, make_check({"send.a": "ok", **outcome}), 1, pattern)

    def test_a_check_that_failed_before_is_known(self):
        broken = make_check({"send.b": "fail"})
        self.assert_compare(broken, broken, 0, "known       send.b")
        self.assert_compare(broken, make_check({"send.b": "ok"}), 0, "fixed       send.b")

    def test_group_names_with_digits_and_underscores(self):
        for name in ("mem_window.bind", "ipv6.send"):
            old, new = (make_check({"send.a": "ok", name: outcome}) for outcome in ("ok", "fail"))
            self.assert_compare(old, new, 1, f"REGRESSION  {name}")

    def test_a_failing_check_without_a_baseline(self):
        self.assert_compare(make_check({"send.a": "ok"}), make_check({"send.a": "ok", "send.b": "fail"}), 125,
                            "send.b did not run before")

    def test_a_check_fails_more_often(self):
        passed, failed = make_check({"send.a": "ok"}), make_check({"send.a": "fail"})
        self.assert_compare(passed + failed, failed + failed, 1, "1 of 2 -> 2 of 2")

    def test_all_reasons_are_kept(self):
        lines = make_check({"send.a": "fail"})
        lines.insert(3, "#   at the server: second")
        self.assert_compare(make_check({"send.a": "ok"}), lines, 1, "reason of send.a; at the server: second")

    def test_a_known_failure_now_causes_a_kernel_report(self):
        old = make_check({"send.a": "fail"})
        new = [*old[:3], "#   at the client: the kernel logged 'BUG: KASAN: x'", *old[3:]]
        self.assert_compare(old, new, 1, "now causes a kernel report")

    def test_copies_of_proc(self):
        one, twelve, other = (make_check(make_outcomes(indexes))[-1:] for indexes in ([0], range(12), [5]))
        self.assert_compare(one, twelve, 1, "1 failed -> 8 passed, 12 failed")
        self.assert_compare(one, other, 1, "first failure is now send.c5")
        self.assert_compare(twelve, one, 0)

    def test_a_copy_of_proc_against_the_same_log(self):
        lines = make_check(make_outcomes([3, 4]))
        self.assert_compare(make_log(*lines), lines[-1:], 0)
        self.assert_compare(lines[-1:], make_log(*lines), 0)

    def test_a_stopped_run_is_inconclusive(self):
        old = make_check(make_outcomes([]))
        stopped = make_failure("stopped", 4, test="check", op=None, size=None, checks=20, passed=1, faulty=0)
        self.assert_compare(old, [*old[:2], stopped], 125, "NEW did not run send.c1, .* and 14 more")
