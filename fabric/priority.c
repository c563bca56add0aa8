// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The scheduling priority of a writer that spins.
 *
 * yield() does not give the CPU to a task of lower priority, and that task may
 * be the loopback server or the driver's own thread. A writer above normal
 * priority therefore keeps its priority only as long as it spins alone.
 */
#include <linux/sched.h>

#include "fabric/fabric.h"

static bool has_raised_priority(void)
{
	return current->policy == SCHED_FIFO || current->policy == SCHED_RR ||
	       current->policy == SCHED_DEADLINE || task_nice(current) < 0;
}

/* Gives the current task normal priority. A writer's is restored when @run ends. */
void krping_lower_priority(struct krping_run *run)
{
	if (likely(!has_raised_priority()))
		return;
	if (!(current->flags & PF_KTHREAD)) {
		run->saved_sched_attr = (struct sched_attr){
			.size = sizeof(struct sched_attr),
			.sched_policy = current->policy,
			.sched_flags = current->sched_reset_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
			.sched_nice = task_nice(current),
			.sched_priority = current->rt_priority,
			.sched_runtime = current->dl.dl_runtime,
			.sched_deadline = current->dl.dl_deadline,
			.sched_period = current->dl.dl_period,
		};
	}
	sched_set_normal(current, 0);
}

void krping_restore_priority(struct krping_run *run)
{
	int err;

	if (!run->saved_sched_attr.size)
		return;
	set_user_nice(current, run->saved_sched_attr.sched_nice);
	err = sched_setattr_nocheck(current, &run->saved_sched_attr);
	if (err)
		pr_info("run %u: cannot restore the writer's scheduling policy: %pe\n", run->id,
			ERR_PTR(err));
}
