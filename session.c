// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* One end's way from its first connection, through each size, to the verdict. */
#include "fabric/fabric.h"

#define RETRY_MS	100

static const struct krping_workload *workload_of(const struct krping_end *end)
{
	return krping_workloads[end->opts.test];
}

static void hold(struct krping_end *end, int err)
{
	if (!end->opts.hold || !end->device.ib || !err || err == -EINTR || err == -ENODEV)
		return;
	pr_info("run %u: holding the %s's QPs and memory until stop or a signal\n", end->run->id,
		end->server ? "server" : "client");
	if (wait_event_interruptible(end->lane.wq, READ_ONCE(end->run->stopped) ||
				     READ_ONCE(end->removed)))
		krping_stop_run(end->run, "a signal");
}

/*
 * A failure is published before the teardown, which a broken driver may never
 * finish. A pass is published after it, since it can still cause a kernel report.
 */
static void conclude(struct krping_end *end)
{
	int err;

	krping_finish(end);
	err = krping_swap_verdicts(end);
	if (err == -EIO && end->failure.rank == KRPING_ERROR_SECONDARY && end->first &&
	    krping_peer_is_leaving(end->first)) {
		krping_fail_as(end, KRPING_ERROR_REMOTE, -ECONNRESET,
			       "the peer left before the end");
		err = krping_settle(end);
	}
	end->pass_pending = !err;
	if (err)
		krping_report(end, err);
	hold(end, err);
	if (end->first)
		krping_hang_up(end->first);
}

static int run_size(struct krping_end *end, u32 size)
{
	const struct krping_workload *workload = workload_of(end);

	krping_enter(end);
	end->result.size = size;
	end->meter = (struct krping_meter){};
	return end->server ? workload->server(end) : workload->client(end);
}

/* The test's objects are destroyed before its result, which thus covers both teardowns. */
static int finish_size(struct krping_end *end)
{
	krping_finish(end);
	if (krping_meet(end) || krping_errno(end))
		return krping_errno(end);
	while (end->depth > 1)
		krping_leave(end);
	krping_check_kernel_log(end, end->report_index);
	if (krping_errno(end))
		return krping_errno(end);
	return krping_meet(end);
}

/* Leaves the last size's result for the verdict. A classic peer has one size and no barrier. */
static void run_sizes(struct krping_end *end)
{
	u32 size = end->opts.size.min;

	for (;;) {
		if (run_size(end, size) || end->classic)
			return;
		if (finish_size(end) || size == end->opts.size.max)
			return;
		krping_report(end, 0);
		size = min(2 * size, end->opts.size.max);
	}
}

/* A client cannot know what its server is, so its first connection is ready for either. */
static struct krping_spec *first_spec(struct krping_end *end, bool datagram)
{
	struct krping_spec *spec = krping_alloc(end, sizeof(*spec));
	const struct krping_workload *workload = workload_of(end);
	bool may_be_classic = end->server ? end->classic : end->run->opts.role == KRPING_CLIENT;

	if (!spec)
		return NULL;
	if (may_be_classic && workload->classic && workload->datagrams == datagram)
		workload->classic(&end->opts, spec);
	if (!datagram)
		krping_control_spec(spec);
	return spec;
}

static int dial(struct krping_end *end, bool datagram)
{
	struct krping_spec *spec;

	krping_leave(end);
	krping_enter(end);
	krping_forgive(end);
	spec = first_spec(end, datagram);
	return spec ? krping_dial_first(end, spec) : krping_errno(end);
}

/* udaddy listens for datagrams alone. */
static int dial_any(struct krping_end *end)
{
	int err = dial(end, false);

	if (err == -ECONNREFUSED && !end->failure.at_server && workload_of(end)->datagrams &&
	    workload_of(end)->classic)
		err = dial(end, true);
	return err;
}

static int reach_server(struct krping_end *end)
{
	unsigned long deadline = jiffies + end->opts.wait * HZ;
	struct krping_failure last;
	int err;

	end->peer = end->opts.addr;
	krping_set_port(&end->peer, end->opts.port);
	for (;;) {
		err = dial_any(end);
		if (!end->opts.wait || end->failure.rank != KRPING_ERROR_SECONDARY)
			return err;
		krping_get_failure(end, &last);
		if (time_after(jiffies, deadline))
			return krping_fail_cause(end, KRPING_CAUSE_NO_SERVER,
						 "waited %u s for a server: %s", end->opts.wait,
						 last.reason);
		krping_leave(end);
		krping_enter(end);
		krping_forgive(end);
		if (krping_pause(&end->lane, RETRY_MS))
			return krping_errno(end);
	}
}

static int check_classic(struct krping_end *end, bool datagram)
{
	const struct krping_workload *workload = workload_of(end);

	if (!workload->classic || workload->datagrams != datagram)
		return krping_fail(end, -EOPNOTSUPP,
				   "the peer is a classic one, which cannot run %s",
				   workload->name);
	if (!end->server && end->opts.size.min != end->opts.size.max)
		return krping_fail(end, -EOPNOTSUPP,
				   "a classic peer cannot follow a range of size");
	end->opts.size.min = end->opts.size.max;
	return 0;
}

static int open_client(struct krping_end *end)
{
	if (reach_server(end))
		return krping_errno(end);
	if (end->classic)
		return check_classic(end, end->first->spec->datagram);
	return krping_control_start(end) ?: krping_send_params(end) ?: krping_agree_timeout(end);
}

void krping_client_session(struct krping_end *end)
{
	if (!open_client(end))
		run_sizes(end);
	else if (workload_of(end)->unconnected)
		workload_of(end)->unconnected(end);
	conclude(end);
}

static int adopt_params(struct krping_end *end)
{
	char *params = krping_receive_params(end);
	char reason[KRPING_REASON_LEN];
	int err;

	if (!params)
		return krping_errno(end);
	err = krping_adopt_params(params, &end->opts, reason);
	if (err)
		return krping_fail(end, err, "%s", reason);
	end->told_test = true;
	return krping_agree_timeout(end);
}

static int open_server(struct krping_end *end)
{
	struct krping_spec *spec;

	if (end->classic && end->opts.persistent && end->opts.test == KRPING_UD &&
	    !end->came_by_datagram) {
		end->opts.test = KRPING_PING;
		end->opts.count = U64_MAX;
	}
	if (end->classic && check_classic(end, end->came_by_datagram))
		return krping_errno(end);
	end->told_test = end->classic;
	spec = first_spec(end, end->came_by_datagram);
	if (!spec || krping_answer_first(end, spec))
		return krping_errno(end);
	return end->classic ? 0 : krping_control_start(end) ?: adopt_params(end);
}

void krping_server_session(struct krping_end *end)
{
	if (!open_server(end))
		run_sizes(end);
	conclude(end);
}

void krping_lone_session(struct krping_end *end)
{
	end->result.size = end->opts.size.max;
	workload_of(end)->alone(end);
	conclude(end);
}
