# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping COMMAND"""
from __future__ import annotations

import argparse
import re
import sys

from . import FAILED, INTERRUPTED, PASSED, CannotTest, show
from .causes import get_exit_status
from .module import Command
from .results import Result


def run_here(command: Command) -> list[Result]:
    if not sys.stderr.isatty():
        return command.run()
    from .progress import progress

    with progress():
        return command.run()


def has_option(text: str, *names: str) -> bool:
    return any(option.partition("=")[0].strip().lower() in names for option in text.split(","))


def run_against(host: str, text: str) -> tuple[Command, list[Result]]:
    from .remote import End, address_of

    if has_option(text, "server", "loopback"):
        raise CannotTest("with --server this end is the client, so name no other role")
    if not has_option(text, "addr", "addr6"):
        text = f"addr={address_of(host)},{text}"
    is_multicast = has_option(text, "mcast")
    command = Command(f"client,{text}")
    if is_multicast:
        # Its addr is each end's own.
        from .devices import local_address

        command.text += f",addr={local_address(address_of(host))}"
    far_text = ",".join(option for option in text.split(",") if not has_option(option, "client"))
    with End(host, f"server,{far_text}") as far:
        if not far.await_listening():
            return command, far.finish()
        results = run_here(command)
        if is_multicast and not command.errno:
            results += far.finish()
    return command, results


def main(args: argparse.Namespace) -> int:
    # Blanks separate options here, except around "=".
    text = ",".join(re.sub(r"\s*=\s*", "=", " ".join(args.options)).split())
    if args.server:
        command, results = run_against(args.server, text)
    else:
        command = Command(text)
        results = run_here(command)
    if not results:
        for line in command.lines:
            print(line)
        return PASSED
    (show.print_json if args.json else show.print_csv if args.csv else show.print_tables)(results)
    for result in results:
        if result["status"] != "ok":
            far = args.server and result.get("role", "server") == "server"
            show.explain(result, f"{args.server}: " if far else "")
    # Ctrl-C is the normal way to end a persistent server, and must not hide its failed clients.
    status = get_exit_status(results[-1])
    return INTERRUPTED if command.interrupted and status != FAILED else status
