# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: kernel reports, and logs that end during a run."""
from support import (KASAN, OOPS, WARNING, CommandTestCase, make_bw, make_check, make_failure, make_log,
                     make_start)

BENCHMARK = make_log(make_start(1), make_bw(1e9))
CHECK = make_log(make_start(2), *make_check({"send.a": "ok", "send.b": "ok"}))


class Logs(CommandTestCase):
    def test_a_new_report_is_a_regression(self):
        for report in (KASAN, WARNING, "UBSAN: shift-out-of-bounds in a.c:1:2", "kernel BUG at mm/slub.c:3!",
                       "WARNING: possible circular locking dependency detected", "BUG: something new",
                       "WARNING: net/a.c:7 at f+0x1/0x2, CPU#0: sh/1", "Oops: 0002 [#1] SMP",
                       "INFO: task sh:7 blocked for more than 120 seconds."):
            with self.subTest(report):
                self.assert_compare(BENCHMARK, [*BENCHMARK, f"[   13.0] {report}"], 1, "kernel report: ")

    def test_the_same_report_in_another_build_is_known(self):
        moved = WARNING.replace("0 PID: 71", "1 PID: 9").replace(":12", ":345").replace("0x1c", "0xfe")
        self.assert_compare([WARNING, *BENCHMARK], [moved, *BENCHMARK], 0, "known +kernel report")
        self.assert_compare([WARNING, *BENCHMARK], [WARNING.replace("qp_error", "poll"), *BENCHMARK], 1)

    def test_other_text_is_no_report(self):
        lines = ["[ 1.0] Spectre V2 : WARNING: Unprivileged eBPF is enabled", "app[7]: DEBUG: x",
                 "Jan 4 10:00:00 host app[7]: BUG: x", "[ 2.0] traps: a[1] general protection fault ip:4",
                 f"krping: failed: the kernel logged '{WARNING}'", *make_log(f"run 1: ping data: {KASAN}")]
        self.assert_compare(BENCHMARK, BENCHMARK + lines, 0)

    def test_a_quoted_report_counts_once(self):
        reason = f"the kernel logged '{WARNING[:80]}'"
        failure = make_failure(cause="kernel_report", reason=reason)
        new = [WARNING, *make_log(f"run 1 failed: {reason}", failure)]
        self.assertEqual(self.assert_compare(BENCHMARK, new, 1, "1 regressed").count("WARNING"), 1)
        self.assert_compare([failure], new, 0)

    def test_an_oops_names_the_running_check(self):
        new = CHECK[:4] + OOPS
        for lines in (new, new[::-1]):
            self.assert_compare(CHECK, lines, 1, "REGRESSION  check send.b .*NULL pointer.*\n.* 1 regressed")

    def test_an_oops_during_a_benchmark(self):
        self.assert_compare(BENCHMARK, BENCHMARK + make_log(make_start(2)) + OOPS, 1, "run 2 started")

    def test_a_log_that_ends_during_a_check(self):
        self.assert_compare(BENCHMARK + CHECK, BENCHMARK + CHECK[:4], 125, "check send.b started")

    def test_a_log_that_ends_during_a_benchmark(self):
        for run_id in (1, 2):
            self.assert_compare(BENCHMARK, BENCHMARK + make_log(make_start(run_id)), 125, "has no result")

    def test_a_copy_of_proc_with_a_running_endpoint(self):
        self.assert_compare([make_bw(1e9)], ["2-r\\x200 1 1 1 1 0 0 0 0", make_bw(1e9)], 125, "run 2 started")
