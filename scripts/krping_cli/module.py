# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running one command through /proc/krping."""
from __future__ import annotations

import ctypes
import errno
import os
import signal

from . import CannotTest
from .messages import parse_output
from .results import Result, stamp

PROC = "/proc/krping"
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def load_module() -> None:
    import subprocess

    path = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
    done = subprocess.run(["modprobe", "rdma_krping"], capture_output=True, text=True,
                          env={**os.environ, "PATH": path}, check=False)
    if done.returncode:
        raise CannotTest(f"cannot load the module: {done.stderr.strip()}; "
                         "install it with 'make install' or the package krping-dkms")


class Command:
    """One write, and what it reports."""

    def __init__(self, text: str) -> None:
        if os.geteuid():
            raise CannotTest("commands need root")
        if not os.path.exists(PROC):
            load_module()
        self.text = text
        self.errno = 0
        self.interrupted = False
        self.lines: list[str] = []

    def note_signal(self, *_: object) -> None:
        self.interrupted = True

    def write(self, descriptor: int) -> None:
        # os.write() would answer EINTR by running the command again.
        libc = ctypes.CDLL(None, use_errno=True)
        data = os.fsencode(self.text)
        # A signal that was ignored at start, as under nohup, stays ignored.
        handlers = {number: signal.signal(number, self.note_signal) for number in ENDING_SIGNALS
                    if signal.getsignal(number) != signal.SIG_IGN}
        if libc.write(descriptor, data, ctypes.c_size_t(len(data))) < 0:
            self.errno = ctypes.get_errno()
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def run(self) -> list[Result]:
        descriptor = os.open(PROC, os.O_RDWR)
        with open(descriptor, encoding="ascii", errors="replace") as output:
            self.write(descriptor)
            if self.errno == errno.EPERM:
                raise CannotTest("commands need CAP_NET_ADMIN in the first user namespace")
            self.lines = output.read().splitlines()
        results = [stamp(result) for result in parse_output(self.lines, PROC)]
        if self.errno and not results:
            raise OSError(self.errno, os.strerror(self.errno), PROC)
        return results
