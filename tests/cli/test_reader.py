# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The forms of input that compare and plot read, and those that they refuse."""
import json
import random

from support import (KASAN, TEST_DIRECTORY, CommandTestCase, load_fixture, make_bw, make_check, make_log,
                     make_start)

OLD = [make_bw(1e9), *make_check({"send.a": "ok", "send.b": "ok"})]
NEW = [make_start(1), make_bw(1e8), make_start(2), *make_check({"send.a": "fail", "send.b": "ok"})]
PREFIXES = (
    "", "[   12.345678] ", "<6>[   12.345678][   T71] ", "kern  :info  : [Fri Jan  8 10:00:00 2027] ",
    "Jan 08 10:00:00 host kernel: ", "6,812,12345678,-;", "2027-01-08T10:00:00.1234567Z [   12.3] ",
    "\x1b[32m[   12.345678] \x1b[0m\x1b[33m", "krping: [   12.3] ", "{job 1} ",
)


class Reader(CommandTestCase):
    def test_a_pasted_log(self):
        lines = ["[    0.0] Linux version 6.12.1 (a@b)", "[    1.5] eth0: up", *make_log(*OLD)]
        log = b"\xef\xbb\xbf" + " \r\n".join(lines).encode() + b"\r\n\xff\xfe\r\n"
        self.assert_compare(log, OLD, 0, "kernel: 6.12.1 ->(.|\n)*3 compared")

    def test_any_prefix_reads_like_none(self):
        expected = self.assert_compare(OLD, [*NEW, KASAN], 1, "3 regressed")
        for prefix in PREFIXES:
            for tag in ("krping: ", "krping: \x1b[0m", ""):
                with self.subTest(prefix=prefix, tag=tag):
                    lines = [prefix + tag + line for line in NEW] + [prefix + KASAN]
                    self.assertEqual(self.assert_compare(OLD, lines, 1), expected)

    def test_lines_of_other_subsystems(self):
        others = ["{1}[Hardware Error]: x", "not ok 1 kunit.case", "scsi: result id=3 status=busy",
                  '{"level": "info"}']
        lines = [line for ours in make_log(*NEW) for line in (ours, *others)]
        self.assertEqual(self.assert_compare(OLD, lines, 1), self.assert_compare(OLD, NEW, 1))

    def test_newest_first(self):
        self.assertEqual(self.assert_compare(OLD, make_log(*NEW)[::-1], 1), self.assert_compare(OLD, NEW, 1))

    def test_any_order_gives_the_same_verdicts(self):
        for seed in range(3):
            lines = make_log(*NEW)
            random.Random(seed).shuffle(lines)
            self.assert_compare(OLD, lines, 1, "3 compared, 2 regressed\n")

    def test_forms_of_json(self):
        results = load_fixture("format-1.jsonl")
        expected = self.assert_compare(results, results, 0)
        for lines in ([json.dumps(results)], [json.dumps(results, indent=2)],
                      [json.dumps(result, indent=1, sort_keys=True) for result in results],
                      [json.dumps(results[:2]) + json.dumps(results[2:])],
                      [f"10:00:00 {json.dumps(result)}" for result in results]):
            with self.subTest(lines[0][:20]):
                self.assertEqual(self.assert_compare(results, lines, 0), expected)

    def assert_refused(self, lines, pattern):
        with self.subTest(pattern):
            output = self.assert_compare(lines, [make_bw(1)], 125, pattern)
            self.assertEqual(output.count("\n"), 1, output)

    def test_bad_files_name_the_line_and_the_cause(self):
        saved = '{"format": 1, "status": "ok", "size": 1, %s}'
        self.assert_refused([make_bw(1), make_bw(1)[:60]], "line 2: ")
        self.assert_refused(["", '{"format": 1,', saved % '"a": 1'], "line 2: bad JSON")
        self.assert_refused([make_bw(1).replace("=500", "=5x0")], "line 1: count cannot be '5x0'")
        self.assert_refused([saved % '"ops_per_s": "9"'], "ops_per_s cannot be")
        self.assert_refused([saved % '"histogram": [[1]]'], "histogram cannot be")
        self.assert_refused(['{"format": 2, "status": "ok"}'], "later release")
        self.assert_refused(['{"status": "ok"}'], "not one of krping's")
        self.assert_refused(make_bw(1).encode("utf-16"), "UTF-8")
        self.assert_refused(b"", "no results")

    def test_bad_values_give_one_clean_line(self):
        saved = '{"format": 1, "status": "ok", "ops_per_s": %s}'
        self.assert_refused([saved % 1, saved % ("9" * 400)], "line 2: ops_per_s cannot be 999")
        self.assert_refused([saved % 1, saved % -1], "line 2: ops_per_s cannot be -1")
        self.assert_refused([saved % '1, "\\u001b[2J\\n_ns": []'], r"\\x1b\[2J\\x0a_ns cannot be")
        self.assert_refused([saved % ("[" * 100000)], "nested too deeply")
        self.assert_refused([f"[{saved % 1}, 7]"], "not one of krping's")

    def test_bad_arguments_give_one_clean_line(self):
        self.assertEqual(self.run_krping("compare", "\x1b[2J", "none"),
                         (125, "krping: \\x1b[2J: No such file or directory\n"))
        for arguments in (["--bogus"], ["--threshold", "9" * 400, "a", "b"]):
            status, output = self.run_krping("compare", *arguments)
            self.assertEqual((status, output.count("\n")), (125, 1))

    def test_files_of_the_first_release_open_whole(self):
        from krping_cli.reader import read_results

        for name in ("format-1.jsonl", "suite-format-1.jsonl"):
            self.assertEqual(read_results(TEST_DIRECTORY / name), load_fixture(name))
