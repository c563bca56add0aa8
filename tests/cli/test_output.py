# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Units, CSV, and the parsing of quoted values."""
import contextlib
import csv
import io
import unittest

from support import make_bw

from krping_cli import messages, show, units
from krping_cli.results import stamp


class Output(unittest.TestCase):
    def test_units(self):
        self.assertEqual([units.rate(x) for x in (0, 999, 999_600, 12_345_678, 1e11)],
                         ["0 B/s", "999 B/s", "1.00 MB/s", "12.3 MB/s", "100 GB/s"])
        self.assertEqual([units.duration(x) for x in (87, 9996, 2.5e12)],
                         ["87 ns", "10.0 us", "2500 s"])
        self.assertEqual([units.size(x) for x in (1, 4093, 4096, 1 << 26)], ["1", "4093", "4K", "64M"])

    def test_csv_keeps_text_as_text(self):
        line = 'result id=1 status=fail errno=5 reason="=cmd\\x22,\\x0a"'
        with contextlib.redirect_stdout(io.StringIO()) as out:
            show.print_csv([stamp(result) for result in messages.parse_output([make_bw(7), line], "test")])
        rows = list(csv.DictReader(io.StringIO(out.getvalue())))
        self.assertEqual((rows[0]["bytes_per_s"], rows[1]["reason"]), ("7", "'=cmd\",\\x0a"))

    def test_keys_between_texts(self):
        line = 'result id=1 status=fail firmware="1 a=b" errno=111 reason="c=\\x22d\\x22"'
        self.assertEqual(messages.parse_output([line], "test"), [
            {"id": 1, "status": "fail", "firmware": "1 a=b", "errno": 111, "reason": 'c="d"'}])
