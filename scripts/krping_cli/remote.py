# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An end that runs beside this process, here or over ssh. It needs only the module there."""
from __future__ import annotations

import shlex
import socket
import subprocess

from . import CannotTest
from .messages import parse_output
from .results import Result, stamp

# The run ends when its standard input does, and so with this process, however that dies.
# The writer gets SIGKILL, since it inherits an ignored SIGTERM.
SCRIPT = r"""
PATH=$PATH:/usr/sbin:/sbin
[ -e /proc/krping ] || modprobe rdma_krping || exit
exec 3<>/proc/krping 4<&0
listeners() { grep ' listen$' /proc/krping; }
others=$(listeners)
echo "kernel $(uname -r)"
(printf %s "$1" >&3) 2>/dev/null &
writer=$!
(read -r _ <&4; kill -s KILL $writer) >/dev/null 2>&1 &
while [ "$2" ] && kill -0 $writer 2>/dev/null; do
    listeners | grep -qvxF "$others" && echo listening && break
    sleep 0.05
done
wait $writer 2>/dev/null
echo ended
cat <&3
"""


def address_of(host: str) -> str:
    """Through ssh's own configuration, where HOST may be an alias."""
    settings = subprocess.run(["ssh", "-G", "--", host], capture_output=True, text=True, check=False)
    for line in settings.stdout.splitlines():
        if line.startswith("hostname "):
            host = line.split()[1]
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise CannotTest(f"cannot find the address of {host}: {error}") from None
    return host if "%" in host else str(found[0][4][0])


class End:
    def __init__(self, host: str | None, command: str) -> None:
        self.host = host or "this machine"
        self.kernel = ""
        arguments = ["sh", "-c", SCRIPT, "krping", command, "y" * command.startswith("server,")]
        if host:
            as_root = 'test "$(id -u)" = 0 || set -- sudo -n "$@"; exec "$@"'
            arguments = ["ssh", "--", host, shlex.join(["sh", "-c", as_root, "sh", *arguments])]
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        encoding="ascii", errors="replace")

    def __enter__(self) -> End:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def await_listening(self) -> bool:
        """False if the run ended instead."""
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith("kernel "):
                self.kernel = line.split()[1]
            elif line.strip() in ("listening", "ended"):
                return line.strip() == "listening"
        raise CannotTest(f"cannot run the module on {self.host}; "
                         "it needs ssh as root or with sudo, and rdma_krping installed")

    def finish(self) -> list[Result]:
        """Once await_listening() has returned, waits for the run to end by itself."""
        assert self.process.stdout
        results = [stamp(result, self.kernel) for result in parse_output(self.process.stdout, self.host)]
        if not results:
            raise CannotTest(f"the run on {self.host} gave no result")
        return results
