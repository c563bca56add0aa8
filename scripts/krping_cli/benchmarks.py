# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Grouping the repeats of a benchmark, naming it, and matching it with its counterpart."""
from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from .results import ADJUSTABLE_KEYS, DEVICE_KEYS, OPTION_KEYS, Result
from .units import size

# The keys and values that all repeats of a benchmark share.
Benchmark = tuple[tuple[str, Any], ...]
Groups = dict[Benchmark, list[Result]]

NAME_KEYS = ("transport", "test", "op", "size", "direction")

# The keys that must be equal besides the options, from the strictest match to the loosest.
MATCH_LEVELS = (
    DEVICE_KEYS + ADJUSTABLE_KEYS, DEVICE_KEYS, ("driver", "mtu") + ADJUSTABLE_KEYS, ("driver", "mtu"),
    ("dev",), ("driver",), ADJUSTABLE_KEYS, (),
)


def is_measurement(result: Result) -> bool:
    """A run that failed by datagram loss has valid metrics. A listener's summary has none."""
    return ((result["status"] == "ok" or result.get("cause") == "datagram_loss")
            and result.get("test") != "check" and "clients" not in result)


def get_benchmark_keys(result: Result) -> list[str]:
    """Without `requested`, a value that the user gave cannot be told from one that was chosen."""
    keys = OPTION_KEYS + DEVICE_KEYS + (("requested",) if "requested" in result else ADJUSTABLE_KEYS)
    return [key for key in keys if key in result and not (key == "count" and "duration" in result)]


def group_repeats(results: Iterable[Result]) -> Groups:
    groups: Groups = defaultdict(list)
    key_cache: dict[tuple[str, ...], list[str]] = {}
    for result in filter(is_measurement, results):
        all_keys = tuple(result)
        if all_keys not in key_cache:
            key_cache[all_keys] = get_benchmark_keys(result)
        keys = key_cache[all_keys]
        groups[tuple(zip(keys, map(result.__getitem__, keys)))].append(result)
    return dict(groups)


def format_name(options: dict[str, Any], extra_keys: Iterable[str] = ()) -> str:
    words = [size(options[key]) if key == "size" else str(options[key])
             for key in NAME_KEYS if key in options]
    return " ".join(words + [f"{key}={options[key]}" for key in extra_keys if key in options]) or "a run"


def get_labels(benchmarks: Iterable[Benchmark]) -> dict[Benchmark, str]:
    """Returns short names, with only the keys that distinguish benchmarks of the same name."""
    by_name = defaultdict(list)
    for benchmark in benchmarks:
        options = dict(benchmark)
        by_name[format_name(options)].append(options)
    labels = {}
    for name, variants in by_name.items():
        if len(variants) == 1:
            labels[tuple(variants[0].items())] = name
            continue
        differing_keys = sorted(key for key in {key for options in variants for key in options}
                                if len({options.get(key) for options in variants}) > 1)
        labels.update({tuple(options.items()): format_name(options, differing_keys) for options in variants})
    return labels


def get_options(benchmark: Benchmark) -> Benchmark:
    return tuple(pair for pair in benchmark if pair[0] in OPTION_KEYS)


def index_benchmarks(groups: Groups, keys: Collection[str]) -> dict[object, list[Benchmark]]:
    index: dict[object, list[Benchmark]] = defaultdict(list)
    for benchmark, results in groups.items():
        index[get_options(benchmark), tuple(map(results[0].get, keys))].append(benchmark)
    return index


def merge_releases(groups: Groups) -> Groups:
    """Merges repeats with and without `requested` in one file, if the values in effect are equal."""
    if len({"requested" in results[0] for results in groups.values()}) < 2:
        return groups
    for candidates in index_benchmarks(groups, MATCH_LEVELS[0]).values():
        candidates.sort(key=lambda benchmark: "requested" in groups[benchmark][0])
        if len(candidates) == 2 and "requested" not in groups[candidates[0]][0]:
            groups[candidates[1]] += groups.pop(candidates[0])
    return groups


def match_benchmarks(old: Groups, new: Groups) -> dict[Benchmark, Benchmark]:
    """Maps benchmarks of `old` to those of `new`. Each level pairs only what is unambiguous."""
    matches = {benchmark: benchmark for benchmark in old if benchmark in new}
    old, new = ({benchmark: results for benchmark, results in groups.items() if benchmark not in matches}
                for groups in (old, new))
    for keys in (level + extra for level in MATCH_LEVELS for extra in (("requested",), ())):
        if not old or not new:
            break
        new_index = index_benchmarks(new, keys)
        for values, old_candidates in index_benchmarks(old, keys).items():
            new_candidates = new_index.get(values, [])
            if len(old_candidates) != 1 or len(new_candidates) != 1:
                continue
            before, after = old_candidates[0], new_candidates[0]
            if len({old[before][0].get("requested"), new[after][0].get("requested")} - {None}) < 2:
                matches[before] = after
                del old[before], new[after]
    return matches
