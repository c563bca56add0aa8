// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Kernel threads, and running a test on several lanes at once. */
#include <linux/kthread.h>
#include <linux/sched/task.h>

#include "fabric/fabric.h"

/* About what it costs to sleep and be woken. */
#define DEFAULT_SPIN_NS	(20 * NSEC_PER_USEC)

struct team {
	int (*fn)(struct krping_lane *lane, void *context);
	void *context;
	struct completion go;
	unsigned int started;
	struct worker {
		struct krping_thread thread;
		struct krping_lane *lane;
		struct team *team;
	} workers[];
};

void krping_lane_init(struct krping_lane *lane, struct krping_end *end, unsigned int index)
{
	lane->end = end;
	lane->index = index;
	lane->progress = jiffies;
	lane->spin_ns = DEFAULT_SPIN_NS;
	init_waitqueue_head(&lane->wq);
	INIT_LIST_HEAD(&lane->cqs);
	/* Pairs with krping_lane_at(). */
	smp_store_release(&end->lanes[index], lane);
}

static int thread_main(void *arg)
{
	struct krping_thread *thread = arg;

	/* From inside, since a new kthread resets its affinity when it first runs. */
	set_cpus_allowed_ptr(current, thread->end->run->cpus);
	thread->fn(thread);
	/* Its work is visible to whoever sees this. */
	smp_store_release(&thread->finished, true);
	if (thread->waiter)
		krping_kick(thread->waiter);
	complete(&thread->done);
	return 0;
}

/* The caller sets fn and waiter. A failure goes to @end. */
int krping_thread_start(struct krping_thread *thread, struct krping_end *end)
{
	struct task_struct *task;

	thread->end = end;
	init_completion(&thread->done);
	if (krping_charge(end, KRPING_THREAD_BYTES))
		return -ENOMEM;
	task = krping_inject_fault() ? ERR_PTR(-ENOMEM) :
	       kthread_create(thread_main, thread, "krping/%u", end->run->id);
	if (task == ERR_PTR(-EINTR))
		return krping_fail(end, -EINTR, "stopped by a signal");
	if (IS_ERR(task))
		return krping_fail(end, -ENOMEM, "cannot start a thread: %pe", task);
	thread->task = get_task_struct(task);
	wake_up_process(task);
	return 0;
}

/* kthread_stop() alone would skip a thread that has not run yet, and interrupt one that has. */
void krping_thread_join(struct krping_thread *thread)
{
	wait_for_completion_state(&thread->done, TASK_IDLE);
	kthread_stop(thread->task);
	put_task_struct(thread->task);
}

static void work(struct krping_thread *thread)
{
	struct worker *worker = container_of(thread, struct worker, thread);
	struct team *team = worker->team;
	u64 cpu;

	wait_for_completion_state(&team->go, TASK_IDLE);
	if (krping_errno(thread->end))
		return;
	cpu = krping_cpu_time();
	worker->lane->progress = jiffies;
	team->fn(worker->lane, team->context);
	worker->lane->cpu_ns = krping_cpu_time() - cpu;
}

/* Lanes last as long as their end, so that handlers and readers need no reference. */
static int add_worker(struct krping_end *end, struct team *team, unsigned int index)
{
	struct worker *worker = &team->workers[index - 1];
	struct krping_lane *lane = end->lanes[index];

	if (!lane) {
		lane = kzalloc(sizeof(*lane), GFP_KERNEL);
		if (!lane)
			return krping_fail(end, -ENOMEM, "out of memory for a thread");
		krping_lane_init(lane, end, index);
	}
	lane->spin_ns = end->lane.spin_ns;
	worker->lane = lane;
	worker->team = team;
	worker->thread.fn = work;
	worker->thread.waiter = &end->lane;
	return krping_thread_start(&worker->thread, end);
}

static void move_cq(struct krping_cq *cq, struct krping_lane *lane)
{
	list_move_tail(&cq->node, &lane->cqs);
	/* If the handler still kicked the old lane, the new one sees the CQ disarmed. */
	smp_store_mb(cq->lane, lane);
}

static void hand_out_cqs(struct krping_end *end)
{
	struct krping_cq *cq, *next;

	list_for_each_entry_safe(cq, next, &end->lane.cqs, node)
		if (cq->home)
			move_cq(cq, end->lanes[cq->home]);
}

static bool all_finished(const struct team *team)
{
	unsigned int i;

	for (i = 0; i < team->started; i++)
		/* Pairs with thread_main(). */
		if (!smp_load_acquire(&team->workers[i].thread.finished))
			return false;
	return true;
}

static void disband(struct krping_end *end, struct team *team)
{
	struct krping_cq *cq, *next;
	unsigned int i;

	for (i = 0; i < team->started; i++) {
		krping_thread_join(&team->workers[i].thread);
		list_for_each_entry_safe(cq, next, &team->workers[i].lane->cqs, node)
			move_cq(cq, &end->lane);
	}
}

/*
 * Runs @fn on each of the end's lanes, the first in the calling thread. If
 * @timed, it meets the peer once the threads exist, and the clock runs from
 * then until all are done.
 */
int krping_parallel(struct krping_end *end, int (*fn)(struct krping_lane *lane, void *context),
		    void *context, bool timed)
{
	unsigned int others = end->opts.threads - 1;
	struct team *team = krping_alloc(end, struct_size(team, workers, others));

	if (!team)
		return -ENOMEM;
	team->fn = fn;
	team->context = context;
	init_completion(&team->go);
	while (team->started < others && !add_worker(end, team, team->started + 1))
		team->started++;
	if (team->started == others && !(timed && krping_meet(end)))
		hand_out_cqs(end);
	if (timed)
		krping_start_clock(end);
	complete_all(&team->go);
	if (!krping_errno(end) && !fn(&end->lane, context))
		krping_wait(&end->lane, all_finished(team), KRPING_FOREVER, "the other threads");
	krping_stop_clock(end);
	disband(end, team);
	return krping_errno(end);
}
