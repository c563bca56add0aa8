// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Setting up the QPs and memory of lat and bw, and checking their data. */
#include "lib/pattern.h"
#include "workloads/transfer.h"

/* Adapters that take inline data at all take about this much in one request. */
#define DEFAULT_INLINE	220

static const enum ib_wr_opcode opcodes[] = {
	[KRPING_WRITE]		= IB_WR_RDMA_WRITE,
	[KRPING_READ]		= IB_WR_RDMA_READ,
	[KRPING_SEND]		= IB_WR_SEND,
	[KRPING_WRITE_IMM]	= IB_WR_RDMA_WRITE_WITH_IMM,
	[KRPING_FETCH_ADD]	= IB_WR_ATOMIC_FETCH_AND_ADD,
	[KRPING_CMP_SWAP]	= IB_WR_ATOMIC_CMP_AND_SWP,
};

/* What to ask of a QP for messages of the current size. */
u32 krping_inline_size(const struct krping_end *end)
{
	u32 size = end->result.size;

	if (krping_op_fetches(end->opts.op))
		return 0;
	return size <= (krping_given(&end->opts, OPT_INLINE) ? end->opts.max_inline :
			DEFAULT_INLINE) ?
	       size : 0;
}

/* Some adapters have one pool for the reads of all QPs, which both ends of a loopback share. */
static u32 default_read_depth(const struct krping_transfer *t)
{
	u32 pool = t->end->device.ib->attrs.max_res_rd_atom;

	if (!krping_op_fetches(t->op))
		return 1;
	return pool ? clamp_t(u32, pool / (2 * t->nr_flows + 2), 1, U8_MAX) : U8_MAX;
}

void krping_transfer_init(struct krping_transfer *t, struct krping_end *end)
{
	t->end = end;
	t->op = end->opts.op;
	t->size = end->result.size;
	t->nr_flows = end->opts.qps;
	t->slots = 1;
	t->spec.max_inline = krping_inline_size(end);
	t->spec.rd_atomic = end->opts.rd_atomic ?: default_read_depth(t);
}

/* Unless each message is checked, all are the same. So is all that is read. */
static u64 seed_of(const struct krping_flow *flow, bool from_server, u64 number)
{
	const struct krping_transfer *t = flow->transfer;

	if (!t->end->opts.validate || t->op == KRPING_READ)
		return krping_pattern_seed(from_server, t->size);
	return krping_pattern_seed(2 * flow->conn->index + from_server, number);
}

static size_t offset_of(const struct krping_transfer *t, u64 number)
{
	u32 slot;

	div_u64_rem(number, t->slots, &slot);
	return slot * krping_stride(t->size);
}

static struct krping_buf *create_buf(struct krping_flow *flow, u32 slots, int access, bool filled)
{
	struct krping_transfer *t = flow->transfer;
	bool watched = t->watched && access & IB_ACCESS_REMOTE_WRITE;
	struct krping_buf *buf;

	buf = krping_buf_create(t->end, (slots - 1) * krping_stride(t->size) + t->size,
				watched ? KRPING_BUF_COHERENT : KRPING_BUF_ANY);
	if (!buf)
		return NULL;
	if (filled)
		krping_fill(buf, 0, t->size, seed_of(flow, t->end->server, 0));
	return krping_buf_register(flow->conn, buf, access) ? NULL : buf;
}

/* A source that never changes serves all QPs. Each has its own sink, so that each is checked. */
static struct krping_buf *create_local(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;

	if (krping_op_fetches(t->op))
		return create_buf(flow, t->slots, krping_sink_access(t->end), false);
	if (flow != t->flows && !t->end->opts.validate && !t->watched)
		return t->flows->local;
	return create_buf(flow, t->slots, 0, true);
}

static struct krping_buf *create_inbox(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;
	struct krping_inbox_spec inbox = t->inbox;
	u32 threads = t->end->opts.threads, index = flow->conn->index;

	if (!t->spec.srqs)
		return krping_inbox_create(flow->conn, &inbox);
	if (index >= threads)
		return t->flows[index % threads].exposed;
	inbox.srq = t->spec.srqs[index];
	inbox.slots += (krping_share(t->nr_flows, threads, index) - 1) * t->srq_slots_each;
	return krping_inbox_create(flow->conn, &inbox);
}

static struct krping_buf *create_exposed(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;

	if (t->op == KRPING_READ)
		return t->flows->exposed ?: create_buf(flow, 1, IB_ACCESS_REMOTE_READ, true);
	if (krping_is_atomic(t->op))
		return create_buf(flow, 1, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_ATOMIC, false);
	return create_buf(flow, t->slots, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE, false);
}

static bool takes_sends(const struct krping_transfer *t)
{
	return t->serves && t->op == KRPING_SEND;
}

static int add_buffers(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;

	if (t->initiates)
		flow->local = create_local(flow);
	if (!krping_errno(t->end) && t->serves && !takes_sends(t))
		flow->exposed = create_exposed(flow);
	return krping_errno(t->end) ?: krping_breathe(&t->end->lane);
}

static int add_receives(struct krping_flow *flow)
{
	struct krping_transfer *t = flow->transfer;
	struct krping_buf *landing = create_inbox(flow);

	if (takes_sends(t))
		flow->exposed = landing;
	return krping_errno(t->end) ?: krping_breathe(&t->end->lane);
}

/* An SRQ takes messages for any of its QPs, so no receive is posted until all flows are whole. */
static int equip(struct krping_transfer *t, struct krping_conn **conns)
{
	u32 i;

	for (i = 0; i < t->nr_flows; i++) {
		t->flows[i].transfer = t;
		t->flows[i].conn = conns[i];
		conns[i]->context = &t->flows[i];
		if (add_buffers(&t->flows[i]))
			return krping_errno(t->end);
	}
	for (i = 0; i < t->nr_flows && t->inbox.slots; i++)
		if (add_receives(&t->flows[i]))
			return krping_errno(t->end);
	return 0;
}

static int swap_keys(struct krping_transfer *t, struct krping_flow *flows, u32 count)
{
	u64 keys[KRPING_NOTE_VALUES];
	u32 i;

	for (i = 0; i < count; i++) {
		keys[2 * i] = t->serves ? flows[i].exposed->addr : 0;
		keys[2 * i + 1] = t->serves ? flows[i].exposed->rkey : 0;
	}
	if (krping_swap(t->end, keys, 2 * count))
		return krping_errno(t->end);
	for (i = 0; i < count; i++) {
		flows[i].remote_addr = keys[2 * i];
		flows[i].rkey = keys[2 * i + 1];
	}
	return 0;
}

static int check_device(struct krping_transfer *t)
{
	struct krping_end *end = t->end;
	const struct ib_device_attr *attrs = &end->device.ib->attrs;

	if (krping_is_atomic(t->op) && attrs->atomic_cap == IB_ATOMIC_NONE)
		return krping_fail(end, -EOPNOTSUPP, "%s has no atomics", end->device.name);
	if (end->opts.srq && !attrs->max_srq)
		return krping_fail(end, -EOPNOTSUPP, "%s has no SRQ", end->device.name);
	if (end->opts.rd_atomic > min(attrs->max_qp_rd_atom, attrs->max_qp_init_rd_atom))
		return krping_fail(end, -EOPNOTSUPP, "rd_atomic is past the limit of %s, %d",
				   end->device.name,
				   min(attrs->max_qp_rd_atom, attrs->max_qp_init_rd_atom));
	return t->op == KRPING_SEND ? 0 : krping_mr_fits(end, t->size);
}

static int create_srqs(struct krping_transfer *t)
{
	struct krping_end *end = t->end;
	u32 i, threads = end->opts.threads, limit = end->device.ib->attrs.max_srq_wr;
	u64 depth = t->inbox.slots + (u64)(DIV_ROUND_UP(t->nr_flows, threads) - 1) *
		t->srq_slots_each;

	if (depth > limit)
		return krping_fail(end, -EOPNOTSUPP,
				   "an SRQ needs %llu entries, and max_srq_wr is %u",
				   depth, limit);
	t->spec.srqs = krping_alloc(end, threads * sizeof(*t->spec.srqs));
	for (i = 0; i < threads && !krping_errno(end); i++)
		t->spec.srqs[i] = krping_srq_create(end, depth);
	return krping_errno(end);
}

/* Afterwards both ends' receives are posted. */
int krping_transfer_open(struct krping_transfer *t)
{
	struct krping_end *end = t->end;
	struct krping_conn **conns;
	u32 i, count;

	t->spec.recv_depth = t->inbox.slots;
	t->flows = krping_alloc(end, t->nr_flows * sizeof(*t->flows));
	conns = krping_alloc(end, t->nr_flows * sizeof(*conns));
	if (krping_errno(end) || check_device(t) ||
	    (end->opts.srq && t->inbox.slots && create_srqs(t)) ||
	    krping_connect_all(end, &t->spec, conns, t->nr_flows) || equip(t, conns))
		return krping_errno(end);
	for (i = 0; i < t->nr_flows && t->op != KRPING_SEND; i += count) {
		count = min_t(u32, t->nr_flows - i, KRPING_NOTE_VALUES / 2);
		if (swap_keys(t, t->flows + i, count))
			return krping_errno(end);
	}
	return 0;
}

static bool receives_data(const struct krping_transfer *t)
{
	return t->serves && !krping_op_fetches(t->op);
}

/* Between the warm-up and the timed part, so that only the latter's data can pass. */
int krping_transfer_ready(struct krping_transfer *t)
{
	struct krping_flow *flow;

	krping_for_each_flow(t, flow) {
		flow->warm_posted = flow->posted;
		flow->warm_received = flow->received;
		if (t->initiates && krping_op_fetches(t->op))
			krping_wipe(flow->local, 0, flow->local->len);
		if (receives_data(t))
			krping_wipe(flow->exposed, 0, t->size);
		if (krping_breathe(&t->end->lane))
			return krping_errno(t->end);
	}
	krping_forget_traffic(t->end);
	return 0;
}

/* Each QP has a counter of its own, so an atomic returns the number of its request. */
static int check_atomic(struct krping_flow *flow, size_t offset, u64 number)
{
	u8 found[sizeof(number)], *expected = (u8 *)&number;
	size_t at;

	krping_buf_read(flow->local, offset, found, sizeof(found));
	for (at = 0; at < sizeof(found); at++)
		if (found[at] != expected[at])
			return krping_bad_data(flow->transfer->end, number, at, expected[at],
					       found[at]);
	return 0;
}

static int check_and_wipe(struct krping_flow *flow, struct krping_buf *buf, size_t offset,
			  u64 number, u64 warm)
{
	struct krping_transfer *t = flow->transfer;

	if (krping_verify(buf, offset, t->size, seed_of(flow, !t->end->server, number),
			  number - warm))
		return krping_errno(t->end);
	krping_wipe(buf, offset, t->size);
	return 0;
}

int krping_flow_check_fetched(struct krping_flow *flow, u64 number)
{
	size_t offset = offset_of(flow->transfer, number);

	if (krping_is_atomic(flow->transfer->op))
		return check_atomic(flow, offset, number);
	return check_and_wipe(flow, flow->local, offset, number, flow->warm_posted);
}

int krping_flow_check_written(struct krping_flow *flow, u64 number)
{
	return check_and_wipe(flow, flow->exposed, offset_of(flow->transfer, number), number,
			      flow->warm_received);
}

/* Counts a SEND or a WRITE_WITH_IMM that has arrived, and checks it. */
int krping_flow_take(struct krping_flow *flow, struct krping_buf *buf, size_t offset,
		     const struct ib_wc *wc)
{
	struct krping_transfer *t = flow->transfer;
	u64 number = flow->received++;

	if (unlikely(!t->serves || wc->byte_len != t->size))
		return krping_fail(t->end, -EIO,
				   "a message of %u bytes arrived on QP %u, not of %u",
				   wc->byte_len, flow->conn->qp->qp_num, t->size);
	if (t->op == KRPING_WRITE_IMM && unlikely(wc->ex.imm_data != cpu_to_be32(number)))
		return krping_fail(t->end, -EBADMSG, "message %llu has the immediate data %u",
				   number,
				   be32_to_cpu(wc->ex.imm_data));
	if (likely(!t->end->opts.validate))
		return 0;
	if (t->op == KRPING_WRITE_IMM)
		return krping_flow_check_written(flow, number);
	return check_and_wipe(flow, buf, offset, number, flow->warm_received);
}

/* The one look at the data of a run without "validate". */
int krping_transfer_verify(struct krping_transfer *t)
{
	struct krping_end *end = t->end;
	struct krping_flow *flow;

	krping_for_each_flow(t, flow) {
		if (end->opts.validate || krping_breathe(&end->lane))
			break;
		if (krping_op_fetches(t->op) && flow->posted > flow->warm_posted)
			krping_flow_check_fetched(flow, flow->posted - 1);
		if (receives_data(t) && flow->received > flow->warm_received)
			krping_verify(flow->exposed, 0, t->size - t->watched,
				      seed_of(flow, !end->server, 0),
				      flow->received - flow->warm_received - 1);
	}
	return krping_errno(end);
}

void krping_flow_req(struct krping_flow *flow, struct krping_req *req, int flags)
{
	struct krping_transfer *t = flow->transfer;

	krping_req_init(req, flow->conn, opcodes[t->op], flags);
	krping_req_data(req, flow->local, 0, t->size);
	req->context = flow;
	if (krping_is_atomic(t->op)) {
		req->atomic.remote_addr = flow->remote_addr;
		req->atomic.rkey = flow->rkey;
		req->atomic.compare_add = 1;
	} else {
		req->rdma.remote_addr = flow->remote_addr;
		req->rdma.rkey = flow->rkey;
	}
}

/* If not, krping_flow_prepare() has nothing to do. */
bool krping_requests_vary(const struct krping_transfer *t)
{
	return t->end->opts.validate || t->op == KRPING_WRITE_IMM || t->op == KRPING_CMP_SWAP;
}

void krping_flow_prepare(struct krping_flow *flow, struct krping_req *req, u64 number)
{
	struct krping_transfer *t = flow->transfer;
	size_t offset;

	req->wr.ex.imm_data = cpu_to_be32(number);
	if (t->op == KRPING_CMP_SWAP) {
		req->atomic.compare_add = number;
		req->atomic.swap = number + 1;
	}
	if (!t->end->opts.validate)
		return;
	offset = offset_of(t, number);
	krping_req_data(req, flow->local, offset, t->size);
	if (krping_op_fetches(t->op))
		return;
	krping_fill(flow->local, offset, t->size, seed_of(flow, t->end->server, number));
	req->rdma.remote_addr = flow->remote_addr + offset;
}

void krping_transfer_settings(struct krping_transfer *t)
{
	struct krping_end *end = t->end;
	struct krping_conn *conn = t->flows->conn;

	krping_setting(end, "cq", krping_cq_names[t->watched ? KRPING_CQ_POLL : end->opts.cq]);
	krping_figure(end, "qps", t->nr_flows);
	krping_figure(end, "threads", end->opts.threads);
	if (krping_op_fetches(t->op))
		krping_figure(end, "rd_atomic", conn->rd_atomic);
	else
		krping_figure(end, "inline", conn->max_inline);
	if (end->opts.srq)
		krping_figure(end, "srq", 1);
	if (end->opts.validate)
		krping_figure(end, "validate", 1);
}
