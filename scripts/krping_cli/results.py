# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One result: parsing its key=value pairs, and validating its keys."""
from __future__ import annotations

import os
import re
from typing import Any

FORMAT = 1

Result = dict[str, Any]
Case = dict[str, str]

MAX_INTEGER = 2 ** 64 - 1
STATUSES = ("ok", "fail", "unsupported", "refused", "stopped")
METRIC_SUFFIXES = ("_ns", "_per_s", "_pct")
INTEGER_KEYS = frozenset((
    "format", "size", "count", "errno", "qps", "lost", "duplicates", "receivers",
    "checks", "passed", "faulty", "skipped", "suite_run", "suite_runs",
))
TEXT_KEYS = frozenset((
    "status", "test", "op", "transport", "role", "direction", "kernel", "driver", "reason", "cause",
    "requested",
))

# What the user asked for. `count` is an option only without `duration`.
OPTION_KEYS = (
    "transport", "test", "op", "size", "direction", "role", "protocol", "count", "duration",
    "interval", "connections", "qps", "threads", "cq", "mem_mode", "srq", "validate", "duplex",
    "simple", "server_inv", "read_inv", "local_dma_lkey", "tos", "ack_timeout", "retry", "rnr_retry",
)
# The values in effect, which the module or the device may choose. `requested` has the user's.
ADJUSTABLE_KEYS = ("txdepth", "batch", "inline", "rd_atomic")
DEVICE_KEYS = ("dev", "driver", "mtu")
SCALAR_KEYS = frozenset((*OPTION_KEYS, *ADJUSTABLE_KEYS, *DEVICE_KEYS, "firmware"))

ESCAPE = re.compile(r"\\x([0-9a-f]{2})")


def unescape(text: str) -> str:
    return ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "\\" in text else text


def parse_pairs(text: str) -> Result:
    # Quotes within a text are escaped, so every other part is a text.
    parts = text.split('"')
    plain = "_".join(parts[::2])
    words = plain.replace("=", " ").split()
    if len(words) != 2 * plain.count("=") or not len(parts) % 2:
        raise ValueError("it is cut short, or holds something other than key=value pairs")
    keys, values = words[::2], words[1::2]
    pairs: Result = dict(zip(keys, [int(value) if value.isdecimal() else value for value in values]))
    if "dev" in pairs:
        pairs["dev"] = unescape(values[keys.index("dev")])
    for before, value in zip(parts[::2], parts[1::2]):
        pairs[before[before.rfind(" ") + 1:-1]] = unescape(value)
    return pairs


def parse_result(text: str) -> Result:
    result = parse_pairs(text)
    if ("firmware" if result.get("status") == "ok" else "reason") not in result:
        raise ValueError("the result is cut short; was the line wrapped?")
    if result.get("status") not in STATUSES:
        raise ValueError("the result has no known status")
    return result


def is_integer(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_INTEGER


def is_histogram(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(bucket, list) and len(bucket) == 3 and all(map(is_integer, bucket)) for bucket in value)


def are_cases(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(case, dict) and case.get("status") in ("ok", "fail", "skip")
        and isinstance(case.get("reason", ""), str) for case in value.values())


def is_integer_key(key: str) -> bool:
    return key in INTEGER_KEYS or key.endswith(METRIC_SUFFIXES)


def validate_value(key: str, value: Any) -> None:
    """A key that nothing reads may have any value."""
    if key == "histogram":
        is_valid = is_histogram(value)
    elif key == "cases":
        is_valid = are_cases(value)
    elif is_integer_key(key):
        is_valid = is_integer(value)
    elif key in TEXT_KEYS:
        is_valid = isinstance(value, str)
    else:
        is_valid = key not in SCALAR_KEYS or isinstance(value, (str, int))
    if not is_valid:
        raise ValueError(f"{key[:40]} cannot be {repr(value)[:40]}")


class Validator:
    """Caches the keys and types that passed, since most results repeat those of an earlier one."""

    def __init__(self) -> None:
        self.integer_keys: dict[tuple[object, ...], list[str]] = {}

    def validate_result(self, result: Result) -> Result:
        signature = (*result, *map(type, result.values()))
        keys = self.integer_keys.get(signature)
        if keys and "histogram" not in result and "cases" not in result:
            values = sorted(map(result.__getitem__, keys))
            if values[0] >= 0 and values[-1] <= MAX_INTEGER:
                return result
        for key, value in result.items():
            validate_value(key, value)
        self.integer_keys[signature] = list(filter(is_integer_key, result))
        return result

    def validate_saved_result(self, value: Any) -> Result:
        if not isinstance(value, dict) or "format" not in value or value.get("status") not in STATUSES:
            raise ValueError("this JSON value is not one of krping's results")
        if is_integer(value["format"]) and value["format"] > FORMAT:
            raise ValueError(f"format {value['format']} is from a later release of krping")
        return self.validate_result(value)


def stamp(result: Result, kernel: str = "") -> Result:
    """Adds what a saved result carries beyond the module's line."""
    return {"format": FORMAT, **result, "kernel": kernel or os.uname().release}
