# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A line of live progress on a terminal, from the counters in /proc/krping."""
from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .module import ENDING_SIGNALS, PROC
from .units import amount, rate

PERIOD = 0.5


def running_ends() -> dict[int, list[str]]:
    """The first line of each run, split into words."""
    ends: dict[int, list[str]] = {}
    with open(PROC, encoding="ascii", errors="replace") as lines:
        for line in lines:
            if line.startswith("result "):
                break
            words = line.split()
            ends.setdefault(int(words[0].partition("-")[0]), words)
    return ends


def show(others: set[int], done: threading.Event) -> None:
    began = time.monotonic()
    before = 0
    while not done.wait(PERIOD):
        ours = [words for run, words in sorted(running_ends().items()) if run not in others]
        if not ours:
            continue
        if len(ours[0]) == 2:
            state = "listening" if ours[0][1] == "listen" else "connecting"
        else:
            moved, messages = sum(map(int, ours[0][1::2])), sum(map(int, ours[0][2::2]))
            # Each size counts from 0 again.
            speed = (moved - before if moved >= before else moved) / PERIOD
            state = f"{messages:,} messages, {amount(moved)}B, {rate(speed)}"
            before = moved
        print(f"\r\x1b[K{time.monotonic() - began:.0f} s: {state}", end="", file=sys.stderr,
              flush=True)
    print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=show, args=(set(running_ends()), done))
    # Only a signal to the writing thread ends the run.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield
    finally:
        done.set()
        thread.join()
