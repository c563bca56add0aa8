// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Module entry, the list of runs, and a command's way from text to verdict. */
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "fabric/fabric.h"

bool krping_debug;
module_param_named(debug, krping_debug, bool, 0644);
MODULE_PARM_DESC(debug, "Log each rdma_cm event and asynchronous event");

const struct krping_workload *const krping_workloads[KRPING_TESTS] = {
	[KRPING_PING]	= &krping_ping,
	[KRPING_LAT]	= &krping_latency,
	[KRPING_BW]	= &krping_bandwidth,
	[KRPING_FR]	= &krping_fastreg,
	[KRPING_CONN]	= &krping_connect,
	[KRPING_UD]	= &krping_ud_exchange,
	[KRPING_UD_LAT]	= &krping_ud_latency,
	[KRPING_UD_BW]	= &krping_ud_bandwidth,
	[KRPING_MCAST]	= &krping_multicast,
	[KRPING_CHECK]	= &krping_check,
};

static DEFINE_MUTEX(runs_lock);		/* taken before any run's lock */
static LIST_HEAD(runs);
static atomic_t last_id;

static void stop_runs(u32 id)
{
	struct krping_run *run;

	mutex_lock(&runs_lock);
	/* All know of it before any wakes, or one would blame its peer for leaving. */
	list_for_each_entry(run, &runs, node)
		if (!id || run->id == id)
			cmpxchg(&run->stopped, NULL, "a stop command");
	list_for_each_entry(run, &runs, node)
		if (!id || run->id == id)
			krping_stop_run(run, "a stop command");
	mutex_unlock(&runs_lock);
}

static void show_end(struct krping_end *end, struct krping_output *output)
{
	struct krping_traffic t[KRPING_KINDS];

	/* Pairs with the release in describe(). */
	if (READ_ONCE(end->listening) || !smp_load_acquire(&end->described)) {
		krping_print(output, "%u %s\n", end->run->id,
			     READ_ONCE(end->listening) ? "listen" : "connect");
		return;
	}
	krping_traffic(end, t);
	krping_print(output, "%u-%s %llu %llu %llu %llu %llu %llu %llu %llu\n",
		     end->run->id, end->device.escaped_name,
		     t[KRPING_SENT].bytes, t[KRPING_SENT].messages,
		     t[KRPING_RECEIVED].bytes, t[KRPING_RECEIVED].messages,
		     t[KRPING_WRITTEN].bytes, t[KRPING_WRITTEN].messages,
		     t[KRPING_FETCHED].bytes, t[KRPING_FETCHED].messages);
}

void krping_show(struct krping_output *output)
{
	struct krping_run *run;
	struct krping_end *end;

	mutex_lock(&runs_lock);
	list_for_each_entry(run, &runs, node) {
		mutex_lock(&run->lock);
		list_for_each_entry(end, &run->ends, node)
			show_end(end, output);
		mutex_unlock(&run->lock);
	}
	mutex_unlock(&runs_lock);
	krping_history_show(output);
}

int krping_refuse(int err, const char *reason, struct krping_output *output)
{
	krping_report_run_error(atomic_inc_return(&last_id), err, KRPING_CAUSE_DEFAULT, reason,
				output);
	return err;
}

/*
 * A shell that runs "echo" itself has handlers for these. A background job
 * that ends, or a resized window, must not stop the test.
 */
static void block_harmless_signals(sigset_t *old)
{
	sigset_t harmless;

	siginitset(&harmless,
		   sigmask(SIGCHLD) | sigmask(SIGWINCH) | sigmask(SIGURG) | sigmask(SIGCONT));
	sigprocmask(SIG_BLOCK, &harmless, old);
}

/* Covers what follows the last result: the teardown after a failure, and that of a listener. */
static int report_late_kernel_report(struct krping_run *run)
{
	struct krping_failure failure;

	if (READ_ONCE(run->report_published))
		return 0;
	if (!krping_get_kernel_report(run->report_index, &failure))
		return 0;
	krping_report_run_error(run->id, failure.err, failure.cause, failure.reason, run->output);
	return failure.err;
}

static int start(struct krping_run *run)
{
	sigset_t signals;
	int err;

	if (!alloc_cpumask_var(&run->cpus, GFP_KERNEL))
		return krping_refuse(-ENOMEM, "out of memory", run->output);
	cpumask_copy(run->cpus, &current->cpus_mask);
	mutex_init(&run->lock);
	INIT_LIST_HEAD(&run->ends);
	run->report_index = krping_get_report_count();

	mutex_lock(&runs_lock);
	run->id = atomic_inc_return(&last_id);
	list_add_tail(&run->node, &runs);
	mutex_unlock(&runs_lock);

	block_harmless_signals(&signals);
	err = krping_run_role(run);
	err = report_late_kernel_report(run) ?: err;
	krping_restore_priority(run);
	sigprocmask(SIG_SETMASK, &signals, NULL);

	mutex_lock(&runs_lock);
	list_del(&run->node);
	mutex_unlock(&runs_lock);
	free_cpumask_var(run->cpus);
	return err;
}

static int dispatch(struct krping_run *run)
{
	switch (run->opts.role) {
	case KRPING_NO_ROLE:
		return 0;
	case KRPING_STOP:
		stop_runs(run->opts.stop_id);
		return 0;
	case KRPING_CLEAR:
		krping_history_clear();
		return 0;
	case KRPING_HELP:
		krping_help(run->output);
		return 0;
	default:
		return start(run);
	}
}

/* Runs the @len bytes of @command, which a NUL follows, and returns the verdict. */
int krping_execute(char *command, size_t len, struct krping_output *output)
{
	char reason[KRPING_REASON_LEN];
	struct krping_run *run;
	int err;

	run = kzalloc(sizeof(*run), GFP_KERNEL);
	if (!run)
		return krping_refuse(-ENOMEM, "out of memory", output);
	/* The writer pins its namespace for as long as the run lasts. */
	run->net = current->nsproxy->net_ns;
	run->output = output;

	err = krping_parse(command, len, run->net, &run->opts, reason);
	if (err)
		krping_refuse(err, reason, output);
	else
		err = dispatch(run);
	kfree(run);
	return err;
}

static int __init krping_init(void)
{
	int err;

	err = krping_init_kernel_log();
	if (err)
		return err;
	err = krping_proc_create();
	if (err) {
		krping_exit_kernel_log();
		return err;
	}
	krping_faults_init();
	return 0;
}

static void __exit krping_exit(void)
{
	krping_proc_remove();
	krping_faults_exit();
	krping_exit_kernel_log();
	krping_history_clear();
}

module_init(krping_init);
module_exit(krping_exit);

MODULE_DESCRIPTION("Tests and benchmarks for the kernel's RDMA verbs and rdma_cm");
MODULE_LICENSE("Dual BSD/GPL");
