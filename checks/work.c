// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Requests, and what is expected of their completions. */
#include "checks/check.h"

/* Every byte is in use, so that a wr_id that is cut short or swapped shows. */
#define FIRST_WR_ID	0xf1e2d3c4b5a60000ULL

static void on_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct work *w = container_of(wc->wr_cqe, struct work, cqe);

	w->wc = *wc;
	/* Pairs with has_ended(). */
	smp_store_release(&w->done, true);
	krping_kick(&w->check->end->lane);
}

/* From a ring, so a check may have MAX_WORKS under way. Never NULL. */
static struct work *next_work(struct check *c, struct check_cq *cq)
{
	struct work *w = &c->works[c->works_used++ % MAX_WORKS];

	*w = (struct work){ .check = c, .qp = c->qp, .cq = cq, .cqe.done = on_done };
	return w;
}

/* Signalled, and without data. */
struct work *kc_wr(struct check *c, enum ib_wr_opcode opcode)
{
	struct work *w = next_work(c, c->scq);

	w->wr.wr_id = FIRST_WR_ID + c->works_used;
	if (c->shape.managed)
		w->wr.wr_cqe = &w->cqe;
	w->wr.opcode = opcode;
	w->wr.send_flags = IB_SEND_SIGNALED;
	w->wr.sg_list = w->sge;
	return w;
}

struct work *kc_recv_wr(struct check *c)
{
	struct work *w = next_work(c, c->rcq);

	w->is_receive = true;
	w->recv.wr_id = FIRST_WR_ID + c->works_used;
	if (c->shape.managed)
		w->recv.wr_cqe = &w->cqe;
	w->recv.sg_list = w->sge;
	return w;
}

static struct work *add_sge(struct work *w, u64 addr, u32 len, u32 lkey)
{
	int *count = w->is_receive ? &w->recv.num_sge : &w->wr.num_sge;

	w->sge[(*count)++] = (struct ib_sge){ .addr = addr, .length = len, .lkey = lkey };
	return w;
}

/* Bytes of the arena's flat part, under the PD's own lkey. */
struct work *kc_add(struct work *w, size_t offset, u32 len)
{
	struct check *c = w->check;

	return add_sge(w, c->flat->addr + offset, len, c->flat->lkey);
}

struct work *kc_add_via(struct work *w, const struct region *r, s64 at, u32 len)
{
	return add_sge(w, r->iova + at, len, r->lkey);
}

/* Inline data is named by the CPU's address, and its lkey means nothing. */
struct work *kc_inline(struct work *w)
{
	struct krping_buf *flat = w->check->flat;
	int i;

	for (i = 0; i < w->wr.num_sge; i++) {
		w->sge[i].addr += (uintptr_t)flat->data - flat->addr;
		w->sge[i].lkey = U32_MAX;
	}
	w->wr.send_flags |= IB_SEND_INLINE;
	return w;
}

struct work *kc_quiet(struct work *w)
{
	w->wr.send_flags &= ~IB_SEND_SIGNALED;
	return w;
}

/* Appends @next to the chain that @first begins. */
struct work *kc_then(struct work *first, struct work *next)
{
	struct ib_recv_wr *recv = &first->recv;
	struct ib_send_wr *send = &first->wr;

	if (first->is_receive) {
		while (recv->next)
			recv = recv->next;
		recv->next = &next->recv;
	} else {
		while (send->next)
			send = send->next;
		send->next = &next->wr;
	}
	return first;
}

struct work *kc_send_wr(struct check *c, size_t offset, u32 len)
{
	struct work *w = kc_wr(c, IB_WR_SEND);

	return len ? kc_add(w, offset, len) : w;
}

/* On iWARP the first READ registers its sink, so make it while the send queue is idle. */
struct work *kc_rdma_wr(struct check *c, enum ib_wr_opcode opcode, size_t offset, u32 len,
			const struct region *target, s64 at)
{
	bool needs_mr = opcode == IB_WR_RDMA_READ && c->iwarp;
	struct work *w;

	if (needs_mr && !c->read_sink.mr)
		c->read_sink = kc_region(c, 0, FLAT, krping_sink_access(c->end));
	w = kc_wr(c, opcode);
	w->rdma.remote_addr = target->iova + at;
	w->rdma.rkey = target->key;
	if (needs_mr)
		return kc_add_via(w, &c->read_sink, offset, len);
	return len ? kc_add(w, offset, len) : w;
}

struct work *kc_atomic_wr(struct check *c, enum ib_wr_opcode opcode, size_t offset,
			  const struct region *target, s64 at)
{
	struct work *w = kc_wr(c, opcode);

	w->atomic.remote_addr = target->iova + at;
	w->atomic.rkey = target->key;
	return kc_add(w, offset, sizeof(u64));
}

static const char *name_of(const struct work *w)
{
	return w->is_receive ? "RECV" : krping_opcode_name(w->wr.opcode);
}

/* Returns the verb's own result. @bad may be NULL. */
int kc_try_post(struct work *w, const void **bad)
{
	struct check *c = w->check;

	if (!kc_ok(c))
		return 0;
	if (!w->is_receive)
		return ib_post_send(w->qp, &w->wr, (const struct ib_send_wr **)bad);
	if (c->srq)
		return ib_post_srq_recv(c->srq, &w->recv, (const struct ib_recv_wr **)bad);
	return ib_post_recv(w->qp, &w->recv, (const struct ib_recv_wr **)bad);
}

struct work *kc_post(struct work *w)
{
	int err = krping_try(kc_try_post(w, NULL));

	kc_expect(w->check, !err, "expected the post of a %s to succeed, saw %pe", name_of(w),
		  ERR_PTR(err));
	return w;
}

struct work *kc_receive(struct check *c, size_t offset, u32 len)
{
	return kc_post(kc_add(kc_recv_wr(c), offset, len));
}

/* What the driver leaves unset stays nonsense. */
static int poll_one(struct check *c, struct check_cq *cq)
{
	int n;

	memset(&c->wc, 0xa5, sizeof(c->wc));
	n = ib_poll_cq(cq->ib, 1, &c->wc);
	if (n && krping_inject_fault())
		n = -EIO;
	kc_expect(c, n == 0 || n == 1, "expected ib_poll_cq to return 0 or 1, saw %d", n);
	return n;
}

static bool has_ended(struct work *w)
{
	if (!w->cq->managed)
		return poll_one(w->check, w->cq);
	if (w->cq->ib->poll_ctx == IB_POLL_DIRECT)
		ib_process_cq_direct(w->cq->ib, -1);
	/* Pairs with on_done(). */
	if (!smp_load_acquire(&w->done))
		return false;
	w->check->wc = w->wc;
	return true;
}

/* The next completion of its CQ is this request's, with any status. It goes to c->wc. */
void kc_ends(struct work *w)
{
	struct check *c = w->check;
	char what[48];

	snprintf(what, sizeof(what), "a completion for the %s", name_of(w));
	kc_await(c, has_ended(w), what);
	if (!kc_ok(c) || w->cq->managed)
		return;
	if (c->wc.wr_id != (w->is_receive ? w->recv.wr_id : w->wr.wr_id))
		kc_fail(c, "expected %s, wr_id %#llx, saw wr_id %#llx with status '%s'", what,
			w->is_receive ? w->recv.wr_id : w->wr.wr_id, c->wc.wr_id,
			ib_wc_status_msg(c->wc.status));
}

void kc_ends_in(struct work *w, enum ib_wc_status status)
{
	struct check *c = w->check;

	kc_ends(w);
	kc_expect(c, c->wc.status == status,
		  "expected the %s to end in '%s', saw '%s' with vendor_err %#x", name_of(w),
		  ib_wc_status_msg(status), ib_wc_status_msg(c->wc.status),
		  c->wc.status ? c->wc.vendor_err : 0);
}

void kc_completes(struct work *w)
{
	kc_ends_in(w, IB_WC_SUCCESS);
}

/* iWARP ends the whole connection, and leaves open which status tells of it. */
void kc_breaks(struct work *w, enum ib_wc_status on_ib)
{
	struct check *c = w->check;

	if (!c->iwarp && on_ib != ANY_REFUSAL)
		return kc_ends_in(w, on_ib);
	kc_ends(w);
	kc_expect(c, c->wc.status, "expected the %s to be refused, saw 'success'", name_of(w));
}

/* Posts a chain, and expects its signalled requests to succeed in order. */
void kc_run(struct work *w)
{
	struct ib_send_wr *wr;

	kc_post(w);
	for (wr = &w->wr; wr; wr = wr->next)
		if (wr->send_flags & IB_SEND_SIGNALED)
			kc_completes(container_of(wr, struct work, wr));
}

void kc_nothing_on(struct check *c, struct check_cq *cq)
{
	kc_pause(c);
	kc_expect(c, !poll_one(c, cq),
		  "expected no further completion, saw wr_id %#llx with status '%s'", c->wc.wr_id,
		  ib_wc_status_msg(c->wc.status));
}

/* One SEND, from the client's arena to the server's. */
void kc_message(struct check *c, size_t from, size_t to, u32 len)
{
	struct work *receive = c->server ? kc_receive(c, to, max(len, 1U)) : NULL;

	kc_meet(c);
	if (!c->server)
		return kc_run(kc_send_wr(c, from, len));
	kc_completes(receive);
	kc_arrived(c, to, from, len);
}

/* Lengths around the pad, the MTU and the page, of up to 32 KiB and a byte. 0 ends them. */
u32 kc_edge_length(const struct check *c, unsigned int i)
{
	const u32 edges[] = { 2, 5, 8, 64, c->mtu, 2 * c->mtu, SZ_4K };

	return i < 3 * ARRAY_SIZE(edges) ? edges[i / 3] + i % 3 - 1 : 0;
}
