# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The krping command: it presents what the module reports."""

VERSION = "1.0.0"

# As "git bisect run" reads them.
PASSED = 0
FAILED = 1
UNTESTED = 125
INTERRUPTED = 130


class CannotTest(Exception):
    """Something other than the driver stands in the way. The text says what."""
