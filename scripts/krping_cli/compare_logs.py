# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""compare: kernel reports, and runs or suites that have no end in the file."""
from __future__ import annotations

from .findings import Findings
from .kernel_reports import CONTINUATIONS, Quotations, get_signature
from .reader import Recording
from .results import Result


def count_unfinished_suites(results: list[Result]) -> int:
    """Several suites may be joined in one file."""
    numbers = [(result["suite_run"], result.get("suite_runs")) for result in results if "suite_run" in result]
    first_count = sum(1 for number, _ in numbers if number == 1)
    return max(0, first_count - sum(1 for number, total in numbers if number == total))


def describe_unfinished(old: Recording, new: Recording) -> str:
    """Returns what is unfinished in `new` and was not in `old`, or ""."""
    old_checks = set(old.unfinished_checks)
    if checks := [name for name in new.unfinished_checks if name not in old_checks]:
        return f"check {', '.join(checks)} started and has no outcome"
    if len(new.unfinished_runs) > len(old.unfinished_runs):
        return f"run {', '.join(map(str, new.unfinished_runs))} started and has no result"
    if count_unfinished_suites(new.results) > count_unfinished_suites(old.results):
        return "the suite in NEW ends before its last run"
    return ""


def find_new_reports(findings: Findings, old: Recording, new: Recording) -> list[str]:
    old_signatures = set(map(get_signature, old.reports))
    old_quotations = Quotations(item.get("reason", "")
                                for item in (*old.results, *(case for _, _, case in old.cases)))
    reports = []
    for signature, report in {get_signature(report): report for report in new.reports}.items():
        if signature in old_signatures or signature in old_quotations:
            findings.add_note("known", f"kernel report: {report}")
        else:
            reports.append(report)
    return [report for report in reports if not report.startswith(CONTINUATIONS)] or reports[:1]


def compare_logs(findings: Findings, old: Recording, new: Recording) -> None:
    """Runs last, so that a report which a regression already quotes is not counted again."""
    reports = find_new_reports(findings, old, new) if new.reports else []
    counted = Quotations(findings.regressions)
    reports = [report for report in reports if get_signature(report) not in counted]
    if unfinished := describe_unfinished(old, new):
        if final_report := next(iter(new.final_reports or reports[-1:]), ""):
            findings.add_regression(f"{unfinished}: {final_report}")
            reports = [report for report in reports if get_signature(report) != get_signature(final_report)]
        else:
            findings.add_inconclusive("unfinished", unfinished)
    elif new.unfinished_checks:
        findings.add_note("known", f"check {', '.join(new.unfinished_checks)} has no outcome in either file")
    for report in reports:
        findings.add_regression(f"kernel report: {report}")
