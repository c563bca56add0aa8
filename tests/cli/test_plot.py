# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""krping plot"""
from support import TEST_DIRECTORY, CommandTestCase, make_bw, make_check


class Plot(CommandTestCase):
    def test_several_files_are_overlaid(self):
        other = self.save_file("_a$b$.log", [make_bw(size * 1e5, size=size) for size in (64, 512, 4096)])
        status, output = self.run_krping("plot", *TEST_DIRECTORY.glob("*.jsonl"), other, "-o", "out.pdf")
        self.assertEqual(status, 0, output)
        self.assertEqual((self.directory / "out.pdf").read_bytes()[:4], b"%PDF")

    def test_nothing_to_draw(self):
        self.assertEqual(self.run_krping("plot", self.save_file("a", make_check({"send.a": "ok"})))[0], 125)
