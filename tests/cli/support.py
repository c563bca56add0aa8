# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Builders of the module's lines, and a test case that runs the krping command."""
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TEST_DIRECTORY = Path(__file__).resolve().parent
SCRIPTS = TEST_DIRECTORY.parents[1] / "scripts"
sys.path.insert(0, str(SCRIPTS))

WARNING = "WARNING: CPU: 0 PID: 71 at drivers/infiniband/sw/rxe/rxe_qp.c:12 rxe_qp_error+0x1c/0x40 [rdma_rxe]"
KASAN = "BUG: KASAN: slab-use-after-free in rxe_completer+0x2a/0x90 [rdma_rxe]"
OOPS = ["BUG: kernel NULL pointer dereference, address: 0000000000000008", "Oops: 0000 [#1] SMP"]


def make_result(**pairs):
    """A key whose value is None is left out."""
    pairs = {"id": 1, "status": "ok", **pairs, "driver": "siw", "mtu": pairs.get("mtu", 1500)}
    text = " ".join(f"{key}={value}" for key, value in pairs.items() if value is not None)
    return f'result {text} firmware=""'


def make_bw(rate, **pairs):
    return make_result(**{"test": "bw", "op": "write", "size": 4096, "count": 500, "qps": 1,
                          "bytes_per_s": rate and int(rate), **pairs})


def make_lat(median, p99, **pairs):
    return make_bw(None, test="lat", lat_p50_ns=median, lat_p99_ns=p99, **pairs)


def make_failure(status="fail", errno=5, cause=None, reason="why", **pairs):
    line = make_result(**{"status": status, "test": "bw", "op": "write", "size": 4096, **pairs})
    return line + (f" cause={cause}" if cause else "") + f' errno={errno} reason="{reason}"'


def make_check(outcomes, run_id=2):
    """Returns the lines of a run. `outcomes` maps a check's name to "ok", "fail" or "skip"."""
    lines = []
    for number, (name, outcome) in enumerate(outcomes.items(), 1):
        lines.append(f"# {name} judges the client")
        if outcome == "fail":
            lines += [f"#   rule: rule of {name}", f"#   at the client: reason of {name}"]
        lines.append(f"{'not ' * (outcome == 'fail')}ok {number} {name}" + " # SKIP no" * (outcome == "skip"))
    failed = [name for name, outcome in outcomes.items() if outcome == "fail"]
    statuses = list(outcomes.values())
    pairs = dict(id=run_id, test="check", op=None, size=None, checks=len(outcomes),
                 passed=statuses.count("ok"), faulty=len(failed), skipped=statuses.count("skip"))
    if not failed:
        return [*lines, make_result(**pairs)]
    reason = f"{len(failed)} of {len(outcomes)} checks failed, and the first is {failed[0]}"
    return [*lines, make_failure(reason=reason, **pairs)]


def make_start(run_id):
    return f'run {run_id}: siw0 port 1, driver siw, firmware "", iWARP, MTU 1500'


def make_log(*lines):
    return [f"[   12.{index:06}] krping: {line}" for index, line in enumerate(lines)]


def load_fixture(name):
    return [json.loads(line) for line in (TEST_DIRECTORY / name).read_text().splitlines()]


class CommandTestCase(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def save_file(self, name, lines):
        """`lines` is bytes, or a list of lines and saved results."""
        data = lines if isinstance(lines, bytes) else "\n".join(
            line if isinstance(line, str) else json.dumps(line) for line in lines).encode()
        (self.directory / name).write_bytes(data)
        return name

    def run_program(self, *command):
        process = subprocess.run(command, cwd=self.directory, text=True, timeout=120,
                                 stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertNotIn("Traceback", process.stdout)
        self.assertNotIn("\x1b", process.stdout)
        return process.returncode, process.stdout

    def run_krping(self, *arguments):
        return self.run_program(SCRIPTS / "krping", *arguments)

    def assert_compare(self, old, new, expected_status, pattern=""):
        status, output = self.run_krping("compare", self.save_file("old", old), self.save_file("new", new))
        self.assertEqual(status, expected_status, output)
        self.assertRegex(output, pattern or "compared")
        return output
