# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Input files: saved results, kernel logs, and copies of /proc/krping."""
from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from . import CannotTest
from .kernel_reports import find_report
from .messages import Message, assemble_results, parse_message
from .results import Case, Result, Validator

TERMINAL_CONTROL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
# A kernel log's lines also start with a bracket, or with "{1}[Hardware Error]".
JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*(?:"|\Z)')
SAVED_RESULT_START = '{"format":'
KERNEL_BANNER = "Linux version "
KTAP_KINDS = ("case", "announcement", "rule", "reason")


class Scanner:
    """Splits a file's text into messages. A JSON value may span lines."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.offset = 0
        self.validator = Validator()
        self.decoder = json.JSONDecoder()

    def scan_json(self, offset: int) -> tuple[list[Message], int]:
        """Returns the results of the object or array at `offset`, and the offset after it."""
        value, end = self.decoder.raw_decode(self.text, offset)
        if isinstance(value, dict) and "format" not in value and "status" not in value:
            # Another program's log line.
            return [], end
        values = value if isinstance(value, list) else [value]
        return [("saved", self.validator.validate_saved_result(item), False) for item in values], end

    def scan_line(self, line: str) -> Message | None:
        if message := parse_message(line, self.validator):
            return message
        if report := find_report(line):
            return "report", report, False
        if KERNEL_BANNER in line:
            return "kernel", line.partition(KERNEL_BANNER)[2].partition(" ")[0], False
        return None

    def scan_messages(self) -> Iterator[Message]:
        text = self.text
        end = -1
        while self.offset < len(text):
            if end < self.offset:
                end = text.index("\n", self.offset)
            # Not the whole line, which may hold any number of JSON values.
            head = text[self.offset:min(end, self.offset + 4096)]
            if "{" not in head and head.strip() != "[":
                start = -1
            elif JSON_START.match(text, self.offset):
                start = len(head) - len(head.lstrip())
            else:
                start = head.find(SAVED_RESULT_START)
            if start >= 0:
                messages, self.offset = self.scan_json(self.offset + start)
                yield from messages
                continue
            if head and (message := self.scan_line(text[self.offset:end].strip())):
                yield message
            self.offset = end + 1

    def describe_error(self, error: Exception) -> str:
        line_number = self.text.count("\n", 0, self.offset) + 1
        if isinstance(error, RecursionError):
            return f"line {line_number}: bad JSON: it is nested too deeply"
        if not isinstance(error, json.JSONDecodeError):
            return f"line {line_number}: {error}"
        # The decoder notices a truncated line only at the start of the next.
        line_number = max(line_number, self.text[:error.pos].rstrip().count("\n") + 1)
        return f"line {line_number}: bad JSON: {error.msg}"


def is_newest_first(messages: list[Message]) -> bool:
    """Decides by majority, since run IDs and check numbers restart within one log."""
    positions = []
    for kind, value, _ in messages:
        if kind == "result" and isinstance(value.get("id"), int):
            positions.append((kind, value["id"]))
        elif kind in ("start", "announcement"):
            positions.append((kind, value))
        elif kind == "case":
            positions.append((kind, value[0]))
    votes: Counter[bool] = Counter()
    for (kind, value), (next_kind, next_value) in pairwise(positions):
        if kind == next_kind == "result" and value != next_value:
            votes[value > next_value] += 1
        elif value == next_value and kind != next_kind:
            votes[kind in ("result", "case")] += 1
        elif {kind, next_kind} == {"start", "announcement"}:
            votes[kind == "announcement"] += 1
    case_numbers = [value[2] for kind, value, _ in messages if kind == "case"]
    votes.update(first > second for first, second in pairwise(case_numbers) if first != second)
    return votes[True] > votes[False]


def drop_foreign_ktap(messages: list[Message]) -> list[Message]:
    """KTAP without the log tag is ours only in a read-back. Elsewhere it is KUnit's or kselftest's."""
    if any(kind in ("result", "announcement") and not is_tagged for kind, _, is_tagged in messages):
        return messages
    return [message for message in messages if message[2] or message[0] not in KTAP_KINDS]


class Recording:
    """The contents of one file. Only the reasons of checks and `final_reports` depend on line order."""

    def __init__(self, messages: list[Message]) -> None:
        self.results = assemble_results(messages)
        # The direction, name and outcome of every check, including those of a run without a result.
        self.cases: list[tuple[str, str, Case]] = []
        self.reports: list[str] = []
        # The reports after the last sign of progress.
        self.final_reports: list[str] = []
        pending_checks: Counter[str] = Counter()
        start_counts: Counter[int] = Counter()
        result_ids = []
        last_start = None
        for kind, value, _ in messages:
            if kind == "result":
                result_ids.append(value.get("id"))
            elif kind == "saved":
                self.cases += [(value.get("direction", ""), name, case)
                               for name, case in value.get("cases", {}).items()]
            elif kind == "case":
                self.cases.append(("", value[0], value[1]))
                pending_checks[value[0]] -= 1
            elif kind == "announcement":
                pending_checks[value] += 1
            elif kind in ("start", "running"):
                start_counts[value] += 1
            elif kind == "report":
                self.reports.append(value)
                self.final_reports.append(value)
            if kind in ("result", "announcement", "start"):
                self.final_reports = []
                last_start = value if kind == "start" else None
        result_counts = Counter(result_ids)
        # Run IDs restart when the module is loaded again, so an ID may have an earlier run's result.
        self.unfinished_runs = [run_id for run_id, count in start_counts.items()
                                if result_counts[run_id] < (count if run_id == last_start else 1)]
        self.unfinished_checks = list(+pending_checks)


def read_recording(path: str) -> Recording:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read() + "\n"
    scanner = Scanner(TERMINAL_CONTROL.sub("", text))
    try:
        messages = drop_foreign_ktap(list(scanner.scan_messages()))
    except (ValueError, RecursionError) as error:
        raise CannotTest(f"{path}, {scanner.describe_error(error)}") from None
    if not any(kind in ("result", "saved", "case", "announcement", "start") for kind, _, _ in messages):
        raise CannotTest(f"{path}: no results found; it takes the output of --json or of suite, "
                         "or a kernel log, as UTF-8 text")
    return Recording(messages[::-1] if is_newest_first(messages) else messages)


def read_results(path: str) -> list[Result]:
    return read_recording(path).results
