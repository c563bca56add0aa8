# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The first lines of kernel reports: WARN, BUG, oopses, sanitizers, lockdep and stalls."""
from __future__ import annotations

import re
from collections.abc import Iterable

# Most lines have none of these words, and are not searched further.
KEYWORD = re.compile("BUG|WARNING: |UBSAN: |INFO: |Oops|protection fault|Unable to|Internal error|panic")

# The prefix of a line is unknown, so these match only what no other program prints.
REPORT = re.compile(
    r"(?<![\w'\"`])(?:"
    r"WARNING: (?:CPU: \d+|at \S+:\d+|\S+:\d+ at |possible (?:circular|recursive|irq) lock"
    r"|inconsistent lock state|suspicious RCU usage|bad (?:unlock|contention)|held lock freed"
    r"|lock held when|Nested lock|\S+ still has locks held|\S+-safe -> )"
    r"|BUG: (?:K[A-Z]+: |kernel NULL|unable to handle|sleeping function|scheduling while|spinlock "
    r"|soft lockup|Bad page|Invalid wait context|workqueue |using \w+\(\) in preemptible)"
    r"|BUG \S+ \((?:Not tainted|Tainted)|kernel BUG at |UBSAN: [\w-]+ in "
    r"|Oops(?:: | - |\[#| \[#)|Internal error: .{0,80}\[#\d|Unable to handle kernel "
    r"|general protection fault(?:, |: [0-9a-f]{4})|Kernel panic - not syncing"
    r"|INFO: (?:trying to register non-static key|task .{1,40} blocked |rcu_\w+ (?:self-)?detected )"
    r").*")
# Any other "BUG: " must start the message, after a timestamp, a log level or syslog's "kernel: ".
GENERIC_REPORT = re.compile(r"(?:^|[\]>;|] ?|\dZ? | : |kernel: )\[? ?(BUG: .*)")
# These continue a report that has a more specific first line.
CONTINUATIONS = ("Oops", "Internal error", "Kernel panic")

QUOTATION = re.compile(r"the kernel logged '([^']+)")
# What differs between two occurrences: tasks, modules, compiler suffixes, addresses and numbers.
VARIABLE_TEXT = re.compile(r"(?<=^INFO: task ).*|(?<=^BUG: scheduling while atomic).*|,? (?:on )?CPU#.*"
                           r"| \[.*|\+0x.*|\.(?:isra|constprop|part|cold)|[0-9a-f?]{8,}|0x[0-9a-f?]+|\d+")


def find_report(line: str) -> str:
    """Returns `line` without its prefix if it starts a report, else ""."""
    if not KEYWORD.search(line):
        return ""
    if found := REPORT.search(line):
        return found[0]
    return found[1] if (found := GENERIC_REPORT.search(line)) else ""


def get_signature(report: str) -> str:
    """Is equal for the same report in another boot or another build."""
    return VARIABLE_TEXT.sub("", report.removeprefix("watchdog: ").removeprefix("rcu: ")).strip()


class Quotations:
    """The reports that reasons quote. The module truncates a long line, so they match by prefix."""

    def __init__(self, reasons: Iterable[str]) -> None:
        self.signatures = {get_signature(quotation)
                           for reason in reasons for quotation in QUOTATION.findall(reason)} - {""}
        self.lengths = set(map(len, self.signatures))

    def __contains__(self, signature: str) -> bool:
        return any(signature[:length] in self.signatures for length in self.lengths)
