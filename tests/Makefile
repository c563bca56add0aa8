# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# The kernel's tools/testing/selftests. Inside a kernel tree, that is the parent.
SELFTESTS ?= ..

CFLAGS += -O2 -Wall -Wextra -Wno-unused-parameter -I..

TEST_PROGS := harness_selftest.sh \
	commands.sh workloads.sh verdicts.sh classic.sh servers.sh figures.sh checks.sh \
	peer.sh frontend.sh remote_datagrams.sh remote.sh disruption.sh broken_driver.sh \
	server_options.sh resources.sh
# These take minutes, or a special kernel.
TEST_PROGS += races.sh injection.sh kunit.sh scale.sh repeatable.sh seeded.sh \
	mishaps.sh false_passes.sh regression.sh soak.sh
# Last, since it taints the kernel and turns panic_on_warn off.
TEST_PROGS += kernel_reports.sh
TEST_PROGS_EXTENDED := harness.sh lib.sh remote_lib.sh
TEST_GEN_PROGS_EXTENDED := bad_peer inject stress
TEST_FILES := known_failures faults
LOCAL_HDRS += ../fabric/wire.h

include $(SELFTESTS)/lib.mk

$(OUTPUT)/bad_peer: LDLIBS += -lrdmacm -libverbs
$(OUTPUT)/stress: LDLIBS += -lpthread
