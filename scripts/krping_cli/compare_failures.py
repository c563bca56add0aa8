# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: the runs that did not pass. They show few of their options, so they match by name."""
from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from . import FAILED
from .benchmarks import format_name
from .causes import get_cause, get_exit_status
from .findings import Findings
from .metrics import DEFAULT_MAX_LOSS_PCT, get_datagram_pct
from .results import Result

# A run that failed before is worse if it now fails by one of these.
SEVERE_CAUSES = {"kernel_report", "data_mismatch"}

TEST_KEYS = ("transport", "test", "op", "direction")
# The values of TEST_KEYS, and the size. A run that fails during set-up has None for its size.
Name = tuple[tuple[Any, ...], int | None]


def get_name(result: Result) -> Name:
    return tuple(map(result.get, TEST_KEYS)), result.get("size")


def is_completed(result: Result) -> bool:
    """The failures of single checks are compared elsewhere."""
    return result["status"] == "ok" or get_cause(result) == "check_failed"


class RunIndex:
    """Finds the results that may be runs of the same benchmark as a name."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.by_test: dict[tuple[Any, ...], dict[int | None, list[Result]]] = defaultdict(dict)
        for result in results:
            test, size = get_name(result)
            self.by_test[test].setdefault(size, []).append(result)

    def find_runs(self, name: Name) -> list[Result]:
        test, size = name
        by_size = self.by_test.get(test, {})
        if size is None:
            return [result for results in by_size.values() for result in results]
        # One sizeless run stands for all, which keeps the total time linear.
        return by_size.get(size) or by_size.get(None, [])[:1]


def count_outcomes(results: list[Result], max_loss_pct: int | None) -> tuple[int, int]:
    """Returns the counts of failed and of all judged runs. Loss above `max_loss_pct` is a failure."""
    judged = [result for result in results if result["status"] in ("ok", "fail")]
    return sum(not is_completed(result)
               or (max_loss_pct is not None and get_datagram_pct(result, "lost") > max_loss_pct)
               for result in judged), len(judged)


def judge_failures(findings: Findings, failures: list[Result], old: list[Result], new: list[Result],
                   lacks_pass: bool) -> None:
    """`lacks_pass` says that a benchmark of this name passed in OLD and is not measured in NEW."""
    old_causes = set(map(get_cause, old))
    severe = [result for result in failures if get_cause(result) in SEVERE_CAUSES - old_causes]
    failure = (severe or [result for result in failures if get_exit_status(result) == FAILED] or failures)[0]
    # OLD may have passed with the same loss, under a higher limit or in an earlier release.
    max_loss_pct = (failure.get("max_loss_pct", DEFAULT_MAX_LOSS_PCT)
                    if all(get_cause(result) == "datagram_loss" for result in failures) else None)
    old_failed, old_total = count_outcomes(old, max_loss_pct)
    new_failed, new_total = count_outcomes(new, max_loss_pct)
    is_driver_fault = get_exit_status(failure) == FAILED
    text = (f"{format_name(failure)}: {failure.get('reason', get_cause(failure))} "
            f"(failed runs: {old_failed} of {old_total} -> {new_failed} of {new_total})")
    is_more_frequent = not old_failed or new_failed * old_total > old_failed * new_total
    was_driver_fault = max_loss_pct is not None or any(get_exit_status(result) == FAILED for result in old)
    if lacks_pass or severe or (is_driver_fault and (is_more_frequent or not was_driver_fault)):
        findings.add_regression(text)
    elif is_more_frequent:
        findings.add_inconclusive("not run", text)
    else:
        findings.add_note("known", text)
    # A run that could not start, in both files, proves nothing.
    findings.compared_count += is_driver_fault and max_loss_pct is None


def compare_failures(findings: Findings, old: list[Result], new: list[Result],
                     unmatched: list[Result]) -> None:
    """`unmatched` has a result of each benchmark that is measured in OLD and not in NEW."""
    old_failures, new_failures = (RunIndex(result for result in results if not is_completed(result))
                                  for results in (old, new))
    if not old_failures.by_test and not new_failures.by_test:
        return
    old_runs, new_runs = RunIndex(old), RunIndex(new)
    lost_passes = RunIndex(result for result in unmatched if result["status"] == "ok")
    for test, by_size in new_failures.by_test.items():
        for size, results in by_size.items():
            name = (test, size)
            lacks_pass = bool(lost_passes.find_runs(name))
            if failures := [result for result in results if result["status"] == "fail"]:
                judge_failures(findings, failures, old_runs.find_runs(name), new_runs.find_runs(name),
                               lacks_pass)
            for status, result in {result["status"]: result for result in results}.items():
                text = f"{format_name(result)}: {result.get('reason', status)}"
                if status == "unsupported" and lacks_pass:
                    findings.add_regression(text)
                elif status != "fail":
                    findings.add_note(status, text)
    for test, by_size in old_failures.by_test.items():
        for size, results in by_size.items():
            failures = [result for result in results if get_exit_status(result) == FAILED]
            if failures and "test" in failures[0] and not any(
                    result["status"] in ("ok", "fail") for result in new_runs.find_runs((test, size))):
                findings.add_inconclusive("missing", f"{format_name(failures[0])}: it failed in OLD, "
                                                     "and NEW did not run it")
