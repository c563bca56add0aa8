# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""usage: benchmark.py WORK-REGEX REPEAT

The part of "make bench" inside a guest. docs/performance.md has the method.
"""
from __future__ import annotations

import itertools
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

sys.path.insert(1, os.path.join(sys.path[0], ".."))

from krping_cli.module import Command  # noqa: E402
from krping_cli.results import Result  # noqa: E402

SERVER = os.environ.get("KRPING_REMOTE") or os.environ["KRPING_ADDR"]
HAS_DATAGRAMS = os.environ["KRPING_DRIVER"] != "siw"
# About how long one run is to take.
SECONDS = 0.3
# A profile of a test that spins would show its waiting as its work.
NO_SPINNING = "cq=event"

# The main figure, and for a latency its p99.9.
Sample = tuple[float, float]
Contender = Callable[[int], Sample]

ports = itertools.count(20000)
far_shell = subprocess.Popen([*shlex.split(os.environ.get("KRPING_SSH", "")), "bash"], text=True,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def at_server(script: str) -> None:
    assert far_shell.stdin and far_shell.stdout
    print(f"{{ {script}\n}} </dev/null >/dev/null 2>&1; echo", file=far_shell.stdin, flush=True)
    far_shell.stdout.readline()


def against_itself(server: str, client: str) -> tuple[str, float]:
    """The client's output and its time. A peer that fails or hangs gives nothing."""
    port = next(ports)
    at_server(f"{server} -p {port} & while kill -0 $! && "
              f"[[ $(rdma resource show cm_id) != *LISTEN*:{port}* ]]; do :; done")
    began = time.monotonic()
    try:
        output = subprocess.run([*client.split(), "-p", str(port)], stdout=subprocess.PIPE, text=True,
                                stderr=subprocess.STDOUT, timeout=20, check=True).stdout
        elapsed = time.monotonic() - began
    except subprocess.SubprocessError:
        output, elapsed = "", math.inf
    at_server("kill -KILL $!; wait $!")
    return output, elapsed


def krping(options: str) -> Result:
    result = Command(f"client,addr={SERVER},wait=10,timeout=30,{options}").run()[-1]
    if result["status"] != "ok":
        sys.exit(f"{options}: {result['reason']}")
    return result


def ours(options: str, key: str, count: int) -> Sample:
    result = krping(f"{options},count={count}")
    return result[key], result.get("lat_p999_ns", 0)


def our_connections(connections: int, _: int) -> Sample:
    return ours(f"conn,connections={connections}", "conns_per_s", 1)


def perftest(command: str, count: int) -> Sample:
    # Its count is for each QP.
    command = f"{command} -R -F -n {count // 128 * 32 if '-q 4' in command else count}"
    output, _ = against_itself(command, f"{command} {SERVER}")
    row = re.search(r"^ *\d+ +\d+((?: +[\d.]+)+) *\t*$", output.replace("\t", " "), re.M)
    if not row:
        return 0, 0
    figures = [float(word) for word in row[1].split()]
    if "_lat" in command:
        return figures[3] * 1e3, figures[6] * 1e3
    return figures[2] * 1e6, 0


def rping_seconds(size: int, count: int) -> float:
    common = f"rping -a {SERVER} -S {size} -C {count}"
    return against_itself(f"{common} -s", f"{common} -c -V")[1]


@cache
def rping_start_up() -> float:
    return statistics.median(rping_seconds(64, 1) for _ in range(3))


def rping(size: int, count: int) -> Sample:
    """It prints no rate, so its start-up is taken off its time."""
    return max(count / (rping_seconds(size, count + 1) - rping_start_up()), 0), 0


def cmtime(connections: int, _: int) -> Sample:
    output, _seconds = against_itself(f"cmtime -b {SERVER} -c {connections}",
                                      f"cmtime -s {SERVER} -c {connections}")
    steps = re.findall(r"^(?:create id|resolve addr|resolve route|create qp|connect) *: *([\d.]+)",
                       output, re.M)
    # It passes over connections that it cannot make, and still exits 0.
    if not steps or re.search("failure|error", output):
        return 0, 0
    return connections / sum(map(float, steps)) * 1e3, 0


@dataclass
class Work:
    name: str
    target: float
    ours: dict[str, Contender]
    theirs: dict[str, Contender]
    is_latency: bool = False
    profile: str = ""


def bandwidth(op: str, size: int, transport: str = "") -> Work:
    options = f"bw,op={op},size={size}" + ",ud" * bool(transport)
    command = f"ib_{op}_bw -s {size} -N" + " -c UD" * bool(transport)
    settings = {"": "", "qps=4": ",qps=4"} if not transport else {"": ""}
    their_settings = ("", "-l 32 -Q 32", "-l 32 -Q 32 -q 4")[:3 - bool(transport)]
    return Work(f"{transport} {op} {size} B, messages/s".strip(), 2,
                {name: partial(ours, options + more, "ops_per_s") for name, more in settings.items()},
                {flags: partial(perftest, f"{command} {flags}") for flags in their_settings},
                profile=options)


def latency(op: str, size: int, transport: str = "") -> Work:
    options = f"lat,op={op},size={size}" + ",ud" * bool(transport)
    command = f"ib_{op}_lat -s {size}" + " -c UD" * bool(transport)
    their_settings = ("",) if op == "read" else ("", f"-I {size}")
    return Work(f"{transport} {op} {size} B, mean ns".strip(), 1.2,
                {"": partial(ours, options, "lat_mean_ns")},
                {flags: partial(perftest, f"{command} {flags}") for flags in their_settings}, True,
                profile=f"{options},{NO_SPINNING}" if op != "write" else "")


def works() -> Iterator[Work]:
    for size, target in ((64, 5), (60000, 3)):
        settings: dict[str, Contender] = {name: partial(ours, f"size={size},{name}", "ops_per_s")
                                          for name in ("", NO_SPINNING)}
        yield Work(f"ping {size} B, rounds/s", target, settings, {"": partial(rping, size)},
                   profile=f"size={size},{NO_SPINNING}")
    for op, size in itertools.product(("write", "read", "send"), (64, 4096, 65536)):
        yield bandwidth(op, size)
    # Nothing was tuned at these sizes.
    yield from (bandwidth("write", 700), bandwidth("read", 3000), bandwidth("send", 24000))
    yield from (latency(op, 64) for op in ("write", "read", "send"))
    if HAS_DATAGRAMS:
        yield from (bandwidth("send", 64, "UD"), bandwidth("send", 1024, "UD"))
        yield latency("send", 64, "UD")
    for count in (100, 1000):
        yield Work(f"conn {count}, connections/s", 2,
                   {"": partial(our_connections, count)}, {"": partial(cmtime, count)})


def best(work: Work, contenders: dict[str, Contender], count: int) -> str:
    if len(contenders) == 1:
        return next(iter(contenders))
    trials = {name: contender(count)[0] for name, contender in contenders.items()}
    return max(trials, key=lambda name: 1 / trials[name] if work.is_latency and trials[name]
               else trials[name])


def cell(values: list[float], setting: str) -> str:
    middle = statistics.median(values)
    return f"{middle:,.0f} ±{(max(values) - min(values)) / 2 / middle:.0%} {setting}".strip()


@cache
def code_ranges() -> tuple[list[range], list[range]]:
    """The module's code with the comparison that it calls, and where an idle CPU is sampled."""
    found = subprocess.run(["grep", "-E", r" [tT] (memcmp|.*\[rdma_krping]|.*safe_halt)$",
                            "/proc/kallsyms"], capture_output=True, text=True, check=True).stdout

    def starts(ending: str) -> list[int]:
        return [int(line[:16], 16) for line in found.splitlines() if line.endswith(ending)]

    module, memcmp = starts("]"), starts("memcmp")[0]
    return ([range(min(module), max(module)), range(memcmp, memcmp + 128)],
            [range(start, start + 32) for start in starts("safe_halt")])


def own_share(options: str) -> str:
    """Of the samples in which a CPU is not idle, those in the module's own code."""
    subprocess.run(["perf", "record", "-q", "-B", "-N", "--no-bpf-event", "--synth=no", "-a", "-e",
                    "cpu-clock:k", "-F", "999", "-o", "/run/perf.data", "dash", "-c",
                    f"echo client,addr={SERVER},{options} >/proc/krping"],
                   capture_output=True, check=True)
    script = subprocess.run(["perf", "script", "-i", "/run/perf.data", "-F", "ip", "-G"],
                            capture_output=True, text=True, check=True).stdout
    own, idle = code_ranges()
    busy = [ip for word in script.split() for ip in [int(word, 16)]
            if not any(ip in place for place in idle)]
    return f"{sum(ip in place for ip in busy for place in own) / len(busy):.1%}"


def measure(work: Work, repeat: int) -> str:
    first = next(iter(work.ours.values()))(100)[0]
    count = 1000 if work.is_latency else max(int(first * SECONDS) // 128 * 128, 256)
    if work.name.startswith("ping"):
        count = max(count // 2, 100)
    our_name, their_name = best(work, work.ours, count), best(work, work.theirs, count)
    pairs = [(work.ours[our_name](count), work.theirs[their_name](count)) for _ in range(repeat)]
    mine = [pair[0] for pair in pairs]
    theirs = [pair[1] for pair in pairs if pair[1][0] > 0]
    cells = [work.name, cell([sample[0] for sample in mine], our_name)]
    if not theirs:
        return " | ".join([*cells, "fails", "", "", ""])
    a, a_tail, b, b_tail = (statistics.median(sample[i] for sample in side)
                            for side in (mine, theirs) for i in (0, 1))
    ratio = b / a if work.is_latency else a / b
    notes = [f"p99.9 {b_tail / a_tail:.2f}x"] if work.is_latency else []
    if work.profile and os.environ.get("KRPING_REMOTE") is None:
        notes.append(f"own CPU {own_share(f'{work.profile},{our_name},count={max(2 * count, 2000)}')}")
    return " | ".join([*cells, cell([sample[0] for sample in theirs], their_name), f"{ratio:.2f}x",
                       f"{work.target}x", ", ".join(notes)])


def free_kib() -> int:
    """With the pages on each CPU's own list, which MemFree leaves out."""
    zones = Path("/proc/zoneinfo").read_text()
    return 4 * sum(map(int, re.findall(r"^ +(?:pages free|count:) +(\d+)", zones, re.M)))


def held_kib(connections: int) -> int:
    """What this guest's kernel has in use while that many connections talk."""
    # The last run's memory comes back a little after its end.
    time.sleep(2)
    before = free_kib()
    command = f"client,addr={SERVER},conn,connections={connections},count=0"
    with subprocess.Popen(["dash", "-c", f"echo {command} >/proc/krping"]) as writer:
        while writer.poll() is None and not re.search(r"^\d+-\S+ [1-9]",
                                                      Path("/proc/krping").read_text(), re.M):
            time.sleep(0.05)
        held = before - free_kib()
        writer.kill()
    return held


def growth(repeat: int) -> None:
    print("\n| Connections | Whole run, µs each | Memory, KiB each |\n|---|---|---|")
    for count in (200, 2000):
        times = [ours(f"conn,connections={count}", "elapsed_ns", 1)[0] / 1e3 / count
                 for _ in range(repeat)]
        memory = [held_kib(count) / count for _ in range(repeat)]
        print(f"| {count} | {cell(times, '')} | {cell(memory, '')} |", flush=True)


def main() -> None:
    at_server(f"echo server,addr={SERVER},persistent,timeout=30{',ud' * HAS_DATAGRAMS} "
              ">/proc/krping &")
    print("| Work | krping | Peer | Ratio | Target | Note |\n|---|---|---|---|---|---|")
    for work in works():
        if re.search(sys.argv[1], work.name):
            print(f"| {measure(work, int(sys.argv[2]))} |", flush=True)
    if re.search(sys.argv[1], "conn growth"):
        growth(int(sys.argv[2]))
    at_server("echo stop >/proc/krping")


main()
