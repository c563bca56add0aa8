# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Figures in human units, and tables of them."""
from __future__ import annotations

from collections.abc import Sequence


def scaled(value: float, units: Sequence[str]) -> str:
    """Three significant digits, and the unit that goes with them."""
    for unit in units:
        if value < 999.5 or unit == units[-1]:
            break
        value /= 1000
    whole = value >= 99.95 or (unit == units[0] and value == int(value))
    return f"{value:.{0 if whole else 1 if value >= 9.995 else 2}f} {unit}"


def amount(value: float) -> str:
    return scaled(value, ("", "k", "M", "G", "T", "P"))


def rate(bytes_per_s: float) -> str:
    return amount(bytes_per_s) + "B/s"


def duration(ns: float) -> str:
    return scaled(ns, ("ns", "us", "ms", "s"))


def size(count: int) -> str:
    """As size= takes it."""
    for shift, suffix in ((20, "M"), (10, "K")):
        if count and not count % (1 << shift):
            return f"{count >> shift}{suffix}"
    return str(count)


def figure(key: str, value: float) -> str:
    if key.endswith("bytes_per_s"):
        return rate(value)
    if key.endswith("_per_s"):
        return amount(value) + "/s"
    if key.endswith("_ns"):
        return duration(value)
    if key.endswith("_pct"):
        return f"{value:.0f}%"
    return size(int(value)) if key == "size" else f"{value:.0f}"


def printable(text: object) -> str:
    """A peer's or a file's text must not drive the terminal."""
    string = str(text)
    if string.isprintable():
        return string
    return "".join(c if c.isprintable() else f"\\x{ord(c):02x}" for c in string)


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = ()) -> str:
    """Columns are aligned to the right, except those in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(cell.ljust(width) if i in left else cell.rjust(width)
                  for i, (cell, width) in enumerate(zip(row, widths))).rstrip()
        for row in cells)
