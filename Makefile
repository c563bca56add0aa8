# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# A kernel's build folder. For demo, shell and the tests, a built tree to boot.
KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
# For demo, shell and soak: rxe or siw.
DRIVER ?= rxe

kbuild = $(MAKE) -C $(KDIR) M=$(CURDIR)
rig = scripts/rig
ifneq ($(origin KDIR),file)
export KRPING_KERNEL := $(abspath $(KDIR))
endif
export DRIVER

.PHONY: modules headers install install-module install-tools clean demo shell test test-faults \
	test-scale test-repeat test-sanitizers test-full soak bench lint portability deb test-install

modules: headers
	$(kbuild) modules

headers:
	@test -e $(KDIR)/Makefile || { \
		echo "krping: there are no kernel headers in $(KDIR)."; \
		echo "  Debian, Ubuntu: apt install linux-headers-$$(uname -r)"; \
		echo "  Fedora, RHEL:   dnf install kernel-devel-$$(uname -r)"; \
		echo "  Another kernel: make KDIR=/path/to/its/build"; \
		echo "  No RDMA here:   make demo"; \
		exit 1; } >&2
	@grep -qs '^CONFIG_INFINIBAND_ADDR_TRANS=y' $(KDIR)/include/config/auto.conf || { \
		echo "krping: the kernel in $(KDIR) needs CONFIG_INFINIBAND_ADDR_TRANS (rdma_cm)."; \
		exit 1; } >&2

install: install-module install-tools

# Some distributions' headers cannot run depmod themselves.
install-module: modules
	$(kbuild) modules_install $(if $(DESTDIR),INSTALL_MOD_PATH=$(DESTDIR))
	$(if $(DESTDIR),,depmod -a $$(modinfo -F vermagic rdma_krping.ko | cut -d' ' -f1))

install-tools:
	install -D scripts/krping $(DESTDIR)$(PREFIX)/bin/krping
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/krping/krping_cli scripts/krping_cli/*.py
	install -D -m 644 docs/krping.1 $(DESTDIR)$(PREFIX)/share/man/man1/krping.1
	install -D -m 644 scripts/krping.bash \
		$(DESTDIR)$(PREFIX)/share/bash-completion/completions/krping

clean:
	test ! -e $(KDIR)/Makefile || $(kbuild) clean
	rm -rf dist

demo shell bench lint portability deb test-install:
	@$(rig)/$@

test:
	@$(rig)/test quick

test-faults test-scale test-repeat test-sanitizers test-full:
	@$(rig)/test $(@:test-%=%)

soak:
	@$(rig)/test soak
