# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs the krping command on a mock /proc/krping: mock_module.py REPLIES ARGUMENT...

REPLIES is a JSON list with the output of each command; the last repeats. A line such as
"SIGHUP" in it is not output, but sent to this process during the write.
"""
import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import support  # noqa: F401
from krping_cli import devices, main, module

replies = json.loads(sys.argv[1])


def write_command(*_):
    lines = replies.pop(0) if len(replies) > 1 else replies[0]
    Path(module.PROC).write_text("".join(f"{line}\n" for line in lines if not line.startswith("SIG")))
    for name in (line for line in lines if line.startswith("SIG")):
        signal.raise_signal(signal.Signals[name])
    return 0


module.PROC = "proc"
Path(module.PROC).touch()
with mock.patch("ctypes.CDLL", return_value=mock.Mock(write=write_command)), \
        mock.patch.object(os, "geteuid", return_value=0), mock.patch.object(devices, "counters", dict):
    sys.exit(main.main(sys.argv[2:]))
