# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# Outside a kernel tree there is no Kconfig to ask.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_INFINIBAND_KRPING ?= m
endif

obj-$(CONFIG_INFINIBAND_KRPING) += rdma_krping.o

rdma_krping-y := krping.o proc_iface.o command.o options.o output.o report.o roles.o session.o
rdma_krping-y += $(addprefix lib/, cause.o histogram.o kernel_log.o pattern.o tally.o)
rdma_krping-y += $(addprefix fabric/, buffer.o conn.o connect.o control.o cq.o datagram.o end.o \
	events.o failure.o inbox.o keys.o listen.o memory.o meter.o priority.o queue.o scope.o \
	threads.o trace.o wait.o)
rdma_krping-y += $(addprefix workloads/, bandwidth.o connect.o datagram_loss.o fastreg.o latency.o \
	mcast.o mcast_receiver.o mcast_sender.o ping.o rping.o stream.o throttle.o \
	transfer.o ud.o ud_bandwidth.o ud_echo.o)
rdma_krping-y += $(addprefix checks/, runner.o kit.o memory.o work.o device.o connection.o send.o \
	notify.o registration.o rdma.o protection.o teardown.o datagram.o)

rdma_krping-$(CONFIG_FAULT_INJECTION_DEBUG_FS) += fabric/fault.o
rdma_krping-$(CONFIG_INFINIBAND_KRPING_KUNIT_TEST) += $(addprefix tests/kunit/, buffer.o parser.o \
	statistics.o)

ccflags-y := -I$(src) -D'pr_fmt(fmt)="krping: " fmt'
