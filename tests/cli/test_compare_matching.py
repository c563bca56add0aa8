# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: which runs of OLD and NEW are the same benchmark."""
import copy

from support import CommandTestCase, load_fixture, make_bw

SUITE = load_fixture("suite-format-1.jsonl")


def convert_to_current_release(results):
    converted = copy.deepcopy(results)
    for number, result in enumerate(converted, 1):
        result.update(suite_run=number, suite_runs=len(converted))
        if "size" in result:
            result["requested"] = "defaults"
        if result["test"] == "bw":
            result.update(signal_interval=16, batch=result["batch"] + 1)
        if result["status"] == "fail":
            result["cause"] = "check_failed"
    return converted


class Matching(CommandTestCase):
    def test_other_options_are_named_and_not_compared(self):
        output = self.assert_compare([make_bw(1e9)], [make_bw(1e8, qps=4)], 125, "NEW has bw write 4K qps=4")
        self.assertNotIn("REGRESSION", output)

    def test_with_a_duration_the_count_may_differ(self):
        self.assert_compare([make_bw(1e9, duration=1)], [make_bw(1e9, duration=1, count=7)], 0, "1 compared")

    def test_an_unknown_key_has_no_effect(self):
        self.assert_compare([make_bw(1e9)], [make_bw(1e8, commit="abc")], 1)
        self.assert_compare(SUITE, [{**result, "commit": None, "tags": [1.5]} for result in SUITE], 0)

    def test_a_value_that_the_device_chose_has_no_effect(self):
        for key in ("rd_atomic", "inline", "txdepth", "batch", "mtu"):
            for requested in ((None, None), (None, "defaults"), ("defaults", "defaults")):
                with self.subTest(key=key, requested=requested):
                    self.assert_compare([make_bw(1e9, requested=requested[0], **{key: 128})],
                                        [make_bw(1e8, requested=requested[1], **{key: 16})], 1,
                                        f"{key} 128 -> 16")

    def test_requested_values_must_be_equal(self):
        self.assert_compare([make_bw(1e9, txdepth=16, requested="txdepth:16")],
                            [make_bw(1e9, txdepth=16, requested="txdepth:32")], 125, "missing")

    def test_exact_matches_come_first(self):
        old = [make_bw(1e8, txdepth=1), make_bw(1e9, txdepth=128)]
        new = [make_bw(1e9, txdepth=64, requested="defaults"), make_bw(1e8, txdepth=1, requested="txdepth:1")]
        self.assert_compare(old, new, 0, "2 compared")

    def test_an_ambiguous_remainder_is_no_pass(self):
        old, new = ([make_bw(1e9, size=64), *(make_bw(1e9, txdepth=depth) for depth in depths)]
                    for depths in ((1, 2), (3, 4)))
        self.assert_compare(old, new, 125, "no unambiguous match")

    def test_two_devices_in_one_file_are_two_benchmarks(self):
        self.assert_compare([make_bw(1e9, dev="a"), make_bw(1e8, dev="b")], [make_bw(1e9, dev="a")], 125,
                            "OLD has bw write 4K dev=b")

    def test_a_missing_benchmark_is_named(self):
        self.assert_compare([make_bw(1e9), make_bw(1e9, size=64)], [make_bw(1e9)], 125,
                            "missing +OLD has bw write 64")

    def test_a_suite_of_the_first_release_matches_a_current_one(self):
        current = convert_to_current_release(SUITE)
        for old, new in ((SUITE, SUITE), (SUITE, current), (current, SUITE)):
            self.assert_compare(old, new, 0, "245 compared, 0 regressed\n")

    def test_joined_suites_of_two_releases(self):
        current = [{**result, "requested": "defaults"} for result in SUITE]
        self.assert_compare(SUITE + current, current, 0, " 6/3 ")

    def test_single_runs_of_the_first_release_show_no_regression(self):
        old = load_fixture("format-1.jsonl")
        self.assert_compare(old, convert_to_current_release(old), 0, r"lat read 64 .* \+0\.0%")
        self.assert_compare(old, convert_to_current_release(SUITE), 125, "2 compared, 0 regressed")

    def test_a_suite_that_ends_early(self):
        current = convert_to_current_release(SUITE)
        self.assert_compare(current, current[:-1], 125, "ends before its last run")
