# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Results for people and for programs."""
from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Sequence

from .causes import get_cause, get_hint
from .results import Result
from .units import figure, printable, table

COLUMNS = {
    "size": "size", "count": "count", "connections": "connections", "verified": "verified",
    "bytes_per_s": "bandwidth", "tx_bytes_per_s": "sent", "rx_bytes_per_s": "received",
    "ops_per_s": "rate", "conns_per_s": "set-up", "lat_min_ns": "min", "lat_p50_ns": "median",
    "lat_mean_ns": "mean", "lat_p99_ns": "p99", "lat_p999_ns": "p99.9", "lat_max_ns": "max",
    "addr_mean_ns": "address", "route_mean_ns": "route", "qp_mean_ns": "QP",
    "connect_mean_ns": "connect", "disconnect_mean_ns": "disconnect", "lost": "lost",
    "duplicates": "duplicates", "reordered": "reordered", "cpu_pct": "CPU", "post_ns": "post",
    "receivers": "receivers", "clients": "clients", "failed_clients": "failed",
}


def name_of(result: Result) -> str:
    return " ".join(result[key] for key in ("transport", "test", "op") if key in result)


def heading(result: Result) -> str:
    words = [name_of(result) or "server"]
    if "dev" in result:
        words.append(f"on {result['dev']} ({result['driver']}, MTU {result['mtu']})")
    if "peer" in result and result.get("role") != "loopback":
        words.append(f"with {result['peer']}")
    if "protocol" in result:
        words.append("(a classic peer)")
    if "ignored" in result:
        words.append(f"(without effect: {result['ignored']})")
    return printable(" ".join(words))


def print_checks(result: Result) -> None:
    for name, case in result.get("cases", {}).items():
        if case["status"] == "fail":
            print(f"FAIL {name}", *(printable(case.get(key)) for key in ("rule", "reason")), sep="\n     ")
    print(f"{result['passed']} passed, {result['faulty']} failed, {result['skipped']} skipped")


def has_metrics(result: Result) -> bool:
    return "checks" in result or "clients" in result or (
        "size" in result and get_cause(result) in ("", "stopped", "datagram_loss"))


def print_tables(results: Sequence[Result]) -> None:
    for title, group in itertools.groupby(filter(has_metrics, results), heading):
        rows = list(group)
        print(title)
        if "checks" in rows[0]:
            for row in rows:
                print_checks(row)
            continue
        keys = [key for key in COLUMNS if any(key in row for row in rows)]
        print(table([[COLUMNS[key] for key in keys],
                     *([figure(key, row[key]) if key in row else "-" for key in keys]
                       for row in rows)]))


def print_json(results: Sequence[Result]) -> None:
    for result in results:
        print(json.dumps(result))


def as_cell(value: object) -> object:
    """A spreadsheet would take some texts for formulas."""
    if not isinstance(value, str):
        return value
    return ("'" if value.startswith(("=", "+", "-", "@")) else "") + printable(value)


def print_csv(results: Sequence[Result]) -> None:
    import csv

    rows: list[Result] = []
    for result in results:
        flat = {key: value for key, value in result.items() if isinstance(value, (str, int))}
        rows += [{"format": result["format"], "test": "check", "check": name, **case}
                 for name, case in result.get("cases", {}).items()]
        rows.append(flat)
    writer = csv.DictWriter(sys.stdout, list({key: 0 for row in reversed(rows) for key in row}),
                            lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)


def explain(result: Result, where: str = "") -> None:
    """Says on stderr why a result is no pass."""
    sys.stdout.flush()
    verdict = "failed" if result["status"] == "fail" else result["status"]
    reason = result.get("reason", "")
    told = reason if result["status"] == "stopped" else f"{verdict}: {reason}"
    print(f"krping: {where}{printable(told)}", file=sys.stderr)
    if hint := get_hint(result):
        print(f"krping: hint: {hint}", file=sys.stderr)
