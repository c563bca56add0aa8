# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping devices, and what else iproute2 knows."""
from __future__ import annotations

import argparse
import glob
import json
import os
import subprocess
from typing import Any

from . import PASSED, CannotTest
from .units import table


def ask(tool: str, *arguments: str) -> Any:
    path = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
    done = subprocess.run([tool, "-j", *arguments], capture_output=True, errors="surrogateescape",
                          env={**os.environ, "PATH": path}, check=False)
    if done.returncode:
        raise CannotTest(f"{tool} {' '.join(arguments)}: {done.stderr.strip()}")
    # iproute2 leaves most control characters in a device name unescaped.
    return json.loads(done.stdout or "[]", strict=False)


def usable(address: dict[str, Any], link: str) -> str:
    """As addr= takes it."""
    is_link_local = address["family"] == "inet6" and address["scope"] == "link"
    return f"{address['local']}%{link}" if is_link_local else str(address["local"])


def links_of(port: dict[str, Any], links: dict[str, Any]) -> list[str]:
    """Its own link and the VLANs on that. An InfiniBand port names none, and has IPoIB's."""
    own = [port["netdev"]] if "netdev" in port else [
        name for name in links
        if glob.glob(f"/sys/class/net/{glob.escape(name)}/device/infiniband/{glob.escape(port['ifname'])}")]
    return [name for name, link in links.items() if name in own or link.get("link") in own]


def ports() -> list[dict[str, Any]]:
    if not os.path.isdir("/sys/class/infiniband"):
        return []
    links = {link["ifname"]: link for link in ask("ip", "address") if link}
    found = []
    for port in ask("rdma", "link"):
        names = links_of(port, links)
        found.append({
            "dev": port["ifname"], "port": port["port"], "state": port["state"].lower(),
            "links": names, "mtu": links[names[0]]["mtu"] if names else 0,
            "addresses": [usable(address, name) for name in names
                          for address in links[name]["addr_info"] if address],
        })
    return found


NO_DEVICE = "there is no RDMA device; 'rdma link add rxe0 type rxe netdev LINK' makes one in software"


def first_address() -> str:
    found = ports()
    for port in found:
        if port["state"] == "active" and port["addresses"]:
            return str(port["addresses"][0])
    raise CannotTest("no active RDMA port has an IP address" if found else NO_DEVICE)


def local_address(peer: str) -> str:
    """Ours, as `peer` reaches it."""
    address, _, link = peer.partition("%")
    return str(ask("ip", "route", "get", address, *(("oif", link) if link else ()))[0]["prefsrc"])


def counters() -> dict[str, int]:
    """Of all ports, as DEVICE/PORT/NAME. Not every driver has any."""
    try:
        found = ask("rdma", "statistic", "show")
    except CannotTest:
        return {}
    return {f"{port['ifname']}/{port['port']}/{name}": value
            for port in found for name, value in port.items()
            if isinstance(value, int) and name not in ("port", "ifindex")}


def main(args: argparse.Namespace) -> int:
    found = ports()
    if not found:
        raise CannotTest(NO_DEVICE)
    if args.json:
        print("\n".join(map(json.dumps, found)))
        return PASSED
    rows = [[f"{port['dev']}/{port['port']}", port["state"], " ".join(port["links"]) or "-",
             str(port["mtu"] or "-"), " ".join(port["addresses"]) or "-"] for port in found]
    print(table([["device", "state", "link", "MTU", "addresses"], *rows], left=(0, 1, 2, 4)))
    return PASSED
