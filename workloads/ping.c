// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* ping: a text goes to the server by READ, comes back by WRITE, and is compared. */
#include "lib/histogram.h"
#include "lib/pattern.h"
#include "workloads/rping.h"

#define MAX_SHIFT	63

/*
 * The text is a window on a longer filler, and moves by one byte each round.
 * Neighbours in the filler always differ, so every byte of the text changes
 * without being copied, and a stale one can never pass.
 */
struct ping {
	struct krping_rping rping;
	struct krping_end *end;
	struct krping_buf *source, *sink;
	struct krping_mr *source_mr, *sink_mr;
	u32 size, max_shift;
	struct krping_hist hist;
};

/* Without an "e", it spells none of the words that scripts look for in the log. */
static void write_filler(struct ping *p, size_t offset, size_t len, size_t phase)
{
	static const char letters[2][17] = { "ABCDFGHIJKLMNOPQ", "abcdfghijkmnpqrs" };
	char *text = krping_buf_open(p->source, offset, len);
	size_t i, at = offset + phase;

	for (i = 0; i < len; i++, at++)
		text[i] = letters[at & 1][krping_pattern_byte(0, at) >> 2 & 15];
	krping_buf_close(p->source, offset, len);
}

/* Back and forth, so that it never jumps. */
static u32 shift_of(const struct ping *p)
{
	u32 step;

	if (!p->max_shift)
		return 0;
	div_u64_rem(p->rping.rounds, 2 * p->max_shift, &step);
	return step <= p->max_shift ? step : 2 * p->max_shift - step;
}

/* Returns how many bytes the head took. */
static size_t write_text(struct ping *p, u32 shift)
{
	char head[KRPING_TEXT_HEAD];
	size_t len = scnprintf(head, sizeof(head), "rdma-ping-%llu: ", p->rping.rounds);

	/* A text that fills a whole MR has no room to move. */
	if (!p->max_shift)
		write_filler(p, 0, p->size, p->rping.rounds & 1);
	len = min_t(size_t, len, p->size);
	krping_buf_write(p->source, shift, head, len);
	krping_buf_write(p->source, shift + p->size - 1, "", 1);
	return len;
}

static int compare(struct ping *p, u32 shift)
{
	const u8 *sent = krping_buf_open(p->source, shift, p->size);
	const u8 *back = krping_buf_open(p->sink, 0, p->size);
	size_t at = 0;
	int err = 0;

	if (unlikely(memcmp(sent, back, p->size))) {
		while (at < p->size - 1 && sent[at] == back[at])
			at++;
		err = krping_bad_data(p->end, p->rping.rounds, at, sent[at], back[at]);
	}
	krping_buf_close(p->sink, 0, p->size);
	krping_buf_close(p->source, shift, p->size);
	return err;
}

static int offer(struct ping *p, struct krping_mr *mr, u32 offset, const char *what)
{
	struct krping_chain chain = {};

	return krping_rping_renew(&chain, mr) ?:
	       krping_rping_offer(&p->rping, &chain, mr, offset, p->size, what);
}

static int ping_once(struct ping *p)
{
	u32 shift = shift_of(p);
	size_t head = write_text(p, shift);

	krping_blank_text(p->sink, p->size);
	if (krping_rping_prove_events(&p->rping) ||
	    offer(p, p->source_mr, shift, "the server to READ the ping") ||
	    offer(p, p->sink_mr, 0, "the server to WRITE the ping back") || compare(p, shift))
		return krping_errno(p->end);
	if (p->end->opts.verbose)
		krping_log_text(p->sink, p->size);
	write_filler(p, shift, head, 0);
	write_filler(p, shift + p->size - 1, 1, 0);
	return 0;
}

static bool has_more(const struct ping *p)
{
	return p->rping.rounds < p->end->opts.count && !krping_expired(p->end);
}

static int rest(struct ping *p)
{
	struct krping_end *end = p->end;
	u64 ms = end->opts.interval;

	if (end->meter.expiry)
		ms = min(ms, jiffies64_to_msecs(end->meter.expiry + 1 - get_jiffies_64()));
	return krping_pause(&end->lane, ms);
}

static int ping_all(struct ping *p)
{
	struct krping_end *end = p->end;
	u64 before = ktime_get_ns(), after;

	while (has_more(p)) {
		if (ping_once(p))
			return krping_errno(end);
		after = ktime_get_ns();
		krping_hist_add(&p->hist, after - before);
		before = after;
		end->result.count = ++p->rping.rounds;
		krping_count_ops(&end->lane, 1);
		if (!end->opts.interval || !has_more(p))
			continue;
		if (rest(p))
			return krping_errno(end);
		before = ktime_get_ns();
	}
	return 0;
}

static struct krping_mr *expose(struct ping *p, struct krping_buf **buf, size_t len, int access)
{
	struct krping_mr *mr;

	*buf = krping_buf_create(p->end, len, KRPING_BUF_ANY);
	mr = *buf ? krping_mr_create(p->rping.conn, len, access) : NULL;
	return mr && !krping_mr_map(mr, *buf, 0, len) ? mr : NULL;
}

static int set_up(struct ping *p)
{
	struct krping_end *end = p->end;

	p->size = end->result.size;
	if (krping_mr_fits(end, p->size) || krping_rping_open(end, &p->rping))
		return krping_errno(end);
	p->max_shift = min_t(u64, MAX_SHIFT, krping_mr_limit(end) - p->size);
	p->source_mr = expose(p, &p->source, p->size + p->max_shift, IB_ACCESS_REMOTE_READ);
	if (!p->source_mr)
		return krping_errno(end);
	p->sink_mr = expose(p, &p->sink, p->size, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE);
	if (!p->sink_mr)
		return krping_errno(end);
	write_filler(p, 0, p->source->len, 0);
	return 0;
}

static int ping_client(struct krping_end *end)
{
	struct ping *p = krping_alloc(end, sizeof(*p));
	int err;

	if (!p)
		return -ENOMEM;
	p->end = end;
	if (set_up(p))
		return krping_errno(end);
	krping_start_clock(end);
	err = ping_all(p);
	krping_stop_clock(end);

	krping_setting(end, "cq", krping_cq_names[end->opts.cq]);
	krping_setting(end, "mem_mode", krping_mem_mode_names[end->opts.mem_mode]);
	krping_rate_figures(end, p->rping.rounds, 0);
	krping_latency_figures(end, &p->hist);
	krping_cost_figures(end);
	return err ?: krping_rping_close(&p->rping);
}

const struct krping_workload krping_ping = {
	.name = "ping",
	.size = 64,
	.client = ping_client,
	.server = krping_rping_serve,
	.classic = krping_rping_classic,
};
