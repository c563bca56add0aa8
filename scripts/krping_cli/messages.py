# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The module's lines, with any prefix, and their assembly into results."""
from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from . import CannotTest
from .results import Case, Result, Validator, is_histogram, parse_pairs, parse_result, unescape

# The kind of a line, its parsed value, and whether it has LOG_TAG.
Message = tuple[str, Any, bool]

LOG_TAG = "krping: "
RESULT_START = "result id="
CHECK_NAME = r"\w+(?:\.[\w-]+)+"

# A line that has none of these and ends in no digit is not searched further.
KEYWORD = re.compile("id=|ok |#|run ")
# The leftmost match counts, so text that a message quotes is not taken for another message.
MESSAGE = re.compile(
    r"(?<![\w'\"#])(?:"
    r"result (?P<result>id=.*)"
    r"|histogram (?P<bucket>id=.*)"
    rf"|(?P<case>(?P<failed>not )?ok (?P<number>\d+) (?P<name>{CHECK_NAME})(?: # SKIP ?(?P<skip>.*))?)$"
    rf"|# (?P<announcement>{CHECK_NAME}) judges "
    r"|#\s+rule: (?P<rule>.*)"
    r"|#\s+(?P<reason>at the (?:client|server): .*)"
    r"|(?<=krping: )run (?P<start>\d{1,10}): .* port \d+, driver "
    r"|(?<=krping: )(?P<other>run \d+)"
    r"|(?P<running>\d{1,10})-\S{1,256}(?: \d+){8}$"
    r")")


def parse_message(line: str, validator: Validator) -> Message | None:
    """Returns None if `line` is not the module's. Raises ValueError if it is damaged."""
    prefix, _, text = line.partition(RESULT_START)
    if text and (not prefix or (prefix.endswith(LOG_TAG) and prefix.count(LOG_TAG) == 1)):
        return "result", validator.validate_result(parse_result("id=" + text)), bool(prefix)
    found = MESSAGE.search(line) if KEYWORD.search(line) or line[-1:].isdecimal() else None
    if not found:
        return None
    kind = str(found.lastgroup)
    value: Any = found[kind]
    is_tagged = line.endswith(LOG_TAG, 0, found.start())
    if kind == "result":
        # Without the tag it is a prefixed copy of /proc/krping, or another program's line.
        if not is_tagged and not any(key in value for key in (" test=", " role=", " errno=")):
            return None
        value = validator.validate_result(parse_result(value))
    elif kind == "bucket":
        pairs = parse_pairs(value)
        value = [pairs.get(key) for key in ("from_ns", "to_ns", "count")]
        if not is_histogram([value]):
            raise ValueError("a histogram line needs the integers from_ns, to_ns and count")
    elif kind == "case":
        case = {"status": "fail" if found["failed"] else "ok"}
        if found["skip"] is not None and not found["failed"]:
            case = {"status": "skip", "reason": unescape(found["skip"])}
        value = (found["name"], case, int(found["number"]))
    elif kind in ("start", "running"):
        value = int(value)
    return kind, value, is_tagged


def assemble_results(messages: Iterable[Message]) -> list[Result]:
    """Adds to each result the lines that precede it: its histogram, its checks and the kernel release."""
    results = []
    histogram: list[list[int]] = []
    cases: dict[str, Case] = {}
    details: dict[str, list[str]] = {}
    kernel = ""
    for kind, value, _ in messages:
        if kind == "result":
            if histogram:
                value["histogram"], histogram = histogram, []
            if cases and value.get("test") == "check":
                value["cases"], cases = cases, {}
            if kernel:
                value["kernel"] = kernel
            results.append(value)
        elif kind == "saved":
            results.append(value)
        elif kind == "bucket":
            histogram.append(value)
        elif kind == "case":
            name, cases[name], _ = value
            if cases[name]["status"] == "fail":
                cases[name].update({key: unescape("; ".join(texts)) for key, texts in details.items()})
            details = {}
        elif kind == "rule":
            details["rule"] = [value]
        elif kind == "reason":
            details.setdefault("reason", []).append(value)
        elif kind == "kernel":
            kernel = value
    return results


def parse_output(lines: Iterable[str], source: str) -> list[Result]:
    """Parses what one command read back from /proc/krping."""
    validator = Validator()
    messages = []
    for line_number, line in enumerate(lines, 1):
        try:
            messages.append(parse_message(line.strip(), validator))
        except ValueError as error:
            raise CannotTest(f"{source}, line {line_number}: {error}") from None
    return assemble_results(filter(None, messages))
