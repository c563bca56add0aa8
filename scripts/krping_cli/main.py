# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Arguments and exit status. Each subcommand is imported only when it runs."""
from __future__ import annotations

import argparse
import importlib
import os
import signal
import sys
from typing import NoReturn

from . import INTERRUPTED, UNTESTED, VERSION, CannotTest
from .units import printable

OVERVIEW = """\
commands:
  krping loopback,addr=ADDRESS,bw,size=64..1M   run the module's own command
  krping --server HOST bw                       the same, against HOST
  krping help                                   list the module's options
  krping devices                                list RDMA devices and their addresses
  krping suite                                  run the checks and benchmarks into a file
  krping compare OLD NEW                        show what changed between two files
  krping plot FILE...                           draw bandwidth and latency

It exits 0 for a pass, 1 for a failed test or a regression, and 125 if it could not test
or a comparison is inconclusive.
"""
SERVER_HELP = "start the other end on HOST, over ssh"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The usual status, 2, would tell "git bisect run" that the kernel is bad.
        raise CannotTest(f"{message}; see '{self.prog} --help'")


def positive(text: str) -> int:
    if not 1 <= int(text) < 2 ** 32:
        raise ValueError(text)
    return int(text)


def run_parser() -> Parser:
    parser = Parser(prog="krping", epilog=OVERVIEW,
                    description="Tests and measures RDMA from inside the kernel.",
                    formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("options", nargs="+", metavar="COMMAND",
                        help="the module's options, separated by commas or blanks")
    parser.add_argument("--server", metavar="HOST", help=SERVER_HELP)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object a line")
    form.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--version", action="version", version=f"krping {VERSION}")
    return parser


def devices_parser() -> Parser:
    parser = Parser(prog="krping devices", description="Lists RDMA ports and their addresses.")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    return parser


def suite_parser() -> Parser:
    parser = Parser(prog="krping suite", description="Runs the checks and standard benchmarks.")
    parser.add_argument("--addr", help="the address to test (default: HOST's, or the first here)")
    parser.add_argument("--server", metavar="HOST", help=SERVER_HELP + "; test both directions")
    parser.add_argument("--port", type=positive, default=7174, help="for --server (default: 7174)")
    parser.add_argument("--repeat", type=positive, default=5, metavar="N",
                        help="runs of each benchmark, which give its noise (default: 5)")
    parser.add_argument("--quick", action="store_true",
                        help="only the checks of sending, and three benchmarks")
    parser.add_argument("-o", "--output", metavar="FILE",
                        help="default: a new file, named after the kernel and the time")
    return parser


def compare_parser() -> Parser:
    parser = Parser(prog="krping compare", description="Compares saved results or kernel logs.")
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--threshold", type=positive, default=10, metavar="PERCENT",
                        help="the largest slowdown that passes (default: 10)")
    return parser


def plot_parser() -> Parser:
    parser = Parser(prog="krping plot", description="Draws saved results or kernel logs.")
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("-o", "--output", default="krping.png", metavar="IMAGE",
                        help="PNG, SVG or PDF, by its name (default: krping.png)")
    return parser


SUBCOMMANDS = {
    "devices": devices_parser,
    "suite": suite_parser,
    "compare": compare_parser,
    "plot": plot_parser,
}


def dispatch(arguments: list[str]) -> int:
    name = arguments[0].lower() if arguments else ""
    if name in SUBCOMMANDS:
        args = SUBCOMMANDS[name]().parse_intermixed_args(arguments[1:])
    elif arguments:
        name, args = "run", run_parser().parse_intermixed_args(arguments)
    else:
        run_parser().print_help(sys.stderr)
        return UNTESTED
    status: int = importlib.import_module(f"{__package__}.{name}").main(args)
    sys.stdout.flush()
    return status


def main(arguments: list[str]) -> int:
    try:
        return dispatch(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except CannotTest as trouble:
        print(printable(f"krping: {trouble}"), file=sys.stderr)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(printable(f"krping: {subject}{error.strerror}"), file=sys.stderr)
    return UNTESTED
