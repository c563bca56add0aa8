# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping compare: exits 0 only if NEW measured all that OLD did, and is no worse."""
from __future__ import annotations

import argparse
import gc
import sys

from . import FAILED, PASSED, CannotTest
from .benchmarks import (Benchmark, Groups, get_labels, get_options, group_repeats, match_benchmarks,
                         merge_releases)
from .compare_checks import compare_checks
from .compare_failures import compare_failures
from .compare_logs import compare_logs
from .findings import Findings
from .metrics import INCONCLUSIVE, REGRESSION, Row, get_stall_pct, judge_benchmark
from .reader import read_recording
from .results import ADJUSTABLE_KEYS, Result
from .units import printable, table


def print_origins(old: list[Result], new: list[Result]) -> None:
    for key in ("kernel", "driver", "firmware"):
        before, after = (", ".join(sorted({str(result[key]) for result in results if result.get(key)}))
                         or "unknown" for results in (old, new))
        if before != after:
            print(printable(f"{key}: {before} -> {after}"))


def describe_changes(old: Result, new: Result) -> str:
    return ", ".join(f"{key} {old[key]} -> {new[key]}" for key in ("dev", "mtu", *ADJUSTABLE_KEYS)
                     if key in old and key in new and old[key] != new[key])


def compare_matches(findings: Findings, pairs: list[tuple[str, list[Result], list[Result]]],
                    threshold: float) -> None:
    rows = []
    file_stall_pcts = (get_stall_pct([result for _, old, _ in pairs for result in old]),
                       get_stall_pct([result for _, _, new in pairs for result in new]))
    for label, old, new in pairs:
        benchmark_rows = list(judge_benchmark(old, new, threshold, file_stall_pcts))
        rows += [(label, *row) for row in benchmark_rows]
        findings.compared_count += 1
        if any(row.verdict == REGRESSION for row in benchmark_rows):
            findings.regressions.append(label)
        elif any(row.verdict.startswith(INCONCLUSIVE) for row in benchmark_rows):
            findings.inconclusive_count += 1
    if rows:
        print(table([("benchmark", *Row._fields), *rows], left=(0, 1, len(Row._fields))))
    for label, old, new in pairs:
        if changes := describe_changes(old[0], new[0]):
            findings.add_note("changed", f"{label}: {changes}")


def compare_benchmarks(findings: Findings, old: Groups, new: Groups, threshold: float) -> list[Benchmark]:
    """Returns the benchmarks of `old` that have no match in `new`."""
    matches = match_benchmarks(old, new)
    matched = set(matches.values())
    missing = [benchmark for benchmark in old if benchmark not in matches]
    added = [benchmark for benchmark in new if benchmark not in matched]
    labels = get_labels([*old, *added])
    compare_matches(findings, [(labels[benchmark], old[benchmark], new[matches[benchmark]])
                               for benchmark in old if benchmark in matches], threshold)
    added_options = set(map(get_options, added))
    for benchmark in missing:
        reason = "no unambiguous match in NEW" if get_options(benchmark) in added_options else "not in NEW"
        findings.add_inconclusive("missing", f"OLD has {labels[benchmark]}: {reason}")
    for benchmark in added:
        findings.add_note("new", f"NEW has {labels[benchmark]}: not compared")
    return missing


def main(args: argparse.Namespace) -> int:
    # Results hold no reference cycles, and the collector would traverse them repeatedly.
    gc.disable()
    old, new = read_recording(args.old), read_recording(args.new)
    old_groups, new_groups = (merge_releases(group_repeats(side.results)) for side in (old, new))
    findings = Findings()
    print_origins(old.results, new.results)
    missing = compare_benchmarks(findings, old_groups, new_groups, args.threshold / 100)
    compare_failures(findings, old.results, new.results, [old_groups[benchmark][0] for benchmark in missing])
    compare_checks(findings, old, new)
    compare_logs(findings, old, new)
    print(f"{findings.compared_count} compared, {len(findings.regressions)} regressed"
          + (f", {findings.inconclusive_count} inconclusive" if findings.inconclusive_count else ""))
    sys.stdout.flush()
    if findings.regressions:
        return FAILED
    if not findings.compared_count:
        raise CannotTest("the files have no run with the same options")
    if findings.inconclusive_count:
        raise CannotTest("inconclusive: run what is missing, or repeat the runs on an idle machine")
    return PASSED
