// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* ud and ud,lat: the server echoes each datagram. udaddy gets its own exchange. */
#include "lib/histogram.h"
#include "workloads/ud.h"

#define DEPTH		32
#define WARM_UP		16
#define SPIN_NS		(5 * NSEC_PER_MSEC)

/* An echo that comes after we have moved on still counts, so these only set the pace. */
#define FIRST_PATIENCE_MS	250
#define LEAST_PATIENCE_MS	10
#define REMEMBERED		1024

#define CLASSIC_DEPTH	1024
#define CLASSIC_SIZE	SZ_4K

struct echo {
	struct krping_ud ud;
	unsigned int patience_ms;
	u64 last_echo_ns;
	u64 sent_ns[REMEMBERED];
	struct krping_hist hist;
};

static void reply(struct krping_ud *ud, u64 number)
{
	if (ud->posted - ud->completed < ud->depth)
		krping_ud_send(ud, number, 1);
}

static void time_echo(struct krping_ud *ud, u64 number)
{
	struct echo *e = container_of(ud, struct echo, ud);
	u64 ns;

	e->last_echo_ns = ktime_get_ns();
	ns = e->last_echo_ns - e->sent_ns[number % REMEMBERED];
	krping_count_ops(&ud->end->lane, 1);
	if (ud->posted - number > REMEMBERED)
		return;
	krping_hist_add(&e->hist, ns / 2);
	/* About four round trips. */
	e->patience_ms = clamp_t(u64, ns >> 18, LEAST_PATIENCE_MS, MSEC_PER_SEC);
}

static int ask(struct echo *e, u64 count)
{
	struct krping_ud *ud = &e->ud;
	struct krping_end *end = ud->end;

	ud->answered = jiffies;
	for (; count && !krping_expired(end); count--) {
		if (krping_wait(&end->lane, ud->posted - ud->completed < ud->depth, 0,
				"a SEND to complete"))
			break;
		e->sent_ns[ud->posted % REMEMBERED] = ktime_get_ns();
		if (krping_ud_send(ud, ud->posted, 1))
			break;
		if (krping_wait_ms(&end->lane, ud->base + ud->tally.next >= ud->posted,
				   KRPING_FOREVER, e->patience_ms, NULL) == -ETIME)
			krping_ud_unanswered(ud);
		if (krping_errno(end))
			break;
	}
	return krping_errno(end);
}

static struct echo *set_up(struct krping_end *end)
{
	struct echo *e = krping_alloc(end, sizeof(*e));

	if (!e)
		return NULL;
	/* The plain exchange is about the data, and not about the time. */
	if (end->opts.test == KRPING_UD)
		end->opts.validate = true;
	e->ud.depth = DEPTH;
	e->ud.batch = 1;
	e->ud.window = DEPTH;
	e->ud.on_data = end->server ? reply : time_echo;
	e->patience_ms = FIRST_PATIENCE_MS;
	if (krping_ud_open(end, &e->ud))
		return NULL;
	end->lane.spin_ns = SPIN_NS;
	return e;
}

static void report(struct krping_ud *ud, u64 count)
{
	ud->end->result.count = count;
	krping_ud_settings(ud);
	krping_add_loss_metrics(ud->end, count - min(count, ud->tally.received),
				ud->tally.duplicates, ud->tally.reordered);
}

static int echo_client(struct krping_end *end)
{
	struct echo *e = set_up(end);
	u64 count;
	int err;

	if (!e || (end->opts.test == KRPING_UD_LAT && ask(e, WARM_UP)) ||
	    krping_tell(end, &e->ud.posted, 1) || krping_ud_ready(&e->ud, e->ud.posted))
		return krping_errno(end);
	memset(&e->hist, 0, sizeof(e->hist));
	krping_start_clock(end);
	err = ask(e, end->opts.count);
	krping_stop_clock(end);

	count = e->ud.posted - e->ud.base;
	err = err ?: krping_ud_settle(&e->ud, count, true);
	/* The timed part includes the echoes that came after the last wait. */
	if (e->last_echo_ns > end->meter.start_ns + end->meter.elapsed_ns)
		end->meter.elapsed_ns = e->last_echo_ns - end->meter.start_ns;
	/* A stop leaves the last one no time to come back. */
	report(&e->ud, err ? e->ud.tally.next : count);
	krping_rate_figures(end, e->ud.tally.received, 0);
	krping_latency_figures(end, &e->hist);
	krping_cost_figures(end);
	if (!err)
		err = krping_tell(end, &count, 1);
	return err ?: krping_ud_check_loss(&e->ud, count, e->ud.tally.received);
}

static int echo_server(struct krping_end *end)
{
	struct echo *e = set_up(end);
	u64 count;
	int err;

	if (!e || krping_ud_hear(&e->ud, &count, 1) || krping_ud_ready(&e->ud, count))
		return krping_errno(end);
	err = krping_ud_hear(&e->ud, &count, 1) ?: krping_ud_settle(&e->ud, count, false);
	report(&e->ud, err ? e->ud.tally.next : count);
	return err ?: krping_ud_check_loss(&e->ud, count, e->ud.tally.received);
}

static void count_classic(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			  struct ib_wc *wc)
{
	if (conn->ah || !krping_address_sender(conn, buf, offset, wc))
		conn->end->result.count++;
}

static void classic_spec(const struct krping_opts *opts, struct krping_spec *spec)
{
	spec->datagram = true;
	spec->send_depth = DEPTH;
	spec->recv_depth = min_t(u64, opts->count, CLASSIC_DEPTH) + 1;
	spec->recv_size = KRPING_GRH + CLASSIC_SIZE;
	spec->receive = count_classic;
}

static int send_classic(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	struct krping_req *req = krping_alloc(end, sizeof(*req));
	struct krping_buf *buf = krping_buf_create(end, end->result.size, KRPING_BUF_CONTIGUOUS);
	u64 i;

	if (!req || !buf)
		return krping_errno(end);
	krping_req_datagram(req, conn, IB_SEND_SIGNALED);
	krping_req_data(req, buf, 0, end->result.size);
	req->wr.ex.imm_data = cpu_to_be32(conn->qp->qp_num);
	for (i = 0; i < end->opts.count; i++)
		if (krping_post_wait(req, "a SEND to complete"))
			return krping_errno(end);
	return 0;
}

static int await_classic(struct krping_end *end)
{
	return krping_wait(&end->lane, end->result.count >= end->opts.count, 0,
			   "the rest of the peer's datagrams");
}

/* The client sends all of its datagrams, and then the server as many. */
static int exchange_classic(struct krping_end *end)
{
	struct krping_conn *conn = krping_take_first(end, end->first->spec);

	if (krping_datagram_fits(end, end->result.size))
		return krping_errno(end);
	if (end->server)
		return await_classic(end) ?: send_classic(conn);
	return send_classic(conn) ?: await_classic(end);
}

static int exchange_client(struct krping_end *end)
{
	return end->classic ? exchange_classic(end) : echo_client(end);
}

static int exchange_server(struct krping_end *end)
{
	return end->classic ? exchange_classic(end) : echo_server(end);
}

const struct krping_workload krping_ud_exchange = {
	.name = "ud",
	.count = 10,
	.size = 100,
	.datagrams = true,
	.client = exchange_client,
	.server = exchange_server,
	.classic = classic_spec,
};

const struct krping_workload krping_ud_latency = {
	.name = "lat",
	.count = 1000,
	.size = 64,
	.datagrams = true,
	.client = echo_client,
	.server = echo_server,
};
