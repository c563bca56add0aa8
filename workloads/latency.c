// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* lat: each thread has one operation under way, on its QPs in turn. */
#include "lib/histogram.h"
#include "workloads/transfer.h"

#define WARM_UP		16
#define SIGNAL_PERIOD	16
#define MAX_IN_FLIGHT	3		/* signalled requests */
#define RECV_REFILL	8

/* Longer than any round trip that being woken would distort. */
#define SPIN_NS		(5 * NSEC_PER_MSEC)

struct requests {
	struct krping_req plain, signalled;
	struct krping_req notice;	/* tells of a WRITE that is not watched for */
	u64 taken;			/* arrivals that have been answered or timed */
	u8 last_byte;
};

struct latency {
	struct krping_transfer t;
	u64 quota;
	struct krping_hist *hists;	/* one a lane */
};

static void receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
		    struct ib_wc *wc)
{
	struct krping_flow *flow = conn->context;
	struct krping_transfer *t = flow->transfer;

	if (t->op == KRPING_WRITE)
		krping_flow_check_written(flow, flow->received++);
	else
		krping_flow_take(flow, buf, offset, wc);
}

/* Never 0, which a wiped sink holds, and never the same twice in a row. */
static u8 marker(u64 number)
{
	return 0x80 | (number & 0x7f);
}

static int fire(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;
	struct requests *r = flow->context;
	u64 number = flow->posted++;
	struct krping_req *req = &r->plain;
	u8 last = marker(number);

	if (krping_op_fetches(t->op) || !(number & (SIGNAL_PERIOD - 1)))
		req = &r->signalled;
	if (t->watched)
		krping_buf_write(flow->local, t->size - 1, &last, 1);
	else if (krping_requests_vary(t))
		krping_flow_prepare(flow, req, number);
	return krping_post(req);
}

static u8 watched_byte(const struct krping_flow *flow)
{
	return READ_ONCE(((u8 *)flow->exposed->data)[flow->transfer->size - 1]);
}

static bool has_arrived(const struct krping_flow *flow)
{
	const struct requests *r = flow->context;

	if (krping_op_fetches(flow->transfer->op))
		return !flow->conn->in_flight;
	if (flow->conn->in_flight >= MAX_IN_FLIGHT)
		return false;
	return flow->transfer->watched ? watched_byte(flow) != r->last_byte :
					 flow->received != r->taken;
}

static int take(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;
	struct requests *r = flow->context;
	u64 number = r->taken++;

	if (krping_op_fetches(t->op))
		return t->end->opts.validate ? krping_flow_check_fetched(flow, number) : 0;
	if (!t->watched)
		return 0;
	flow->received++;
	r->last_byte = watched_byte(flow);
	/* Whoever reads the rest of the message reads it after this byte. */
	dma_rmb();
	if (r->last_byte != marker(number))
		return krping_bad_data(t->end, number - flow->warm_received, t->size - 1,
				       marker(number), r->last_byte);
	return 0;
}

static struct krping_flow *next_flow(struct krping_flow *flow, struct krping_lane *lane)
{
	struct krping_transfer *t = flow->transfer;
	u32 index = flow->conn->index + t->end->opts.threads;

	return &t->flows[index < t->nr_flows ? index : lane->index];
}

/* One clock reading ends an operation and starts the next, so no time goes uncounted. */
static int ask(struct krping_lane *lane, void *context)
{
	struct latency *lat = context;
	struct krping_transfer *t = &lat->t;
	struct krping_flow *flow = &t->flows[lane->index];
	u64 left = krping_share(lat->quota, t->end->opts.threads, lane->index);
	unsigned int halved = !krping_op_fetches(t->op), flags = t->watched ? KRPING_SPIN : 0;
	u64 before = ktime_get_ns(), after;

	for (; left && !krping_expired(t->end); left--, flow = next_flow(flow, lane)) {
		if (fire(flow) ||
		    krping_wait(lane, has_arrived(flow), flags,
				halved ? "the server's reply" : "a request to complete") ||
		    take(flow))
			return krping_errno(t->end);
		after = ktime_get_ns();
		krping_hist_add(&lat->hists[lane->index], (after - before) >> halved);
		before = after;
		krping_count_ops(lane, 1);
	}
	return 0;
}

static int answer(struct krping_lane *lane, void *context)
{
	struct krping_transfer *t = &((struct latency *)context)->t;
	unsigned int flags = KRPING_PEER | (t->watched ? KRPING_SPIN : 0);
	struct krping_flow *flow = &t->flows[lane->index];
	struct krping_end *end = t->end;

	for (;; flow = next_flow(flow, lane)) {
		if (krping_wait(lane, has_arrived(flow) || krping_has_note(end), flags,
				"the client's next message"))
			return krping_errno(end);
		if (!has_arrived(flow))
			return 0;
		if (take(flow) || fire(flow))
			return krping_errno(end);
	}
}

static int init_requests(struct latency *lat)
{
	struct krping_transfer *t = &lat->t;
	struct requests *r = krping_alloc(t->end, t->nr_flows * sizeof(*r));
	struct krping_flow *flow;

	if (!r)
		return -ENOMEM;
	krping_for_each_flow(t, flow) {
		flow->context = r;
		krping_flow_req(flow, &r->plain, 0);
		krping_flow_req(flow, &r->signalled, IB_SEND_SIGNALED);
		if (t->op == KRPING_WRITE && !t->watched) {
			krping_req_init(&r->notice, flow->conn, IB_WR_SEND, 0);
			r->plain.wr.next = &r->notice.wr;
			r->signalled.wr.next = &r->notice.wr;
		}
		r++;
	}
	return 0;
}

static void plan_receives(struct krping_transfer *t)
{
	bool validate = t->end->opts.validate;

	if (t->watched || krping_op_fetches(t->op))
		return;
	t->inbox.refill = validate ? 1 : RECV_REFILL;
	t->inbox.slots = t->inbox.refill + 1;
	t->inbox.size = t->op == KRPING_SEND ? t->size : 1;
	t->inbox.overlaid = !validate;
}

static struct latency *set_up(struct krping_end *end)
{
	struct latency *lat = krping_alloc(end, sizeof(*lat));
	struct krping_transfer *t;

	if (!lat)
		return NULL;
	t = &lat->t;
	krping_transfer_init(t, end);
	t->initiates = !end->server || !krping_op_fetches(t->op);
	t->serves = end->server || !krping_op_fetches(t->op);
	/* The last byte says nothing of those before it, so "validate" waits for a SEND. */
	t->watched = t->op == KRPING_WRITE && !end->opts.validate;
	t->spec.send_depth = 2 * SIGNAL_PERIOD * (MAX_IN_FLIGHT + 1);
	t->spec.receive = receive;
	plan_receives(t);
	if (krping_transfer_open(t) || (t->initiates && init_requests(lat)) || krping_meet(end))
		return NULL;
	if (t->initiates)
		end->lane.spin_ns = SPIN_NS;
	return lat;
}

static int get_ready(struct latency *lat)
{
	struct krping_flow *flow;

	krping_for_each_flow(&lat->t, flow)
		if (flow->context)
			((struct requests *)flow->context)->last_byte = 0;
	return krping_transfer_ready(&lat->t);
}

static u64 count_timed(struct krping_transfer *t)
{
	struct krping_flow *flow;
	u64 count = 0;

	krping_for_each_flow(t, flow)
		count += flow->received - flow->warm_received;
	return count;
}

static void report(struct latency *lat)
{
	struct krping_end *end = lat->t.end;
	unsigned int i;

	for (i = 1; i < end->opts.threads; i++)
		krping_hist_merge(lat->hists, &lat->hists[i]);
	end->result.count = lat->hists->count;
	krping_transfer_settings(&lat->t);
	krping_rate_figures(end, lat->hists->count, 0);
	krping_latency_figures(end, lat->hists);
	krping_cost_figures(end);
}

static int latency_client(struct krping_end *end)
{
	size_t bytes = end->opts.threads * sizeof(struct krping_hist);
	struct latency *lat = set_up(end);
	int err;

	if (!lat)
		return krping_errno(end);
	lat->hists = krping_alloc(end, bytes);
	if (!lat->hists)
		return -ENOMEM;
	lat->quota = max_t(u64, min_t(u64, end->opts.count, WARM_UP), end->opts.qps);
	if (krping_parallel(end, ask, lat, false) || krping_tell(end, NULL, 0) || get_ready(lat))
		return krping_errno(end);

	memset(lat->hists, 0, bytes);
	lat->quota = end->opts.count;
	err = krping_parallel(end, ask, lat, true);
	report(lat);
	return err ?: krping_tell(end, &end->result.count, 1) ?: krping_transfer_verify(&lat->t);
}

static int serve_phase(struct latency *lat, bool timed, u64 *count)
{
	struct krping_end *end = lat->t.end;

	if (lat->t.initiates ? krping_parallel(end, answer, lat, timed) : timed && krping_meet(end))
		return krping_errno(end);
	return krping_hear(end, count, timed);
}

static int latency_server(struct krping_end *end)
{
	struct latency *lat = set_up(end);
	u64 count;
	int err;

	if (!lat || serve_phase(lat, false, NULL) || get_ready(lat))
		return krping_errno(end);
	err = serve_phase(lat, true, &count);
	end->result.count = err || lat->t.initiates ? count_timed(&lat->t) : count;
	krping_transfer_settings(&lat->t);
	krping_cost_figures(end);
	if (!err && count != end->result.count)
		return krping_fail(end, -EIO, "the client counts %llu messages, and we %llu", count,
				   end->result.count);
	return err ?: krping_transfer_verify(&lat->t);
}

const struct krping_workload krping_latency = {
	.name = "lat",
	.count = 1000,
	.size = 64,
	.client = latency_client,
	.server = latency_server,
};
