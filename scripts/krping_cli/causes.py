# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `cause` of a result that did not pass: its exit status and its hint."""
from __future__ import annotations

import errno

from . import FAILED, PASSED, UNTESTED
from .results import Result

# A cause that is not listed has exit status FAILED and no hint.
CAUSES = {
    "invalid_command": (UNTESTED, "'krping help' lists the options"),
    "unsupported": (UNTESTED, ""),
    "stopped": (UNTESTED, ""),
    "no_device": (UNTESTED, "'krping devices' lists the addresses; with no adapter, "
                            "'rdma link add rxe0 type rxe netdev LINK' makes one"),
    "device_removed": (UNTESTED, "the device was unplugged or reset during the run"),
    "address_in_use": (UNTESTED, "another server has the port; 'krping stop' ends ours, "
                                 "and on iWARP a TCP program may have it"),
    "connection_refused": (UNTESTED, "start the server first, give wait=SECONDS, or use --server HOST"),
    "server_busy": (UNTESTED, "give the server 'persistent' to serve several clients"),
    "unreachable": (UNTESTED, "check the address and the link, and that 'ping' gets there"),
    "no_client": (UNTESTED, "no client connected; start one, or raise wait=SECONDS"),
    "no_server": (UNTESTED, "no server answered; start one, or raise wait=SECONDS"),
    "memory_limit": (UNTESTED, "raise /sys/module/rdma_krping/parameters/max_memory_mb"),
    "out_of_memory": (UNTESTED, "the machine is short of memory; lower size, txdepth or qps"),
    "driver_out_of_memory": (FAILED, "a verb returned ENOMEM; lower txdepth or qps to find the limit"),
    "timeout": (FAILED, "packets are lost or a completion is missing; compare the MTU of both "
                        "endpoints, then run 'check'"),
    "peer_disconnected": (FAILED, "the peer stopped or failed; see its kernel log"),
    "device_error": (FAILED, "the driver refused a request or completed it wrongly; 'check' narrows it"),
    "no_interrupt": (FAILED, "the device's interrupts do not reach the CQ's handler"),
    "retry_exceeded": (FAILED, "the peer does not acknowledge; look for loss, "
                               "a smaller MTU, or a firewall on UDP port 4791"),
    "check_failed": (FAILED, "the driver breaks the rules above; begin with the first"),
    "kernel_report": (FAILED, "the kernel log of that endpoint has the whole report"),
    "datagram_loss": (FAILED, "look for drops on the link, or raise max_loss_pct if loss is expected"),
    "client_failed": (FAILED, "the result of each failed client has its reason"),
    "data_mismatch": (FAILED, "data was changed or written at the wrong offset; 'check' narrows it"),
    "protocol_error": (FAILED, "the peer is another program, or another release of krping"),
}

STATUS_CAUSES = {"ok": "", "refused": "invalid_command", "unsupported": "unsupported", "stopped": "stopped"}
ERRNO_CAUSES = {
    errno.ENODEV: "no_device", errno.EADDRINUSE: "address_in_use",
    errno.ECONNREFUSED: "connection_refused", errno.EHOSTUNREACH: "unreachable",
    errno.ETIMEDOUT: "timeout", errno.ECONNRESET: "peer_disconnected",
    errno.EBADMSG: "data_mismatch", errno.EPROTO: "protocol_error",
    errno.ENOMEM: "driver_out_of_memory",
}


def get_cause(result: Result) -> str:
    """Returns "" for a pass. Earlier releases have no `cause`, so it is derived here and only here."""
    if "cause" in result:
        return str(result["cause"])
    if result["status"] != "fail":
        return STATUS_CAUSES[result["status"]]
    return ERRNO_CAUSES.get(result.get("errno", 0),
                            "check_failed" if result.get("faulty") else "device_error")


def get_exit_status(result: Result) -> int:
    if result["status"] != "fail":
        return PASSED if result["status"] == "ok" else UNTESTED
    return CAUSES.get(get_cause(result), (FAILED, ""))[0]


def get_hint(result: Result) -> str:
    return CAUSES.get(get_cause(result), (FAILED, ""))[1]
