# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: the conformance checks, by name, or by their counts where a file lacks the names."""
from __future__ import annotations

import re
from collections import defaultdict

from .findings import Findings
from .kernel_reports import Quotations
from .messages import CHECK_NAME
from .reader import Recording
from .results import Case, Result

FIRST_FAILURE = re.compile(rf"the first is ({CHECK_NAME})")
MAX_LISTED_NAMES = 5


def count_finished(result: Result) -> int:
    return sum(result.get(key, 0) for key in ("passed", "faulty", "skipped"))


def is_finished(result: Result) -> bool:
    return bool(result["status"] == "ok" or count_finished(result) >= result.get("checks", 1))


def get_first_failure(result: Result) -> str:
    """This is the only name of a check that a copy of /proc/krping has."""
    found = FIRST_FAILURE.search(result.get("reason", ""))
    return found[1] if found else ""


class Checks:
    """The checks of one file. A label is a check's name and its direction."""

    def __init__(self, recording: Recording) -> None:
        self.results = [result for result in recording.results if result.get("test") == "check"]
        self.has_all_names = sum(map(count_finished, self.results)) <= len(recording.cases)
        self.is_finished = (bool(self.results) and all(map(is_finished, self.results))
                            and not recording.unfinished_checks and not recording.unfinished_runs)
        self.directions = {result.get("direction", "") for result in self.results}
        self.cases: dict[str, list[Case]] = defaultdict(list)
        for direction, name, case in recording.cases:
            self.cases[f"{name} {direction}".strip()].append(case)
        for result in self.results:
            label = f"{get_first_failure(result)} {result.get('direction', '')}".strip()
            if get_first_failure(result) and not self.has_all_names and label not in self.cases:
                self.cases[label].append({"status": "fail", "reason": result["reason"]})

    def get_worst_results(self) -> dict[tuple[str, int], Result]:
        """Returns the result with the most failures for each direction and number of checks."""
        ordered = sorted((result for result in self.results if "checks" in result), key=lambda result: (
            result.get("faulty", 0), is_finished(result), -result.get("passed", 0)))
        return {(result.get("direction", ""), result["checks"]): result for result in ordered}


def select_cases(cases: list[Case], status: str) -> list[Case]:
    return [case for case in cases if case["status"] == status]


def get_quoted_reports(cases: list[Case]) -> set[str]:
    return Quotations(case.get("reason", "") for case in cases).signatures


def judge_check(findings: Findings, label: str, old: list[Case], new: list[Case], has_log: bool) -> None:
    """`has_log` says that the reports which the reasons quote are compared from NEW's log."""
    old_passes, old_failures = select_cases(old, "ok"), select_cases(old, "fail")
    new_passes, new_failures = select_cases(new, "ok"), select_cases(new, "fail")
    reason = (new_failures or new)[0].get("reason", "the file has no reason")
    if not new_failures:
        if old_passes and not new_passes:
            findings.add_regression(f"{label} is skipped: {reason}")
        elif old_failures:
            findings.add_note("fixed" if new_passes else "skipped", label)
    elif not old_passes and not old_failures:
        findings.add_inconclusive("new", f"{label} did not run before, and fails: {reason}")
    elif not old_failures:
        findings.add_regression(f"{label} does not pass: {reason}")
    elif len(new_failures) * len(old_passes) > len(old_failures) * len(new_passes):
        findings.add_regression(f"{label} does not pass: {reason} (failed runs: {len(old_failures)} of "
                                f"{len(old)} -> {len(new_failures)} of {len(new)})")
    elif not has_log and get_quoted_reports(new_failures) - get_quoted_reports(old_failures) and all(
            "reason" in case and not FIRST_FAILURE.search(case["reason"]) for case in old_failures):
        findings.add_regression(f"{label} now causes a kernel report: {reason}")
    else:
        findings.add_note("known", label)


def compare_names(findings: Findings, old: Checks, new: Checks, has_log: bool) -> None:
    not_run = []
    for label in {**old.cases, **new.cases}:
        before, after = old.cases.get(label, []), new.cases.get(label, [])
        if after and (before or old.has_all_names):
            findings.compared_count += bool(before)
            judge_check(findings, label, before, after, has_log)
        elif not after and new.has_all_names and len(select_cases(before, "skip")) < len(before):
            if select_cases(before, "ok") and new.is_finished and label.partition(" ")[2] in new.directions:
                findings.compared_count += 1
                findings.add_regression(f"{label} does not pass: it is missing")
            else:
                not_run.append(label)
    if not_run:
        extra_count = len(not_run) - MAX_LISTED_NAMES
        findings.add_inconclusive("missing", f"NEW did not run {', '.join(not_run[:MAX_LISTED_NAMES])}"
                                  + (f" and {extra_count} more checks" if extra_count > 0 else ""))


def format_counts(result: Result) -> str:
    return f"{result.get('passed', 0)} passed, {result.get('faulty', 0)} failed"


def compare_counts(findings: Findings, old: Checks, new: Checks) -> None:
    old_results, new_results = old.get_worst_results(), new.get_worst_results()
    for key in {**old_results, **new_results}:
        label = f"{key[1]} checks {key[0]}".strip()
        before, after = old_results.get(key), new_results.get(key)
        if not after:
            findings.add_inconclusive("missing", f"NEW has no run of {label}")
        elif not before:
            if after.get("faulty"):
                findings.add_inconclusive("new", f"OLD has no run of {label}: {format_counts(after)}")
        else:
            judge_counts(findings, label, before, after)


def judge_counts(findings: Findings, label: str, old: Result, new: Result) -> None:
    text = f"{label}: {format_counts(old)} -> {format_counts(new)}"
    added_failures = new.get("faulty", 0) - old.get("faulty", 0)
    has_fewer_passes = new.get("passed", 0) < old.get("passed", 0)
    first_failures = [get_first_failure(result) for result in (old, new)]
    findings.compared_count += 1
    if added_failures > 0 and not is_finished(old):
        findings.add_inconclusive("new", f"{text}, and OLD did not finish")
    elif added_failures > 0 or (has_fewer_passes and is_finished(new)):
        findings.add_regression(text)
    elif count_finished(new) < count_finished(old):
        findings.add_inconclusive("unfinished", text)
    elif not added_failures and all(first_failures) and first_failures[0] != first_failures[1]:
        findings.add_regression(f"{text}, and the first failure is now {first_failures[1]}")
    else:
        findings.add_note("counts", text)


def compare_checks(findings: Findings, old: Recording, new: Recording) -> None:
    old_checks, new_checks = Checks(old), Checks(new)
    compare_names(findings, old_checks, new_checks, bool(new.reports))
    if not old_checks.has_all_names or not new_checks.has_all_names:
        compare_counts(findings, old_checks, new_checks)
