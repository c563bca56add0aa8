// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 6: READ, WRITE and atomics. The client asks, and the server's memory answers. */
#include <rdma/rw.h>

#include "checks/check.h"

#define OP_WRITE	IB_WR_RDMA_WRITE
#define OP_READ	IB_WR_RDMA_READ

#define RW_CONTEXTS	8

static struct region target(struct check *c)
{
	return kc_target(c, kc_page(c, 0) + 200, 60000, REMOTE_RW);
}

/* Each end notes what a READ or WRITE does to it. */
static void moved(struct check *c, enum ib_wr_opcode op, size_t local, const struct region *r,
		  u32 at, u32 len)
{
	if (op == OP_WRITE && c->server)
		kc_arrived(c, r->offset + at, local, len);
	if (op == OP_READ && !c->server)
		kc_arrived(c, local, r->offset + at, len);
}

/* A WRITE may complete before it is placed. A SEND behind it does not arrive before. */
static void settle(struct check *c)
{
	kc_message(c, 0, 0, 0);
}

static void transfer(struct check *c, enum ib_wr_opcode op, size_t local, const struct region *r,
		     u32 at, u32 len)
{
	if (!c->server)
		kc_run(kc_rdma_wr(c, op, local, len, r, at));
	moved(c, op, local, r, at, len);
}

static void basic(struct check *c)
{
	struct region r = target(c);

	transfer(c, c->row->variant, 128, &r, 0, 64);
	settle(c);
}

static void completion(struct check *c)
{
	struct region r = target(c);

	transfer(c, c->row->variant, 128, &r, 0, 5003);
	if (!c->server && c->row->variant == OP_READ) {
		kc_equal(c, "opcode", IB_WC_RDMA_READ, c->wc.opcode);
		kc_equal(c, "byte_len", 5003, c->wc.byte_len);
	} else if (!c->server) {
		kc_equal(c, "opcode", IB_WC_RDMA_WRITE, c->wc.opcode);
	}
	settle(c);
}

static void lengths(struct check *c)
{
	struct region r = target(c);
	unsigned int i;
	u32 len;

	for (i = 0; (len = kc_edge_length(c, i)); i++) {
		transfer(c, c->row->variant, 64 + 8 * i, &r, 512 - 16 * i, len);
		settle(c);
		kc_verify(c);
		kc_meet(c);
	}
}

static void offsets(struct check *c)
{
	struct region r = target(c);
	int i;

	for (i = 0; i < 8; i++)
		transfer(c, c->row->variant, 1000 * i + i, &r, SZ_4K * (i + 1) - 230 + 3 * i, 61);
	settle(c);
}

static void whole_region(struct check *c)
{
	struct region r = target(c);

	transfer(c, c->row->variant, 33, &r, 0, r.len);
	settle(c);
}

static void last_byte(struct check *c)
{
	struct region r = target(c);

	transfer(c, c->row->variant, 33, &r, r.len - 1, 1);
	settle(c);
}

static void only_right(struct check *c)
{
	int access = c->row->variant == OP_READ ? IB_ACCESS_REMOTE_READ :
					       IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	struct region r = kc_target(c, kc_page(c, 0), 500, access);

	transfer(c, c->row->variant, 0, &r, 0, 500);
	settle(c);
}

static void several_sges(struct check *c)
{
	enum ib_wr_opcode op = c->row->variant;
	int i, most = op == OP_READ ? c->attrs->max_sge_rd : c->attrs->max_send_sge;
	struct region r;
	struct work *w;

	c->shape.sges = kc_least(c, c->server ? 8 : min(most, 8));
	if (c->shape.sges < 2 || (op == OP_READ && c->iwarp))
		kc_skip(c, "the request takes one SGE");
	kc_connect(c);
	r = target(c);
	w = kc_rdma_wr(c, op, 0, 0, &r, 0);
	for (i = 0; i < c->shape.sges; i++) {
		kc_add(w, 50000 - 5000 * i, 3001);
		moved(c, op, 50000 - 5000 * i, &r, 3001 * i, 3001);
	}
	if (!c->server)
		kc_run(w);
	settle(c);
}

static void write_inline(struct check *c)
{
	struct region r;

	c->shape.max_inline = 48;
	kc_connect(c);
	if (!c->server && c->cap.max_inline_data < 33)
		kc_skip(c, "the QP takes no inline data");
	r = target(c);
	if (!c->server)
		kc_run(kc_inline(kc_rdma_wr(c, OP_WRITE, 7, 33, &r, 5)));
	moved(c, OP_WRITE, 7, &r, 5, 33);
	settle(c);
}

static void write_immediate(struct check *c)
{
	const u32 lens[] = { 0, 61, 2 * c->mtu + 1 };
	struct region r = target(c);
	struct work *w;
	int i;

	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		w = c->server ? kc_receive(c, 0, 64) :
				kc_rdma_wr(c, IB_WR_RDMA_WRITE_WITH_IMM, i, lens[i], &r, 0);
		kc_meet(c);
		if (!c->server) {
			w->wr.ex.imm_data = cpu_to_be32(0x81c2e3f4);
			kc_run(w);
			continue;
		}
		kc_completes(w);
		moved(c, OP_WRITE, i, &r, 0, lens[i]);
		kc_equal(c, "opcode", IB_WC_RECV_RDMA_WITH_IMM, c->wc.opcode);
		kc_expect(c, c->wc.wc_flags & IB_WC_WITH_IMM,
			  "expected IB_WC_WITH_IMM, saw flags %#x",
			  c->wc.wc_flags);
		kc_equal(c, "imm_data", 0x81c2e3f4, be32_to_cpu(c->wc.ex.imm_data));
		kc_equal(c, "byte_len", lens[i], c->wc.byte_len);
		kc_verify(c);
	}
}

static void zero_length(struct check *c)
{
	struct region r = target(c);

	transfer(c, c->row->variant, 0, &r, 0, 0);
	settle(c);
}

static void zero_length_any_key(struct check *c)
{
	struct region junk = { .iova = 0xdead0000, .key = 0x00bad0ff };

	transfer(c, c->row->variant, 0, &junk, 0, 0);
	settle(c);
}

static void unseen(struct check *c)
{
	struct work *receive = c->server ? kc_receive(c, 0, 64) : NULL;
	struct region r = target(c);

	transfer(c, OP_WRITE, 0, &r, 0, 64);
	transfer(c, OP_READ, 64, &r, 64, 64);
	kc_meet(c);
	if (c->server) {
		kc_nothing_on(c, c->rcq);
		kc_nothing_on(c, c->scq);
	}
	kc_meet(c);
	kc_completes(c->server ? receive : kc_post(kc_send_wr(c, 0, 0)));
}

static void write_then_send(struct check *c)
{
	struct work *receive = c->server ? kc_receive(c, 0, 1) : NULL;
	struct region r = target(c);

	moved(c, OP_WRITE, 0, &r, 0, r.len);
	if (!c->server)
		return kc_run(kc_then(kc_quiet(kc_rdma_wr(c, OP_WRITE, 0, r.len, &r, 0)),
				      kc_send_wr(c, 0, 0)));
	kc_completes(receive);
	kc_verify(c);
}

static void write_then_read(struct check *c)
{
	struct region r = target(c);
	struct work *read;

	moved(c, OP_WRITE, 0, &r, 0, 30000);
	if (c->server)
		return;
	read = kc_rdma_wr(c, OP_READ, SZ_32K, 30000, &r, 0);
	kc_run(kc_then(kc_quiet(kc_rdma_wr(c, OP_WRITE, 0, 30000, &r, 0)), read));
	kc_returned(c, SZ_32K, 0, 30000);
}

/* More than the read depth, so that the requester has to hold some back. */
static void many_reads(struct check *c)
{
	struct work *first = NULL, *w;
	struct region r;
	int i;

	c->shape.rd_atomic = c->row->variant;
	kc_connect(c);
	r = target(c);
	for (i = 0; i < DEPTH - 1 && !c->server; i++) {
		w = kc_rdma_wr(c, OP_READ, SZ_2K * i, 1800, &r, 1801 * i);
		first = first ? kc_then(first, w) : w;
		moved(c, OP_READ, SZ_2K * i, &r, 1801 * i, 1800);
	}
	if (first)
		kc_run(first);
}

static void completion_order(struct check *c)
{
	struct region r = target(c);
	struct work *read;
	int i;

	/* Each round has its own offsets, so that no earlier round supplies its data. */
	for (i = 0; i < 16; i++) {
		moved(c, OP_READ, 128, &r, 128 + i, 50000);
		moved(c, OP_WRITE, 8 * i, &r, 8 * i, 8);
		if (c->server)
			continue;
		read = kc_rdma_wr(c, OP_READ, 128, 50000, &r, 128 + i);
		kc_run(kc_then(read, kc_rdma_wr(c, OP_WRITE, 8 * i, 8, &r, 8 * i)));
		kc_verify(c);
	}
	settle(c);
}

/* The SEND carries the end of what the READ is still fetching. */
static void fence(struct check *c)
{
	struct work *receive = c->server ? kc_receive(c, 0, 100) : NULL, *read, *send;
	struct region r = target(c);

	moved(c, OP_READ, 0, &r, 0, r.len);
	if (c->server) {
		kc_completes(receive);
		return kc_returned(c, 0, r.offset + r.len - 100, 100);
	}
	read = kc_rdma_wr(c, OP_READ, 0, r.len, &r, 0);
	send = kc_send_wr(c, r.len - 100, 100);
	send->wr.send_flags |= IB_SEND_FENCE;
	kc_run(kc_then(c->row->variant ? kc_quiet(read) : read, send));
}

static struct work *read_into(struct check *c, enum ib_wr_opcode op, struct region *sink,
			      const struct region *r)
{
	struct work *w;

	*sink = kc_region(c, kc_page(c, 0), r->len, krping_sink_access(c->end));
	w = kc_add_via(kc_wr(c, op), sink, 0, r->len);
	w->rdma.remote_addr = r->iova;
	w->rdma.rkey = r->key;
	w->wr.ex.invalidate_rkey = sink->lkey;
	kc_arrived(c, sink->offset, r->offset, r->len);
	return w;
}

static void fenced_invalidate(struct check *c)
{
	struct region r = target(c), sink;
	struct work *read, *inv;

	if (c->server)
		return;
	read = read_into(c, OP_READ, &sink, &r);
	inv = kc_inv_wr(c, &sink);
	inv->wr.send_flags |= IB_SEND_FENCE;
	kc_run(kc_then(kc_quiet(read), inv));
}

static void read_with_invalidate(struct check *c)
{
	struct region r, sink;

	if (!c->server && !rdma_cap_read_inv(c->device, c->end->device.port))
		kc_skip(c, "only iWARP has READ_WITH_INV");
	r = target(c);
	if (c->server)
		return;
	kc_run(read_into(c, IB_WR_RDMA_READ_WITH_INV, &sink, &r));
	kc_run(kc_reg_wr(c, &sink, 0));
}

/* The server's word starts as @before. The client gets that back, and it becomes @after. */
static void atomic(struct check *c, enum ib_wr_opcode op, u64 before, u64 operand, u64 swap,
		   u64 after)
{
	struct region r;
	struct work *w;

	if (c->server)
		kc_store(c, kc_page(c, 1) + 8, &before, sizeof(before));
	r = kc_target(c, kc_page(c, 0) + 64, c->page, IB_ACCESS_LOCAL_WRITE |
		      IB_ACCESS_REMOTE_ATOMIC);
	if (c->server)
		return kc_holds(c, kc_page(c, 1) + 8, &after, sizeof(after));
	w = kc_atomic_wr(c, op, 16, &r, c->page - 56);
	w->atomic.compare_add = operand;
	w->atomic.swap = swap;
	kc_run(w);
	kc_equal(c, "opcode", op == IB_WR_ATOMIC_CMP_AND_SWP ? IB_WC_COMP_SWAP : IB_WC_FETCH_ADD,
		 c->wc.opcode);
	kc_holds(c, 16, &before, sizeof(before));
}

#define WORD	0x01020304f5f6f7f8ULL

static void fetch_add(struct check *c)
{
	atomic(c, IB_WR_ATOMIC_FETCH_AND_ADD, WORD, 0x1000000020000001, 0,
	       WORD + 0x1000000020000001);
}

static void swap_equal(struct check *c)
{
	atomic(c, IB_WR_ATOMIC_CMP_AND_SWP, WORD, WORD, ~WORD, ~WORD);
}

static void swap_unequal(struct check *c)
{
	atomic(c, IB_WR_ATOMIC_CMP_AND_SWP, WORD, WORD ^ BIT_ULL(c->row->variant), ~WORD, WORD);
}

struct rw {
	struct check *check;
	struct ib_qp *qp;
	enum dma_data_direction direction;
	struct page *pages[RW_CONTEXTS][2];
	struct scatterlist sg[RW_CONTEXTS][2];
	struct rdma_rw_ctx contexts[RW_CONTEXTS];
	int ready;
};

#define RW_PIECE	3000

static void *rw_data(struct rw *rw, int i, int piece)
{
	return page_address(rw->pages[i][piece]) + (piece ? 0 : PAGE_SIZE - RW_PIECE);
}

/* rdma_rw maps for itself, so it gets pages that are not the arena's. */
static void rw_prepare(struct rw *rw, int i, const struct region *r)
{
	struct check *c = rw->check;
	int piece, ret;

	sg_init_table(rw->sg[i], 2);
	for (piece = 0; piece < 2; piece++) {
		rw->pages[i][piece] = alloc_page(GFP_KERNEL | __GFP_ZERO);
		if (!rw->pages[i][piece]) {
			krping_fail(c->end, -ENOMEM, "out of memory for a page");
			return;
		}
		if (rw->direction == DMA_TO_DEVICE)
			memcpy(rw_data(rw, i, piece), c->expected + (2 * i + piece) * RW_PIECE,
			       RW_PIECE);
		sg_set_buf(&rw->sg[i][piece], rw_data(rw, i, piece), RW_PIECE);
	}
	ret = krping_try(rdma_rw_ctx_init(&rw->contexts[i], rw->qp, c->end->device.port, rw->sg[i],
					  2, 0, r->iova + 2 * i * RW_PIECE, r->key, rw->direction));
	if (ret < 0)
		krping_verb_failed(c->end, ret, "rdma_rw_ctx_init");
	else
		rw->ready++;
}

/* Its MRs go back to the QP, so this cannot wait for the scope, which destroys that first. */
static void rw_unmap(struct rw *rw)
{
	struct check *c = rw->check;
	struct ib_qp_attr stop = { .qp_state = IB_QPS_ERR };

	if (!kc_ok(c))
		ib_modify_qp(rw->qp, &stop, IB_QP_STATE);
	while (rw->ready--)
		rdma_rw_ctx_destroy(&rw->contexts[rw->ready], rw->qp, c->end->device.port,
				    rw->sg[rw->ready], 2, rw->direction);
}

static void release_rw(void *object)
{
	struct rw *rw = object;
	int i;

	for (i = 0; i < 2 * RW_CONTEXTS; i++)
		if (rw->pages[i / 2][i % 2])
			__free_page(rw->pages[i / 2][i % 2]);
}

/* As many contexts at once as the QP was made for, twice, so that its MRs are used again. */
static void rw_client(struct check *c, enum ib_wr_opcode op, const struct region *r)
{
	struct rw *rw = kc_ok(c) ? krping_acquire(c->end, sizeof(*rw), release_rw) : NULL;
	struct work *works[RW_CONTEXTS];
	int i;

	if (!rw)
		return;
	rw->check = c;
	rw->qp = c->qp;
	rw->direction = op == OP_READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
	for (i = 0; i < RW_CONTEXTS && kc_ok(c); i++)
		rw_prepare(rw, i, r);
	for (i = 0; i < RW_CONTEXTS; i++) {
		works[i] = kc_wr(c, op);
		kc_call(c, rdma_rw_ctx_post, &rw->contexts[i], c->qp, c->end->device.port,
			&works[i]->cqe, NULL);
	}
	for (i = 0; i < RW_CONTEXTS; i++)
		kc_completes(works[i]);
	rw_unmap(rw);
	for (i = 0; i < 2 * RW_CONTEXTS && op == OP_READ && kc_ok(c); i++)
		kc_store(c, i * RW_PIECE, rw_data(rw, i / 2, i % 2), RW_PIECE);
}

static void rdma_rw(struct check *c)
{
	struct region r;
	int round;

	/* The core divides by these. */
	if (!c->attrs->max_sge_rd || !c->attrs->max_fast_reg_page_list_len)
		kc_skip(c, "max_sge_rd or max_fast_reg_page_list_len is 0");
	c->shape.managed = true;
	c->shape.context = IB_POLL_DIRECT;
	c->shape.rw_contexts = RW_CONTEXTS;
	c->shape.sges = 2;
	kc_connect(c);
	r = target(c);
	for (round = 0; round < 2; round++) {
		if (!c->server)
			rw_client(c, c->row->variant, &r);
		moved(c, c->row->variant, 0, &r, 0, 2 * RW_CONTEXTS * RW_PIECE);
		settle(c);
		kc_verify(c);
		kc_meet(c);
		/* Shift the remote range, so that the next round has to change the destination. */
		r.offset += RW_PIECE;
		r.iova += RW_PIECE;
	}
}

#define W	"rdma.write"
#define R	"rdma.read"
#define MR	(BOTH | IF_MR)

const struct check_row kc_rdma_checks[] = {
	{ W, basic, MR, "registration.sink", "A WRITE changes its bytes at the peer", OP_WRITE },
	{ R, basic, MR, "registration.source", "A READ fetches its bytes from the peer", OP_READ },
	{ "rdma.write_completion", completion, CLIENT | IF_MR, W,
	  "A WRITE's completion has its opcode", OP_WRITE },
	{ "rdma.read_completion", completion, CLIENT | IF_MR, R,
	  "A READ's completion has its opcode and length", OP_READ },
	{ "rdma.write_lengths", lengths, MR, W, "A WRITE of any length changes just its bytes",
	  OP_WRITE },
	{ "rdma.read_lengths", lengths, MR, R, "A READ of any length changes just its bytes",
	  OP_READ },
	{ "rdma.write_offsets", offsets, MR, W, "A WRITE may begin at any byte, and cross a page",
	  OP_WRITE },
	{ "rdma.read_offsets", offsets, MR, R, "A READ may begin at any byte, and cross a page",
	  OP_READ },
	{ "rdma.write_whole_region", whole_region, MR, W, "A WRITE may fill a region", OP_WRITE },
	{ "rdma.read_whole_region", whole_region, MR, R, "A READ may fetch all of a region",
	  OP_READ },
	{ "rdma.write_last_byte", last_byte, SERVER | IF_MR, W,
	  "A region's last byte can be written", OP_WRITE },
	{ "rdma.read_last_byte", last_byte, SERVER | IF_MR, R, "A region's last byte can be read",
	  OP_READ },
	{ "rdma.write_only_right", only_right, SERVER | IF_MR, W,
	  "A WRITE needs no right to read", OP_WRITE },
	{ "rdma.read_only_right", only_right, SERVER | IF_MR, R, "A READ needs no right to write",
	  OP_READ },
	{ "rdma.write_gather", several_sges, CLIENT | IF_MR | OWN, W,
	  "A WRITE joins its SGEs in order", OP_WRITE },
	{ "rdma.read_scatter", several_sges, CLIENT | IF_MR | OWN, R,
	  "A READ fills its SGEs in order", OP_READ },
	{ "rdma.write_inline", write_inline, CLIENT | IF_MR | OWN, W, "A WRITE may be inline" },
	{ "rdma.write_immediate", write_immediate, MR | IF_IB, W,
	  "WRITE_WITH_IMM completes a receive with its data and length, and leaves its buffer" },
	{ "rdma.write_zero_length", zero_length, MR, W, "A WRITE may be empty", OP_WRITE },
	{ "rdma.read_zero_length", zero_length, MR, R, "A READ may be empty", OP_READ },
	{ "rdma.write_zero_length_any_key", zero_length_any_key, SERVER | IF_MR | IF_IB,
	  "rdma.write_zero_length", "The key of an empty WRITE is not looked at", OP_WRITE },
	{ "rdma.read_zero_length_any_key", zero_length_any_key, SERVER | IF_MR | IF_IB,
	  "rdma.read_zero_length", "The key of an empty READ is not looked at", OP_READ },
	{ "rdma.unseen_by_target", unseen, SERVER | IF_MR, W,
	  "READ and WRITE take no receive, and complete nothing at their target" },
	{ "rdma.write_before_send", write_then_send, MR, W,
	  "A WRITE is in place when the SEND behind it arrives" },
	{ "rdma.write_before_read", write_then_read, MR, R, "A READ sees the WRITE before it" },
	{ "rdma.read_depth_one", many_reads, MR | OWN, R,
	  "READs past a read depth of 1 wait their turn",
	  1 },
	{ "rdma.read_depth_full", many_reads, MR | OWN, R,
	  "Many READs in flight each get their own data", 16 },
	{ "rdma.completion_order", completion_order, CLIENT | IF_MR, R,
	  "A WRITE completes after the READ before it" },
	{ "rdma.fence", fence, CLIENT | IF_MR, R, "A fenced SEND waits for the READ before it" },
	{ "rdma.fence_unsignalled", fence, CLIENT | IF_MR, "rdma.fence",
	  "A fence waits for an unsignalled READ too", true },
	{ "rdma.fence_invalidate", fenced_invalidate, CLIENT | IF_MR, R,
	  "A fenced LOCAL_INV waits for the READ that uses its key" },
	{ "rdma.read_with_invalidate", read_with_invalidate, CLIENT | IF_MR, R,
	  "READ_WITH_INV fetches its data, and leaves its sink free" },
	{ "rdma.atomic_fetch_add", fetch_add, BOTH | IF_ATOMIC, R,
	  "FETCH_AND_ADD adds in 64 bits, and returns the old value" },
	{ "rdma.atomic_swap", swap_equal, BOTH | IF_ATOMIC, R,
	  "CMP_AND_SWP replaces a value that is equal, and returns it" },
	{ "rdma.atomic_compare_low", swap_unequal, BOTH | IF_ATOMIC, "rdma.atomic_swap",
	  "CMP_AND_SWP leaves a value that differs in its low half", 0 },
	{ "rdma.atomic_compare_high", swap_unequal, BOTH | IF_ATOMIC, "rdma.atomic_swap",
	  "CMP_AND_SWP leaves a value that differs in its high half", 63 },
	{ "rdma.rw_write", rdma_rw, CLIENT | IF_MR | OWN, W,
	  "rdma_rw writes with all its contexts in use", OP_WRITE },
	{ "rdma.rw_read", rdma_rw, CLIENT | IF_MR | OWN, R,
	  "rdma_rw reads with all its contexts in use", OP_READ },
	{}
};
