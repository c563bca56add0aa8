# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping suite: the checks and standard benchmarks, repeated, into one file."""
from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TextIO

from . import FAILED, PASSED, UNTESTED, CannotTest, devices, show
from .causes import get_cause, get_exit_status
from .metrics import get_main_metric
from .module import Command
from .remote import End, address_of
from .results import Result
from .units import figure, printable

QUICK = ("rlat", "bw,size=64K", "bw,op=send,size=64")
BENCHMARKS = QUICK + (
    "ping", "wlat", "slat", "bw,size=64", "bw,size=4K", "bw,op=read,size=4K",
    "bw,op=read,size=64K", "bw,op=send,size=64K", "fr", "conn,connections=32",
)
DATAGRAMS = ("ud,lat", "ud,bw")

# Counters that only say how much was sent are saved, and not shown.
TROUBLE = re.compile("retr|err|dup|seq|rnr|timeout|nak|drop|discard|lost")

STALL_SAMPLE_NS = 50_000_000
MIN_STALL_NS = 1_000_000

Runner = Callable[[str], list[Result]]


def run_here(text: str) -> list[Result]:
    command = Command(text)
    results = command.run()
    if command.interrupted:
        raise KeyboardInterrupt
    return results


def run_there(host: str, text: str) -> list[Result]:
    with End(host, text) as end:
        end.await_listening()
        return end.finish()


def start_server(stack: ExitStack, host: str | None, where: str) -> None:
    """With datagrams, unless the device has none."""
    for extra in (",ud", ""):
        end = stack.enter_context(End(host, f"server,persistent,{where}{extra}"))
        if end.await_listening():
            return
        result = end.finish()[-1]
        if result["status"] != "unsupported":
            break
    raise CannotTest(f"{end.host}: {result['reason']}")


def directions(args: argparse.Namespace, stack: ExitStack) -> dict[str, Runner]:
    if not args.server:
        address = args.addr or devices.first_address()
        return {"": lambda test: run_here(f"loopback,addr={address},{test}")}
    theirs = args.addr or address_of(args.server)
    if "%" in theirs:
        raise CannotTest("both directions need an address that is not link-local")
    far, near = (f"addr={address},port={args.port}"
                 for address in (theirs, devices.local_address(theirs)))
    start_server(stack, args.server, far)
    start_server(stack, None, near)
    return {
        "forward": lambda test: run_here(f"client,{far},{test}"),
        "reverse": lambda test: run_there(args.server, f"client,{near},{test}"),
    }


def plan(args: argparse.Namespace) -> Iterator[str]:
    """Repeats go round, so that a slow spell widens the noise instead of hitting one test."""
    yield "check=send" if args.quick else "check"
    for _ in range(args.repeat):
        for test in QUICK if args.quick else BENCHMARKS + DATAGRAMS:
            yield f"{test},duration=1" + (",histogram" if "lat" in test else "")


def summary(result: Result) -> str:
    if "checks" in result and get_cause(result) in ("", "check_failed"):
        return f"{result['passed']} passed, {result['faulty']} failed, {result['skipped']} skipped"
    metric = get_main_metric(result)
    if result["status"] != "ok" or not metric:
        return f"{result['status']}: {printable(result.get('reason', ''))}"
    return figure(metric, result[metric])


def measure_stall_pct() -> int:
    """Returns the share of a busy loop in which another task, or a guest's host, had the CPU."""
    start = previous = time.monotonic_ns()
    stalled_ns = 0
    while previous - start < STALL_SAMPLE_NS:
        now = time.monotonic_ns()
        if now - previous >= MIN_STALL_NS:
            stalled_ns += now - previous
        previous = now
    return 100 * stalled_ns // (previous - start)


def measure(runner: Runner, direction: str, test: str) -> Result:
    # Sampled before the run, so that the driver's own load does not count.
    stall_pct = measure_stall_pct()
    before = devices.counters()
    result = runner(test)[-1]
    result["stall_pct"] = stall_pct
    result["counters"] = {name: value - before[name] for name, value in devices.counters().items()
                          if value != before.get(name, value)}
    if direction:
        result["direction"] = direction
    return result


def run_all(args: argparse.Namespace, runners: dict[str, Runner], output: TextIO) -> list[Result]:
    """Numbers the results, so that compare notices a suite that did not finish."""
    results: list[Result] = []
    runs = list(itertools.product(plan(args), runners))
    for run_number, (test, direction) in enumerate(runs, 1):
        result = measure(runners[direction], direction, test)
        result.update(suite_run=run_number, suite_runs=len(runs))
        print(json.dumps(result), file=output, flush=True)
        if result["status"] != "unsupported" and get_exit_status(result) == UNTESTED:
            show.explain(result)
            raise CannotTest(f"the suite cannot go on; the results so far are in {output.name}")
        name = f"{test.partition(',duration')[0]} {direction}"
        print(f"[{run_number:2}/{len(runs)}] {name:30} {summary(result)}", flush=True)
        results.append(result)
    return results


def report_counters(results: list[Result]) -> None:
    """The checks provoke errors on purpose, so theirs are left out."""
    totals: Counter[str] = Counter()
    for result in results:
        if result.get("test") != "check":
            totals.update(result["counters"])
    for name, value in sorted(totals.items()):
        if TROUBLE.search(name.rpartition("/")[2]):
            print(printable(f"During the benchmarks {name} rose by {value}."))


def main(args: argparse.Namespace) -> int:
    path = args.output or f"krping-{os.uname().release}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    with ExitStack() as stack:
        runners = directions(args, stack)
        # Before the file is opened, so that a suite that cannot run leaves an old one whole.
        direction, runner = next(iter(runners.items()))
        probe = measure(runner, direction, "slat,count=1,simple")
        if get_exit_status(probe) == UNTESTED:
            show.explain(probe)
            return UNTESTED
        with open(path, "w" if args.output else "x", encoding="ascii") as output:
            # A failure may not repeat: WARN_ON_ONCE() reports only in the first run.
            results = [probe] if probe["status"] == "fail" else []
            if results:
                show.explain(probe)
                print(json.dumps(probe), file=output, flush=True)
            results += run_all(args, runners, output)
    report_counters(results)
    print(f"The results are in {path}.")
    failures = [result for result in results if result["status"] == "fail"]
    if failures:
        print(f"krping: {len(failures)} of {len(results)} runs failed", file=sys.stderr)
    return FAILED if failures else PASSED
