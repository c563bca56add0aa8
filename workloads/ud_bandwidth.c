// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* ud,bw: a stream of datagrams, paced so that only the network can lose one. */
#include "workloads/ud.h"

#define MAX_BATCH	32
#define PROBE_MS	10
/* With "validate" each datagram under way has its own bytes, in one contiguous buffer. */
#define SOURCE_BYTES	SZ_256K

struct flood {
	struct krping_ud ud;
	u64 reached;	/* the server has had, or missed, all numbers below this */
};

enum { TOTAL_COUNT, TOTAL_ELAPSED_NS, TOTAL_RECEIVED, TOTAL_DUPLICATES, TOTAL_REORDERED, TOTALS };

static void acknowledge(struct krping_ud *ud, u64 number)
{
	container_of(ud, struct flood, ud)->reached = number;
	krping_ud_sign(ud, number);
}

static void take_data(struct krping_ud *ud, u64 number)
{
	if (number + 1 >= container_of(ud, struct flood, ud)->reached + ud->window / 4)
		acknowledge(ud, number + 1);
}

static void take_acknowledgment(struct krping_ud *ud, u64 number)
{
	struct flood *f = container_of(ud, struct flood, ud);

	if (number <= f->reached || number > ud->posted)
		return;
	krping_count_ops(&ud->end->lane, number - f->reached);
	f->reached = number;
}

static void refuse_data(struct krping_ud *ud, u64 number)
{
	krping_fail(ud->end, -EPROTO, "the server sent data");
}

/* It grows, so that a long link is not taken for a server that has stalled. */
static u32 probe_ms(const struct krping_ud *ud)
{
	return min_t(u32, PROBE_MS << ud->misses, ud->end->opts.timeout * MSEC_PER_SEC / 32);
}

/* When the datagrams that would have drawn an acknowledgment are lost, a probe draws it. */
static int await_reached(struct flood *f, u64 number)
{
	struct krping_ud *ud = &f->ud;
	struct krping_end *end = ud->end;

	while (krping_wait_ms(&end->lane, (s64)(f->reached - number) >= 0, KRPING_FOREVER,
			      probe_ms(ud), NULL) == -ETIME)
		if (krping_ud_unanswered(ud) || krping_ud_sign(ud, ud->posted))
			break;
	return krping_errno(end);
}

static int await_room(struct krping_ud *ud, u32 count)
{
	return krping_wait(&ud->end->lane, ud->posted + count - ud->completed <= ud->depth, 0,
			   "a SEND to complete");
}

static int flood(struct flood *f, u64 left)
{
	struct krping_ud *ud = &f->ud;
	u32 count;

	ud->answered = jiffies;
	for (; left && !krping_expired(ud->end); left -= count) {
		count = min_t(u64, left, ud->batch);
		if (await_reached(f, ud->posted + count - ud->window) || await_room(ud, count) ||
		    krping_ud_send(ud, ud->posted, count))
			return krping_errno(ud->end);
	}
	return krping_ud_sign(ud, ud->posted) ?: await_reached(f, ud->posted) ?:
	       await_room(ud, ud->depth);
}

static struct flood *set_up(struct krping_end *end)
{
	struct flood *f = krping_alloc(end, sizeof(*f));
	const struct krping_opts *opts = &end->opts;

	if (!f)
		return NULL;
	end->lane.spin_ns = KRPING_STREAM_SPIN_NS;
	f->ud.depth = opts->txdepth;
	if (opts->validate)
		f->ud.depth = clamp_t(u32, SOURCE_BYTES / krping_stride(end->result.size), 1,
				      opts->txdepth);
	f->ud.batch = opts->batch ?: clamp_t(u32, f->ud.depth / 4, 1, MAX_BATCH);
	f->ud.batch = opts->simple ? 1 : min(f->ud.batch, f->ud.depth);
	f->ud.window = max(2 * opts->txdepth, 4U);
	f->ud.on_data = end->server ? take_data : refuse_data;
	f->ud.on_sign = end->server ? acknowledge : take_acknowledgment;
	return krping_ud_open(end, &f->ud) ? NULL : f;
}

/* The rates are of what arrived. */
static void report(struct flood *f, const u64 *totals)
{
	struct krping_end *end = f->ud.end;
	u64 received = min(totals[TOTAL_RECEIVED], totals[TOTAL_COUNT]);

	end->result.count = totals[TOTAL_COUNT];
	krping_ud_settings(&f->ud);
	krping_figure(end, "txdepth", f->ud.depth);
	krping_figure(end, "batch", f->ud.batch);
	krping_add_loss_metrics(end, totals[TOTAL_COUNT] - received, totals[TOTAL_DUPLICATES],
				totals[TOTAL_REORDERED]);
	krping_cost_figures(end);
	end->meter.elapsed_ns = totals[TOTAL_ELAPSED_NS];
	/* The client's seconds count what was sent. */
	if (received != totals[TOTAL_COUNT])
		end->meter.fastest = 0;
	krping_rate_figures(end, received, f->ud.size);
}

static int flood_client(struct krping_end *end)
{
	struct flood *f = set_up(end);
	u64 totals[TOTALS];
	int err;

	if (!f || flood(f, min_t(u64, f->ud.depth, end->opts.count)) ||
	    krping_tell(end, &f->ud.posted, 1) || krping_ud_ready(&f->ud, f->ud.posted))
		return krping_errno(end);
	krping_start_clock(end);
	err = flood(f, end->opts.count);
	krping_stop_clock(end);

	totals[TOTAL_COUNT] = f->ud.posted - f->ud.base;
	totals[TOTAL_ELAPSED_NS] = end->meter.elapsed_ns;
	end->result.count = totals[TOTAL_COUNT];
	err = err ?: krping_tell(end, totals, TOTAL_RECEIVED) ?:
	      krping_hear(end, totals + TOTAL_RECEIVED, TOTALS - TOTAL_RECEIVED);
	/* Only the server knows what arrived, so a client that is stopped has no rate. */
	if (err) {
		krping_figure(end, "elapsed_ns", end->meter.elapsed_ns);
		return err;
	}
	report(f, totals);
	return krping_ud_check_loss(&f->ud, totals[TOTAL_COUNT], totals[TOTAL_RECEIVED]);
}

static int flood_server(struct krping_end *end)
{
	struct flood *f = set_up(end);
	u64 totals[TOTALS];
	int err;

	if (!f || krping_ud_hear(&f->ud, totals, 1) || krping_ud_ready(&f->ud, totals[0]))
		return krping_errno(end);
	krping_start_clock(end);
	err = krping_ud_hear(&f->ud, totals, TOTAL_RECEIVED);
	krping_stop_clock(end);

	if (err) {
		totals[TOTAL_COUNT] = f->ud.tally.next;
		totals[TOTAL_ELAPSED_NS] = end->meter.elapsed_ns;
	}
	err = err ?: krping_ud_settle(&f->ud, totals[TOTAL_COUNT], true);
	totals[TOTAL_RECEIVED] = f->ud.tally.received;
	totals[TOTAL_DUPLICATES] = f->ud.tally.duplicates;
	totals[TOTAL_REORDERED] = f->ud.tally.reordered;
	report(f, totals);
	if (!err)
		err = krping_tell(end, totals + TOTAL_RECEIVED, TOTALS - TOTAL_RECEIVED);
	return err ?: krping_ud_check_loss(&f->ud, totals[TOTAL_COUNT], totals[TOTAL_RECEIVED]);
}

/* The default size fits the MTU of plain Ethernet. */
const struct krping_workload krping_ud_bandwidth = {
	.name = "bw",
	.count = 5000,
	.size = SZ_1K,
	.datagrams = true,
	.client = flood_client,
	.server = flood_server,
};
