# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running commands and suites on a mock module: exit statuses, hints and signals."""
import json
import sys

from support import TEST_DIRECTORY, CommandTestCase, make_bw, make_failure

PASS = make_bw(1e9)


class MockModuleTestCase(CommandTestCase):
    def run_mock(self, replies, *arguments, signal_option="--default-signal"):
        return self.run_program("env", signal_option, sys.executable, TEST_DIRECTORY / "mock_module.py",
                                json.dumps(replies), *(arguments or ["loopback"]))


class Run(MockModuleTestCase):
    def test_the_cause_decides_the_exit_status(self):
        for cause, errno, reason, expected in (
                ("no_client", 110, "x", 125), ("no_server", 110, "x", 125), ("memory_limit", 12, "x", 125),
                ("out_of_memory", 12, "x", 125), ("driver_out_of_memory", 12, "max_memory_mb", 1),
                ("timeout", 110, "waited for a client", 1), ("later_word", 19, "x", 1)):
            with self.subTest(cause):
                failure = make_failure(errno=errno, cause=cause, reason=reason)
                self.assertEqual(self.run_mock([[failure]])[0], expected)

    def test_without_a_cause_the_errno_decides(self):
        for status, errno, expected in (("fail", 74, 1), ("fail", 110, 1), ("fail", 19, 125),
                                        ("unsupported", 95, 125)):
            self.assertEqual(self.run_mock([[make_failure(status, errno)]])[0], expected)

    def test_the_cause_decides_the_hint(self):
        self.assertIn("hint: give the server 'persistent'",
                      self.run_mock([[make_failure(errno=111, cause="server_busy")]])[1])
        failure = make_failure(errno=111, cause="connection_refused", reason="busy")
        self.assertIn("hint: start the server", self.run_mock([[failure]])[1])

    def test_a_failure_by_loss_shows_its_metrics(self):
        self.assertRegex(self.run_mock([[make_failure(cause="datagram_loss", lost=77)]])[1], "lost\n.* 77")

    def test_failed_clients_override_ctrl_c(self):
        failure = make_failure(cause="client_failed", size=None, clients=3, failed_clients=2)
        status, output = self.run_mock([["SIGINT", failure]])
        self.assertEqual(status, 1)
        self.assertRegex(output, "clients +failed\n +3 +2")
        self.assertEqual(self.run_mock([["SIGINT", make_failure("stopped", 4, "stopped")]])[0], 130)

    def test_an_ignored_signal_stays_ignored(self):
        for name in ("SIGHUP", "SIGINT", "SIGTERM"):
            with self.subTest(name):
                self.assertEqual(self.run_mock([[name, PASS]], signal_option=f"--ignore-signal={name}")[0], 0)

    def test_a_device_name_stays_text(self):
        for escaped, name in (("r\\x200", "r 0"), ("007", "007"), ("a\\x3d\\x22\\x5cx41", 'a="\\x41')):
            output = self.run_mock([[make_bw(1, dev=escaped)]], "--json", "loopback")[1]
            self.assertEqual(json.loads(output)["dev"], name)
        self.assertIn("on \\x1b[2J (", self.run_mock([[make_bw(1, dev="\\x1b[2J")]])[1])


class Suite(MockModuleTestCase):
    def run_suite(self, *replies):
        status, _ = self.run_mock([[reply] for reply in replies], "suite", "--quick", "--repeat", "1",
                                  "--addr", "192.0.2.1", "-o", "out")
        return status, [json.loads(line) for line in (self.directory / "out").read_text().splitlines()]

    def test_results_are_numbered(self):
        status, results = self.run_suite(PASS)
        numbers = [(result.get("suite_run"), result.get("suite_runs")) for result in results]
        self.assertEqual((status, numbers), (0, [(1, 4), (2, 4), (3, 4), (4, 4)]))

    def test_results_have_the_load_of_the_machine(self):
        for result in self.run_suite(PASS)[1]:
            self.assertIn(result.get("stall_pct"), range(101))

    def test_a_failure_is_saved_and_the_suite_continues(self):
        failure = make_failure(errno=12, cause="driver_out_of_memory", reason="not max_memory_mb")
        status, results = self.run_suite(PASS, failure, PASS)
        self.assertEqual((status, len(results)), (1, 4))

    def test_a_failure_of_the_probe_is_saved(self):
        status, results = self.run_suite(make_failure(cause="kernel_report"), PASS)
        self.assertEqual((status, results[0].get("cause")), (1, "kernel_report"))

    def test_the_result_that_ends_the_suite_is_saved(self):
        status, results = self.run_suite(PASS, PASS, make_failure(errno=19, cause="device_removed"))
        self.assertEqual((status, results[-1].get("cause")), (125, "device_removed"))
