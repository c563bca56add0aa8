// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* debugfs's fail_krping, which makes verbs and claims on memory fail in any thread. */
#include <linux/debugfs.h>
#include <linux/fault-inject.h>
#include <linux/sched.h>

#include "fabric/fault.h"

static DECLARE_FAULT_ATTR(faults);
static struct dentry *folder;

bool krping_inject_fault(void)
{
	/* A task's fail-nth is left to count real allocations. */
	return !READ_ONCE(current->fail_nth) && should_fail(&faults, 1);
}

void krping_faults_init(void)
{
	folder = fault_create_debugfs_attr("fail_krping", NULL, &faults);
}

void krping_faults_exit(void)
{
	debugfs_remove_recursive(folder);
}
