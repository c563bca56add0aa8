// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* conn: opens many connections at once, talks on each, and closes them. */
#include "fabric/fabric.h"
#include "lib/histogram.h"
#include "lib/pattern.h"

#define MAX_WINDOW	16
#define WINDOW_BYTES	SZ_64K
#define MAX_TALKING	64
/* A classic peer sends all its messages at once. */
#define MAX_BURST	16384
#define BURST_BYTES	SZ_64M

struct talk {
	struct krping_req send;
	u64 sent, received;
	bool started, over;
};

struct crowd {
	struct krping_end *end;
	struct krping_spec spec;
	struct krping_buf *source;
	struct krping_conn **conns;
	struct talk *talks;
	u32 count, window, over;
	u64 rounds, opened, setup_ns;
	struct krping_hist steps[KRPING_STEPS];
};

static u32 window_for(u32 size)
{
	return clamp_t(u32, WINDOW_BYTES / size, 1, MAX_WINDOW);
}

static u64 seed_from(bool server)
{
	return krping_pattern_seed(server, 0);
}

/* Our client leads and our server echoes. ucmatose's server sends all, and then its client. */
static u64 allowance(const struct crowd *c, const struct talk *talk)
{
	const struct krping_end *end = c->end;

	if (end->classic)
		return end->server || talk->received >= end->opts.count ? end->opts.count : 0;
	return min(talk->received + (end->server ? 0 : c->window), end->opts.count);
}

static void pump(struct crowd *c, struct talk *talk)
{
	struct krping_conn *conn = talk->send.conn;
	u64 count = c->end->opts.count;

	if (!talk->started)
		return;
	while (talk->sent < allowance(c, talk) && conn->in_flight < c->window) {
		talk->sent++;
		if (krping_post(&talk->send))
			return;
	}
	if (talk->over || talk->sent < count || talk->received < count)
		return;
	/* ucmatose disconnects as soon as it has the last message, and may flush its SEND. */
	if (conn->in_flight && !(c->end->classic && !c->end->server))
		return;
	talk->over = true;
	c->over++;
}

static struct talk *talk_of(struct crowd *c, const struct krping_conn *conn)
{
	return &c->talks[conn->index + (c->end->classic && conn != c->end->first)];
}

static void sent(struct krping_req *req, struct ib_wc *wc)
{
	pump(req->conn->context, container_of(req, struct talk, send));
}

static void receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
		    struct ib_wc *wc)
{
	struct crowd *c = conn->context;
	struct krping_end *end = c->end;
	struct talk *talk = talk_of(c, conn);
	u32 size = end->result.size;

	if (!end->classic) {
		if (wc->byte_len != size || talk->received == end->opts.count) {
			krping_fail(end, -EIO,
				    "message %llu on QP %u has %u bytes, and %u were due",
				    talk->received, conn->qp->qp_num, wc->byte_len,
				    talk->received == end->opts.count ? 0 : size);
			return;
		}
		if (krping_verify(buf, offset, size, seed_from(!end->server), talk->received))
			return;
		krping_wipe(buf, offset, size);
	}
	talk->received++;
	pump(c, talk);
}

static void classic_spec(const struct krping_opts *opts, struct krping_spec *spec)
{
	spec->send_depth = MAX_WINDOW;
	spec->recv_depth = min3(opts->count, (u64)MAX_BURST, (u64)(BURST_BYTES / opts->size.max));
	spec->recv_size = opts->size.max;
	spec->rd_atomic = opts->rd_atomic;
}

static int open_all(struct crowd *c)
{
	struct krping_end *end = c->end;
	u32 i, had = end->classic;
	u64 start;

	memset(c->talks, 0, c->count * sizeof(*c->talks));
	c->over = 0;
	if (end->classic)
		c->conns[0] = krping_take_first(end, &c->spec);
	else if (krping_meet(end))
		return krping_errno(end);
	start = ktime_get_ns();
	if (krping_connect_all(end, &c->spec, c->conns + had, c->count - had))
		return krping_errno(end);
	c->setup_ns += ktime_get_ns() - start;
	c->opened += c->count;
	for (i = 0; i < c->count; i++) {
		krping_req_init(&c->talks[i].send, c->conns[i], IB_WR_SEND, IB_SEND_SIGNALED);
		krping_req_data(&c->talks[i].send, c->source, 0, end->result.size);
		c->talks[i].send.done = sent;
	}
	return krping_meet_before_traffic(end);
}

/* A few at a time, or the burst would measure the network's buffers. */
static int talk_on_all(struct crowd *c)
{
	struct krping_end *end = c->end;
	bool paced = !end->server && !end->classic && end->opts.count != U64_MAX;
	unsigned int flags = end->server ? KRPING_PEER : 0;
	u32 i;

	for (i = 0; i < c->count; i++) {
		if (krping_wait(&end->lane, !paced || i - c->over < MAX_TALKING, flags,
				"the peer's messages") || krping_breathe(&end->lane))
			return krping_errno(end);
		c->talks[i].started = true;
		pump(c, &c->talks[i]);
	}
	return krping_wait(&end->lane, c->over == c->count, flags, "the peer's messages");
}

static int await_disconnects(struct krping_end *end, unsigned int left)
{
	return krping_wait(&end->lane, end->disconnecting <= left, KRPING_UNTIMED,
			   "the peer to acknowledge a disconnect");
}

static int disconnect_all(struct crowd *c)
{
	u32 i;

	for (i = 0; i < c->count; i++) {
		krping_disconnect(c->conns[i]);
		if (await_disconnects(c->end, MAX_TALKING))
			return krping_errno(c->end);
	}
	return await_disconnects(c->end, 0);
}

/* ucmatose's server disconnects once it has all messages, and not before. */
static int close_classic(struct crowd *c)
{
	struct krping_end *end = c->end;
	u32 i;

	if (end->server) {
		krping_finish(end);
		return disconnect_all(c);
	}
	if (krping_errno(end) && !krping_parted(c->conns[0]))
		return krping_errno(end);
	krping_finish(end);
	for (i = 0; i < c->count; i++)
		c->conns[i]->awaits_acks = true;
	for (i = 0; i < c->count; i++)
		if (krping_wait(&end->lane, krping_saw(c->conns[i], RDMA_CM_EVENT_DISCONNECTED),
				KRPING_UNTIMED, "the server to disconnect"))
			return krping_errno(end);
	return krping_poll_dry(&end->lane);
}

/* Sets @again if the client wants another round. */
static int run_round(struct crowd *c, u64 *again)
{
	struct krping_end *end = c->end;

	krping_enter(end);
	if (open_all(c) || talk_on_all(c))
		return krping_errno(end);
	end->result.count = end->opts.count;
	*again = 0;
	if (end->classic) {
		c->rounds++;
		return close_classic(c);
	}
	krping_finish(end);
	if (krping_meet(end) || (!end->server && disconnect_all(c)))
		return krping_errno(end);
	*again = end->opts.duration && !krping_expired(end);
	if (end->server ? krping_hear(end, again, 1) : krping_tell(end, again, 1))
		return krping_errno(end);
	c->rounds++;
	krping_leave(end);
	return 0;
}

static void report(struct crowd *c)
{
	static const char *const names[] = { "addr", "route", "qp", "connect", "disconnect" };
	struct krping_end *end = c->end;
	char key[32];
	int i;

	krping_figure(end, "connections", c->count);
	krping_figure(end, "rounds", c->rounds);
	krping_figure(end, "elapsed_ns", end->meter.elapsed_ns);
	if (c->opened && !end->classic)
		krping_figure(end, "conns_per_s",
			      krping_scale(c->opened, NSEC_PER_SEC, c->setup_ns));
	for (i = 0; i < KRPING_STEPS; i++) {
		if (!c->steps[i].count)
			continue;
		snprintf(key, sizeof(key), "%s_mean_ns", names[i]);
		krping_figure(end, key, krping_hist_mean(&c->steps[i]));
		snprintf(key, sizeof(key), "%s_p99_ns", names[i]);
		krping_figure(end, key, krping_hist_permille(&c->steps[i], 990));
	}
}

static struct crowd *set_up(struct krping_end *end)
{
	struct crowd *c = krping_alloc(end, sizeof(*c));
	u32 size = end->result.size;

	if (!c)
		return NULL;
	c->end = end;
	c->count = end->opts.connections;
	c->window = min_t(u64, window_for(size), end->opts.count);
	classic_spec(&end->opts, &c->spec);
	if (!end->classic) {
		c->spec.send_depth = c->window;
		c->spec.recv_depth = c->window + 1;
		c->spec.recv_size = size;
	}
	c->spec.receive = receive;
	c->spec.context = c;
	c->spec.steps = c->steps;
	c->conns = krping_alloc(end, c->count * sizeof(*c->conns));
	c->talks = krping_alloc(end, c->count * sizeof(*c->talks));
	c->source = krping_buf_create(end, size, KRPING_BUF_CONTIGUOUS);
	if (!c->conns || !c->talks || !c->source)
		return NULL;
	krping_fill(c->source, 0, size, seed_from(end->server));
	return c;
}

static int run_connect(struct krping_end *end)
{
	struct crowd *c = set_up(end);
	u64 again;
	int err;

	if (!c)
		return krping_errno(end);
	krping_start_clock(end);
	do {
		err = run_round(c, &again);
	} while (!err && again);
	krping_stop_clock(end);
	report(c);
	return err;
}

const struct krping_workload krping_connect = {
	.name = "conn",
	.count = 10,
	.size = 100,
	.client = run_connect,
	.server = run_connect,
	.classic = classic_spec,
};
