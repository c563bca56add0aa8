# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The verdict on each metric of one benchmark, from its repeats in OLD and in NEW."""
from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from .results import Result
from .units import figure

REGRESSION = "REGRESSION"
INCONCLUSIVE = "inconclusive"

# The first that a result has is its main metric.
MAIN_METRICS = ("bytes_per_s", "lat_p50_ns", "conns_per_s", "ops_per_s", "tx_bytes_per_s", "rx_bytes_per_s")
METRIC_NAMES = {
    "bytes_per_s": "bandwidth", "tx_bytes_per_s": "sent", "rx_bytes_per_s": "received",
    "conns_per_s": "set-up", "ops_per_s": "rate", "lat_p50_ns": "median", "lat_p99_ns": "p99",
    "lat_p999_ns": "p99.9", "connect_p99_ns": "connect p99", "disconnect_mean_ns": "disconnect",
}
# A few scheduling delays multiply these metrics, so they have their own limits.
TAIL_METRICS = ("lat_p99_ns", "lat_p999_ns", "connect_p99_ns", "disconnect_mean_ns")
TAIL_LIMIT_RATIO = 2
# The minimum noise of a tail metric, and the minimum change that needs no estimate of the noise.
LARGE_RATIO = 5
# In a shorter run p99.9 rests on fewer than ten operations.
P999_MIN_COUNT = 10_000

DEFAULT_MAX_LOSS_PCT = 1
# A rise of `stall_pct` by this much can explain any slowdown.
MAX_STALL_RISE_PCT = 10

# Of a normal distribution: the interquartile range in standard deviations, and the ratio of the
# standard errors of its median and its mean.
QUARTILE_SPAN = 1.349
MEDIAN_ERROR = 1.253


class Row(NamedTuple):
    metric: str
    runs: str
    old: str = "-"
    new: str = "-"
    limit: str = "-"
    change: str = "-"
    noise: str = "-"
    verdict: str = "ok"


def get_main_metric(result: Result) -> str:
    return next((key for key in MAIN_METRICS if key in result), "")


def get_log_deviation(values: list[int]) -> float:
    """Uses the quartiles of four or more `values`, so that one stall does not hide a change."""
    logarithms = [math.log(value or 1) for value in values]
    if len(values) < 4:
        mean = sum(logarithms) / len(values)
        return math.sqrt(sum((value - mean) ** 2 for value in logarithms) / (len(values) - 1))
    low, _, high = statistics.quantiles(logarithms)
    return (high - low) / QUARTILE_SPAN


def get_noise_ratio(old: list[int], new: list[int]) -> float | None:
    """Returns the ratio of the medians that chance explains, or None for two single runs."""
    degrees = len(old) + len(new) - 2
    if not degrees:
        return None
    deviations = [get_log_deviation(values if len(values) > 1 else other) / math.sqrt(len(values))
                  for values, other in ((old, new), (new, old))]
    # The series of Student's t quantile for three standard deviations.
    quantile = 3 + 7.5 / degrees + 17.25 / degrees ** 2
    return math.exp(min(quantile * MEDIAN_ERROR * math.hypot(*deviations), math.log(1e6)))


def format_ratio(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if ratio < 10 else f"x{ratio:.0f}"


def judge_values(metric: str, old: list[int], new: list[int], threshold: float) -> Row:
    """Works with ratios, so that a rate and a time that describe one slowdown get one verdict."""
    is_time = metric.endswith("_ns")

    def get_slowdown(before: float, after: float) -> float:
        return (max(after, 1) / max(before, 1)) ** (1 if is_time else -1)

    before, after = statistics.median(old), statistics.median(new)
    slowdown = get_slowdown(before, after)
    limit, noise = 1 + threshold, get_noise_ratio(old, new)
    if metric in TAIL_METRICS:
        limit, noise = max(limit, TAIL_LIMIT_RATIO), max(noise or 1, LARGE_RATIO)
    worst_old, best_new = (max(old), min(new)) if is_time else (min(old), max(new))
    if noise and min(len(old), len(new)) >= 3:
        # One outlier inflates the noise. A large change is certain once the runs are `limit` apart.
        noise = min(noise, max(LARGE_RATIO, slowdown * limit / get_slowdown(worst_old, best_new)))
    slow_count = sum(get_slowdown(worst_old, value) > limit for value in new)
    if slowdown > limit:
        verdict = REGRESSION if slowdown > (noise or 1) else f"{INCONCLUSIVE}: within the noise"
    elif slow_count > max(1, len(new) / 4):
        verdict = f"{INCONCLUSIVE}: {slow_count} runs are past the limit"
    else:
        verdict = "better" if 1 / slowdown > max(limit, noise or 1) else "ok"
    # The limit and the noise are shown with the sign of the change that they are compared with.
    exponent = 1 if (slowdown >= 1) == is_time else -1
    return Row(METRIC_NAMES[metric], f"{len(old)}/{len(new)}", figure(metric, before), figure(metric, after),
               format_ratio(limit ** exponent), format_ratio(max(after, 1) / max(before, 1)),
               format_ratio(noise ** exponent) if noise else "unknown", verdict)


def get_datagram_pct(result: Result, key: str) -> float:
    """`key` is "lost" or "duplicates", which mcast sums over its receivers."""
    receiver_count = result.get("receivers", result.get("qps", 1)) if result.get("test") == "mcast" else 1
    return float(100 * result.get(key, 0) / max(result.get("count", 0) * receiver_count, 1))


def judge_datagrams(key: str, old: list[Result], new: list[Result], threshold: float) -> Row:
    """Compares the worst runs, since a median would hide a run that lost everything."""
    before = max(get_datagram_pct(result, key) for result in old)
    percentages = [get_datagram_pct(result, key) for result in new]
    after = max(percentages)
    margin = max(DEFAULT_MAX_LOSS_PCT, before * threshold)
    verdict = "ok"
    if after > before + margin:
        is_certain = before <= DEFAULT_MAX_LOSS_PCT or min(percentages) > before
        verdict = REGRESSION if is_certain else f"{INCONCLUSIVE}: the runs overlap"
    return Row(key, f"{len(old)}/{len(new)}", f"{before:.1f}%", f"{after:.1f}%", f"{margin:+.1f} pt",
               f"{after - before:+.1f} pt", verdict=verdict)


def select_metrics(results: list[Result]) -> list[str]:
    present = set().union(*results)
    if min(result.get("count", 0) for result in results) < P999_MIN_COUNT:
        present.discard("lat_p999_ns")
    if not present.isdisjoint(MAIN_METRICS[:MAIN_METRICS.index("ops_per_s")]):
        present.discard("ops_per_s")
    return [key for key in (*METRIC_NAMES, "lost", "duplicates") if key in present]


def get_stall_pct(results: list[Result]) -> float:
    return sum(int(result.get("stall_pct", 0)) for result in results) / max(len(results), 1)


def judge_benchmark(old: list[Result], new: list[Result], threshold: float,
                    file_stall_pcts: tuple[float, float]) -> Iterator[Row]:
    """Yields a row for each metric of `old`. `file_stall_pcts` has the means of all of OLD and NEW."""
    # The few short samples of one benchmark can miss a load that the whole file shows.
    old_stall_pct = min(get_stall_pct(old), file_stall_pcts[0])
    new_stall_pct = max(get_stall_pct(new), file_stall_pcts[1])
    metrics = select_metrics(old)
    if not metrics:
        yield Row("-", f"{len(old)}/{len(new)}")
    for metric in metrics:
        before, after = ([result for result in results if metric in result] for results in (old, new))
        if after and metric in METRIC_NAMES:
            row = judge_values(metric, [result[metric] for result in before],
                               [result[metric] for result in after], threshold)
            if row.verdict == REGRESSION and new_stall_pct >= old_stall_pct + MAX_STALL_RISE_PCT:
                row = row._replace(verdict=f"{INCONCLUSIVE}: NEW had stall_pct={new_stall_pct:.0f}")
        elif after:
            row = judge_datagrams(metric, before, after, threshold)
        else:
            row = Row(METRIC_NAMES.get(metric, metric), f"{len(before)}/0")
        if row.verdict != REGRESSION and len(after) * len(old) < len(before) * len(new):
            row = row._replace(verdict=f"{INCONCLUSIVE}: NEW lacks {metric}")
        yield row
