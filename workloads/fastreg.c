// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* fr: pipelined registration and invalidation, proven by moving data through the keys. */
#include <linux/prandom.h>

#include "lib/pattern.h"
#include "workloads/rping.h"

#define PROOF_PERIOD	64
#define DEFAULT_BATCH	16

#define ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

struct region {
	struct krping_buf *buf;
	struct krping_mr *mr;
	size_t offset;			/* of the bytes in buf */
};

struct fastreg {
	struct krping_rping rping;
	struct krping_end *end;
	struct krping_buf *pages;
	struct region plain;		/* the other half of a proof */
	struct rnd_state random;
	u32 size, depth, batch, next;
	u64 posted, completed;
	struct entry {
		struct krping_mr *mr;
		u64 number;
	} pool[];
};

static void invalidated(struct krping_req *req, struct ib_wc *wc)
{
	struct fastreg *fr = container_of(req->conn->context, struct fastreg, rping);
	struct entry *entry = req->context;

	krping_count_ops(&fr->end->lane, entry->number + 1 - fr->completed);
	fr->completed = entry->number + 1;
}

/* Maps the pool's next MR at a random place, for a random length. */
static struct krping_mr *map_next(struct fastreg *fr, size_t *offset, u32 *len)
{
	struct entry *entry = &fr->pool[fr->next];

	*offset = prandom_u32_state(&fr->random) % PAGE_SIZE;
	/* The first has the full size, so that even the shortest run tests it. */
	*len = fr->posted ? 1 + prandom_u32_state(&fr->random) % fr->size : fr->size;
	*offset = min_t(size_t, *offset, entry->mr->max_pages * PAGE_SIZE - *len);
	entry->number = fr->posted++;
	fr->next = (fr->next + 1) % fr->depth;
	return krping_mr_map(entry->mr, fr->pages, *offset, *len) ? NULL : entry->mr;
}

static int await_room(struct fastreg *fr, u32 count)
{
	return krping_wait(&fr->end->lane, fr->posted + count - fr->completed <= fr->depth, 0,
			   "a LOCAL_INV to complete");
}

static void link_invalidate(struct fastreg *fr, struct krping_chain *chain, struct krping_mr *mr,
			    bool last)
{
	mr->inv.wr.send_flags = last || fr->end->opts.simple ? IB_SEND_SIGNALED : 0;
	krping_link_invalidate(chain, mr);
}

static int cycle_batch(struct fastreg *fr, u32 count)
{
	struct krping_chain chain = {};
	struct krping_mr *mr;
	size_t offset;
	u32 len;

	if (await_room(fr, count))
		return krping_errno(fr->end);
	while (count--) {
		mr = map_next(fr, &offset, &len);
		if (!mr)
			return krping_errno(fr->end);
		krping_link_register(&chain, mr);
		link_invalidate(fr, &chain, mr, !count);
	}
	return krping_post(chain.first);
}

/* A classic server writes back as far as the first NUL, and the pattern has none. */
static int move_data(struct fastreg *fr, struct krping_chain *chain, struct region *from,
		     struct region *to, u32 len)
{
	u64 round = fr->posted - 1, seed = krping_pattern_seed(0, round);
	struct krping_chain none = {};
	u8 last = KRPING_NOT_TEXT;

	krping_fill(from->buf, from->offset, len - 1, seed);
	krping_buf_write(from->buf, from->offset + len - 1, "", 1);
	krping_wipe(to->buf, to->offset, len - 1);
	krping_buf_write(to->buf, to->offset + len - 1, &last, 1);
	if (krping_rping_offer(&fr->rping, chain, from->mr, 0, len, "the server to READ") ||
	    krping_rping_offer(&fr->rping, &none, to->mr, 0, len, "the server to WRITE") ||
	    krping_verify(to->buf, to->offset, len - 1, seed, round))
		return krping_errno(fr->end);
	krping_buf_read(to->buf, to->offset + len - 1, &last, 1);
	return last ? krping_bad_data(fr->end, round, len - 1, 0, last) : 0;
}

/* By turns the source and the sink. Using it as both would hide pages that are swapped. */
static int cycle_proven(struct fastreg *fr)
{
	struct region tested = { .buf = fr->pages };
	struct krping_chain chain = {};
	bool as_sink = fr->rping.rounds & 1;
	u32 len;

	if (await_room(fr, 1))
		return krping_errno(fr->end);
	tested.mr = map_next(fr, &tested.offset, &len);
	if (!tested.mr)
		return krping_errno(fr->end);
	if (!fr->plain.mr->valid && krping_link_register_again(&chain, fr->plain.mr))
		return krping_errno(fr->end);
	krping_link_register(&chain, tested.mr);
	if (move_data(fr, &chain, as_sink ? &fr->plain : &tested, as_sink ? &tested : &fr->plain,
		      len))
		return krping_errno(fr->end);
	fr->rping.rounds++;
	if (!tested.mr->valid) {
		invalidated(&tested.mr->inv, NULL);
		return 0;
	}
	chain = (struct krping_chain){};
	link_invalidate(fr, &chain, tested.mr, true);
	return krping_post(chain.first);
}

static int cycle_all(struct fastreg *fr)
{
	u32 period = fr->end->opts.validate ? 1 : PROOF_PERIOD, phase;
	u64 total = fr->end->opts.count;
	int err = 0;

	while (!err && fr->posted < total) {
		if (krping_expired(fr->end))
			total = fr->posted + 1;
		phase = fr->posted & (period - 1);
		if (!phase || fr->posted == total - 1)
			err = cycle_proven(fr);
		else
			err = cycle_batch(fr, min_t(u64, min(fr->batch, period - phase),
						    total - 1 - fr->posted));
	}
	return err ?: await_room(fr, fr->depth);
}

static int set_up(struct fastreg *fr)
{
	struct krping_end *end = fr->end;
	size_t span = min_t(u64, PAGE_ALIGN(fr->size + PAGE_SIZE - 1), krping_mr_limit(end));
	u32 i;

	if (krping_mr_fits(end, fr->size) || krping_rping_open(end, &fr->rping))
		return krping_errno(end);
	fr->pages = krping_buf_create(end, span, KRPING_BUF_SCATTERED);
	fr->plain.buf = krping_buf_create(end, fr->size, KRPING_BUF_ANY);
	fr->plain.mr = krping_mr_create(fr->rping.conn, fr->size, ACCESS);
	if (krping_errno(end) || krping_mr_map(fr->plain.mr, fr->plain.buf, 0, fr->size))
		return krping_errno(end);
	for (i = 0; i < fr->depth; i++) {
		fr->pool[i].mr = krping_mr_create(fr->rping.conn, span, ACCESS);
		if (!fr->pool[i].mr || krping_breathe(&end->lane))
			return krping_errno(end);
		fr->pool[i].mr->inv.done = invalidated;
		fr->pool[i].mr->inv.context = &fr->pool[i];
	}
	/* The same places every time, so that a failure can be repeated. */
	prandom_seed_state(&fr->random, fr->size);
	return 0;
}

static int fastreg_client(struct krping_end *end)
{
	struct fastreg *fr = krping_alloc(end, struct_size(fr, pool, end->opts.txdepth));
	int err;

	if (!fr)
		return -ENOMEM;
	fr->end = end;
	fr->size = end->result.size;
	fr->depth = end->opts.txdepth;
	fr->batch = end->opts.simple ? 1 : end->opts.batch ?: min_t(u32, DEFAULT_BATCH, fr->depth);
	if (set_up(fr))
		return krping_errno(end);
	krping_start_clock(end);
	err = cycle_all(fr);
	krping_stop_clock(end);

	end->result.count = fr->completed;
	krping_figure(end, "verified", fr->rping.rounds);
	krping_setting(end, "cq", krping_cq_names[end->opts.cq]);
	krping_figure(end, "txdepth", fr->depth);
	krping_figure(end, "batch", fr->batch);
	krping_rate_figures(end, fr->completed, 0);
	krping_cost_figures(end);
	return err ?: krping_rping_close(&fr->rping);
}

const struct krping_workload krping_fastreg = {
	.name = "fr",
	.size = SZ_64K,
	.client = fastreg_client,
	.server = krping_rping_serve,
	.classic = krping_rping_classic,
};
