# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: the verdict on the metrics of one benchmark."""
import random

from support import CommandTestCase, make_bw, make_failure, make_lat


def make_ud(lost=0, duplicates=0, **pairs):
    return make_bw(1e9, transport="ud", count=1000, lost=lost, duplicates=duplicates, reordered=0, **pairs)


class Metrics(CommandTestCase):
    def test_a_fifth_slower_is_a_regression(self):
        self.assert_compare([make_bw(1e9)], [make_bw(0.8e9)], 1, "-20.0%  unknown  REGRESSION")

    def test_faster_is_better(self):
        self.assert_compare([make_bw(1e9)], [make_bw(1.5e9)], 0, "better")

    def test_longer_latency_is_worse(self):
        self.assert_compare([make_lat(1000, 2000)], [make_lat(1200, 2000)], 1, "REGRESSION")

    def test_one_stall_hides_no_change(self):
        spread = (0.2, 0.98, 0.99, 1, 1, 1.01, 1.02)
        self.assert_compare([make_bw(1e9 * x) for x in spread], [make_bw(0.8e9 * x) for x in spread], 1)

    def test_many_noisy_benchmarks_pass(self):
        noise = random.Random(1)
        old, new = ([make_bw(noise.gauss(1e9, 4e7), size=size) for size in range(1, 41) for _ in range(5)]
                    for _ in range(2))
        self.assert_compare(old, new, 0, "40 compared")

    def test_noise_does_not_turn_a_change_into_a_pass(self):
        self.assert_compare([make_bw(100e6)] * 5, [make_bw(x * 1e6) for x in (20, 20, 20, 100, 100)], 125,
                            "-80.0% .* inconclusive: within the noise")

    def test_a_slow_minority_is_inconclusive(self):
        self.assert_compare([make_bw(100e6)] * 5, [make_bw(x * 1e6) for x in (20, 20, 100, 100, 100)], 125,
                            "2 runs are past the limit")

    def test_three_close_repeats_do_not_prove_a_small_change(self):
        spread = (0.97, 1, 1.03)
        self.assert_compare([make_bw(1e9 * x) for x in spread], [make_bw(0.87e9 * x) for x in spread], 125)

    def test_an_outlier_among_three_repeats_hides_no_large_change(self):
        spread = (0.3, 1, 1.1)
        self.assert_compare([make_bw(1e9 * x) for x in spread], [make_bw(1e8 * x) for x in spread], 1)

    def test_the_limit_has_the_unit_and_sign_of_the_change(self):
        self.assert_compare([make_bw(1000)], [make_bw(905)], 1, r"-9\.1% +-9\.5% +unknown +REGRESSION")

    def test_p99_twenty_times_worse(self):
        for run_count in (1, 5):
            self.assert_compare([make_lat(1000, 2000)] * run_count, [make_lat(1000, 40000)] * run_count, 1,
                                "p99 .* x20 .* REGRESSION")

    def test_noisy_p99_is_no_regression(self):
        old = [make_lat(1000, p99) for p99 in (2000, 2100, 2200)]
        self.assert_compare(old, [make_lat(1000, p99) for p99 in (3000, 3100, 3200)], 0, "p99 .* ok")
        self.assert_compare(old, [make_lat(1000, p99) for p99 in (2000, 40000, 90000)], 125)

    def test_a_slowdown_on_a_busier_machine_is_inconclusive(self):
        busy = [make_bw(5e8, stall_pct=50)] * 3
        self.assert_compare([make_bw(1e9)] * 3, busy, 125, "inconclusive: NEW had stall_pct=50")
        self.assert_compare([make_bw(1e9, stall_pct=45)] * 3, busy, 1)

    def test_the_load_of_the_whole_file_counts(self):
        old = [make_bw(1e9), make_bw(1e9, size=64)]
        new = [make_bw(5e8, stall_pct=0), make_bw(1e9, size=64, stall_pct=24)]
        self.assert_compare(old, new, 125, "NEW had stall_pct=12")

    def test_p999_counts_in_long_runs_only(self):
        for count, status in ((100000, 1), (500, 0)):
            old, new = ([make_lat(1000, 2000, count=count, lat_p999_ns=ns)] for ns in (3000, 90000))
            self.assert_compare(old, new, status)

    def test_one_direction_of_duplex(self):
        old, new = ([make_bw(2e9, duplex=1, tx_bytes_per_s=tx, rx_bytes_per_s=2000 - tx)]
                    for tx in (1000, 100))
        self.assert_compare(old, new, 1, "sent .* REGRESSION")

    def test_loss_and_duplicates(self):
        self.assert_compare([make_ud()], [make_ud(lost=990)], 1, r"lost .* 99\.0% .* REGRESSION")
        self.assert_compare([make_ud()] * 3, [make_ud(), make_ud(), make_ud(lost=990)], 1)
        self.assert_compare([make_ud()], [make_ud(duplicates=500)], 1, "duplicates .* REGRESSION")
        self.assert_compare([make_ud()], [make_ud(lost=3, max_loss_pct=5)], 0)

    def test_loss_at_an_mcast_receiver(self):
        old, new = ([make_bw(None, test="mcast", qps=2, lost=lost)] for lost in (0, 990))
        self.assert_compare(old, new, 1, r"99\.0%")

    def test_equal_loss_that_an_earlier_release_passed(self):
        new = make_failure(cause="datagram_loss", transport="ud", count=1000, qps=1, bytes_per_s=10 ** 9,
                           lost=50, duplicates=0, requested="defaults")
        self.assert_compare([make_ud(lost=50)], [new], 0, "known")
        self.assert_compare([make_ud()], [new], 1)

    def test_a_metric_that_new_lacks(self):
        self.assert_compare([make_lat(1000, 2000)], [make_lat(None, 2000, ops_per_s=5)], 125,
                            "NEW lacks lat_p50_ns")
