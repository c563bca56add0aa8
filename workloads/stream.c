// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The fast path of bw. Completions drive it, so its cost does not grow with
 * the number of QPs. Beside the data, two kinds of SEND cross a QP:
 *
 * A token is empty, and gives the sender room for a quantum of messages.
 * A mark follows WRITEs, which the receiver cannot see, and says how many.
 */
#include "workloads/stream.h"

static bool needs_marks(const struct krping_stream *s)
{
	return s->flow->transfer->op == KRPING_WRITE;
}

static int post_batch(struct krping_stream *s, u32 count)
{
	struct krping_req *first = &s->chain[s->chain_len - count];
	struct krping_throttle *throttle = &s->score->throttle;
	struct krping_flow *flow = s->flow;
	u32 i;

	if (krping_requests_vary(flow->transfer))
		for (i = 0; i < count; i++)
			krping_flow_prepare(flow, first + i, flow->posted + i);
	flow->posted += count;
	throttle->outstanding += count;
	throttle->peak_outstanding = max(throttle->peak_outstanding, throttle->outstanding);
	return krping_post(first);
}

static bool mark_is_due(const struct krping_stream *s)
{
	u64 unmarked = s->flow->posted - s->marked;

	if (!needs_marks(s) || !unmarked)
		return false;
	return s->flow->posted == s->quota || (s->pace->window && unmarked >= s->pace->quantum);
}

static int post_mark(struct krping_stream *s)
{
	size_t offset = s->marks++ % KRPING_MAX_SIGNS * krping_stride(sizeof(u64));
	__be64 count = cpu_to_be64(s->flow->posted);

	s->marked = s->flow->posted;
	s->signs++;
	krping_buf_write(s->mark_buf, offset, &count, sizeof(count));
	krping_req_data(&s->mark, s->mark_buf, offset, sizeof(count));
	return krping_post(&s->mark);
}

static int post_token(struct krping_stream *s)
{
	s->credited += s->pace->quantum;
	s->signs++;
	return krping_post(&s->token);
}

/* Only the last batch is short, which is how a completion knows what it stands for. */
static u32 next_batch(const struct krping_stream *s)
{
	u64 posted = s->flow->posted;
	u32 count = min_t(u64, s->pace->batch, s->quota - posted);

	if (posted + count - s->completed > s->pace->depth || posted + count > s->allowed)
		return 0;
	return count;
}

/* Streams get their turn in order. Queues @s if it has to wait. */
static bool pass_throttle(struct krping_stream *s, u32 count, bool has_turn)
{
	struct krping_throttle *throttle = &s->score->throttle;

	if ((has_turn || list_empty(&throttle->waiters)) && krping_throttle_allows(throttle, count))
		return true;
	throttle->has_throttled = true;
	if (list_empty(&s->throttle_node))
		list_add_tail(&s->throttle_node, &throttle->waiters);
	return false;
}

static void post_pending_wrs(struct krping_stream *s, bool has_turn)
{
	struct krping_flow *flow = s->flow;
	const struct krping_pace *pace = s->pace;
	int err = 0;
	u32 count;

	if (s->sending && krping_expired(flow->transfer->end))
		s->quota = flow->posted;
	while (!err && s->signs < KRPING_MAX_SIGNS) {
		count = next_batch(s);
		if (pace->window && flow->received - s->credited >= pace->quantum) {
			err = post_token(s);
		} else if (mark_is_due(s)) {
			err = post_mark(s);
		} else if (count && pass_throttle(s, count, has_turn)) {
			err = post_batch(s, count);
			has_turn = false;
		} else {
			break;
		}
		/* A software driver may have done the whole transfer inside the post. */
		cond_resched();
	}
	if (s->sending && s->completed == s->quota && !mark_is_due(s)) {
		s->sending = false;
		s->score->sending--;
	}
}

static void resume_throttled_streams(struct krping_score *score, const struct krping_end *end)
{
	struct krping_throttle *throttle = &score->throttle;
	struct krping_stream *s;

	krping_update_throttle(throttle, end);
	while ((s = list_first_entry_or_null(&throttle->waiters, typeof(*s), throttle_node)) &&
	       krping_throttle_allows(throttle, s->pace->batch)) {
		list_del_init(&s->throttle_node);
		post_pending_wrs(s, true);
	}
}

static void batch_done(struct krping_req *req, struct ib_wc *wc)
{
	struct krping_stream *s = req->context;
	struct krping_flow *flow = s->flow;
	u64 batch_end = min(s->batch_start + s->pace->batch, flow->posted);
	u64 completed = batch_end - (&s->chain[s->chain_len - 1] - req);

	if (unlikely(completed <= s->completed || completed > batch_end)) {
		krping_fail(flow->transfer->end, -EIO,
			    "QP %u reported a completion out of order after %llu of %llu requests",
			    flow->conn->qp->qp_num, s->completed, flow->posted);
		return;
	}
	if (completed == batch_end)
		s->batch_start = batch_end;
	s->score->throttle.outstanding -= completed - s->completed;
	s->score->throttle.completed += completed - s->completed;
	krping_count_ops(krping_lane_of(flow->conn), completed - s->completed);
	if (flow->transfer->end->opts.validate && krping_op_fetches(flow->transfer->op))
		for (; s->completed < completed; s->completed++)
			if (krping_flow_check_fetched(flow, s->completed))
				return;
	s->completed = completed;
	post_pending_wrs(s, false);
	resume_throttled_streams(s->score, flow->transfer->end);
}

static void sign_done(struct krping_req *req, struct ib_wc *wc)
{
	struct krping_stream *s = req->context;

	s->signs--;
	post_pending_wrs(s, false);
}

static int take_mark(struct krping_stream *s, struct krping_buf *buf, size_t offset, u32 len)
{
	struct krping_flow *flow = s->flow;
	struct krping_end *end = flow->transfer->end;
	__be64 wire;
	u64 count;

	krping_buf_read(buf, offset, &wire, sizeof(wire));
	count = be64_to_cpu(wire);
	if (len != sizeof(wire) || !flow->transfer->serves || count <= flow->received ||
	    (s->pace->window && count - flow->received > s->pace->window))
		return krping_fail(end, -EPROTO,
				   "after %llu WRITEs the peer says that it made %llu",
				   flow->received, count);
	while (end->opts.validate && flow->received < count)
		if (krping_flow_check_written(flow, flow->received++))
			return krping_errno(end);
	flow->received = count;
	return 0;
}

void krping_stream_receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			   struct ib_wc *wc)
{
	struct krping_flow *flow = conn->context;
	struct krping_stream *s = flow->context;
	u64 before = flow->received;

	if (unlikely(!s)) {
		krping_fail(conn->end, -EPROTO, "the peer sent before it was asked to");
		return;
	}
	if (wc->opcode == IB_WC_RECV && !wc->byte_len && s->pace->window)
		s->allowed += s->pace->quantum;
	else if (needs_marks(s) ? take_mark(s, buf, offset, wc->byte_len) :
				  krping_flow_take(flow, buf, offset, wc))
		return;
	WRITE_ONCE(s->score->received, s->score->received + (flow->received - before));
	if (s->sending || flow->received - s->credited >= s->pace->quantum)
		post_pending_wrs(s, false);
}

/* Sends @count more messages, or until the time is up. */
void krping_stream_start(struct krping_stream *s, u64 count)
{
	if (!count)
		return;
	s->quota = count == U64_MAX ? count : s->flow->posted + count;
	s->sending = true;
	s->score->sending++;
	post_pending_wrs(s, false);
}

static void init_sign(struct krping_stream *s, struct krping_req *req)
{
	krping_req_init(req, s->flow->conn, IB_WR_SEND, IB_SEND_SIGNALED);
	req->done = sign_done;
	req->context = s;
	req->uncounted = true;
}

struct krping_stream *krping_stream_create(struct krping_flow *flow, const struct krping_pace *pace,
					   struct krping_score *score)
{
	struct krping_transfer *t = flow->transfer;
	u32 i, batch = t->initiates ? pace->batch : 0;
	struct krping_stream *s = krping_alloc(t->end, struct_size(s, chain, batch));
	struct krping_chain chain = {};

	if (!s)
		return NULL;
	s->flow = flow;
	s->pace = pace;
	s->score = score;
	s->chain_len = batch;
	INIT_LIST_HEAD(&s->throttle_node);
	s->allowed = pace->window ?: U64_MAX;
	init_sign(s, &s->token);
	init_sign(s, &s->mark);
	if (!t->initiates)
		return s;
	for (i = 0; i < batch; i++) {
		bool signaled = !((batch - 1 - i) % pace->signal_interval);

		krping_flow_req(flow, &s->chain[i], signaled ? IB_SEND_SIGNALED : 0);
		s->chain[i].done = batch_done;
		s->chain[i].context = s;
		krping_link(&chain, &s->chain[i]);
	}
	if (!needs_marks(s))
		return s;
	s->mark_buf = krping_buf_create(t->end, KRPING_MAX_SIGNS * krping_stride(sizeof(u64)),
					KRPING_BUF_CONTIGUOUS);
	return s->mark_buf ? s : NULL;
}
