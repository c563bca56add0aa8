# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The output of compare, and the counts that decide its exit status."""
from __future__ import annotations

from .units import printable


class Findings:
    def __init__(self) -> None:
        self.compared_count = 0
        self.inconclusive_count = 0
        self.regressions: list[str] = []

    def add_note(self, word: str, text: str) -> None:
        print(printable(f"{word:11} {text}"))

    def add_regression(self, text: str) -> None:
        self.regressions.append(text)
        self.add_note("REGRESSION", text)

    def add_inconclusive(self, word: str, text: str) -> None:
        """For whatever leaves it unproven that NEW is no worse."""
        self.inconclusive_count += 1
        self.add_note(word, text)
