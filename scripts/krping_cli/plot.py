# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping plot: bandwidth and latency against size, and latency distributions."""
from __future__ import annotations

import argparse
import itertools
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from . import PASSED, CannotTest, units
from .benchmarks import get_labels, group_repeats
from .metrics import get_main_metric
from .reader import read_results
from .results import Result

# The module tunes these to the size, so they vary along one curve.
BY_SIZE = ("size", "batch", "inline", "txdepth", "count")
PERCENTILES = {"lat_p50_ns": 0.5, "lat_p99_ns": 0.99, "lat_p999_ns": 0.999}
MAX_DISTRIBUTIONS = 10

Series = dict[str, dict[int, list[Result]]]


def gather(paths: list[str]) -> Series:
    """For each curve, its results at each size."""
    series: Series = {}
    short = len({os.path.basename(path) for path in paths}) == len(paths)
    for path in paths:
        curves: dict[Any, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
        passed = (result for result in read_results(path)
                  if result["status"] == "ok" and get_main_metric(result))
        for options, results in group_repeats(passed).items():
            curve = tuple(pair for pair in options if pair[0] not in BY_SIZE)
            curves[curve][results[0].get("size", 1)] += results
        source = os.path.splitext(os.path.basename(path) if short else path)[0]
        for curve, label in get_labels(curves).items():
            series[units.printable(f"{source}: {label}" if len(paths) > 1 else label)] = curves[curve]
    return series


def having(series: Series, key: str) -> Series:
    return {label: sizes for label, sizes in series.items()
            if all(key in result for results in sizes.values() for result in results)}


def log_axis(axis: Any, text: Callable[[float], str]) -> None:
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 300 * low else
                                             (1, 2, 5) if high > 4 * low else "all"))
    axis.set_major_formatter(lambda value, _: text(value))
    axis.set_minor_locator(ticker.NullLocator())


def against_size(axes: Any, series: Series, key: str, title: str) -> None:
    for label, sizes in series.items():
        order = sorted(sizes)
        values = [[result[key] for result in sizes[size]] for size in order]
        line, = axes.plot(order, list(map(statistics.median, values)), marker="o", markersize=4,
                          label=label)
        axes.fill_between(order, list(map(min, values)), list(map(max, values)), alpha=0.15,
                          color=line.get_color(), linewidth=0)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    axes.xaxis.set_major_formatter(lambda value, _: units.size(int(value)))
    log_axis(axes.yaxis, lambda value: units.figure(key, value))
    axes.set(title=title, xlabel="message size in bytes")


def tail(results: list[Result]) -> tuple[list[float], list[float]]:
    """Latencies, and the share of operations that took at least as long."""
    buckets: Counter[int] = Counter()
    for result in results:
        for low, _, count in result.get("histogram", ()):
            buckets[low] += count
    if not buckets.total():
        shares = {"lat_min_ns": 0.0, **PERCENTILES}
        return ([statistics.median(r.get(key, 0) for r in results) for key in shares],
                [1 - share for share in shares.values()])
    order, total = sorted(buckets), buckets.total()
    below = itertools.accumulate((buckets[low] for low in order[:-1]), initial=0)
    return list(order), [1 - count / total for count in below]


def distributions(axes: Any, series: Series) -> None:
    """At each curve's smallest size, or at all sizes while that stays legible."""
    every = sum(map(len, series.values())) <= MAX_DISTRIBUTIONS
    for label, sizes in series.items():
        for size in sorted(sizes) if every else [min(sizes)]:
            exact = "histogram" in sizes[size][0]
            axes.plot(*tail(sizes[size]), "-" if exact else "o--", markersize=4,
                      label=f"{label} {units.size(size)}")
    axes.set(xscale="log", yscale="log", title="Latency distribution", xlabel="latency",
             ylabel="operations that took this long or longer")
    log_axis(axes.xaxis, units.duration)
    log_axis(axes.yaxis, lambda share: f"{100 * share:g}%")


def main(args: argparse.Namespace) -> int:
    series = gather(args.files)
    bandwidth, latency = having(series, "bytes_per_s"), having(series, "lat_p50_ns")
    if not bandwidth and not latency:
        raise CannotTest("there is no passed run with a bandwidth or a latency to draw")
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise CannotTest("plots need matplotlib: apt install python3-matplotlib") from None
    matplotlib.rcParams["text.parse_math"] = False
    count = bool(bandwidth) + 2 * bool(latency)
    figure = Figure(figsize=(5.2 * count, 4.2), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    if bandwidth:
        against_size(panels[0], bandwidth, "bytes_per_s", "Bandwidth")
    if latency:
        against_size(panels[-2], latency, "lat_p50_ns", "Median latency")
        distributions(panels[-1], latency)
    for axes in panels:
        axes.grid(alpha=0.3)
        # Given outright, since a label that begins with "_" is otherwise left out.
        axes.legend(axes.lines, [line.get_label().replace("_", " ", line.get_label().startswith("_"))
                                 for line in axes.lines], fontsize="small")
    try:
        figure.savefig(args.output, dpi=110)
    except ValueError as error:
        raise CannotTest(f"{args.output}: {error}") from None
    print(f"The plot is in {args.output}.")
    return PASSED
