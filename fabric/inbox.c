// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Receive queues that keep themselves full. */
#include "fabric/trace.h"

#define SRQ_WR_BYTES	128

/* Slots share buffers of up to this size, which stay easy to allocate and to bounce. */
#define CHUNK		SZ_128K

struct inbox {
	struct krping_inbox_spec spec;
	struct krping_req *oldest, *newest;	/* completed, and not yet posted again */
	u32 spent;
	struct slot {
		struct krping_req req;
		struct krping_buf *buf;
		size_t offset;
	} slots[];
};

static int refill(struct inbox *inbox)
{
	struct krping_req *req = inbox->oldest;
	const struct ib_recv_wr *bad;
	int err;

	inbox->spent = 0;
	if (inbox->spec.srq)
		err = krping_try(ib_post_srq_recv(inbox->spec.srq, &req->recv, &bad));
	else
		err = krping_try(ib_post_recv(req->conn->qp, &req->recv, &bad));
	return unlikely(err) ? krping_post_failed(req, err) : 0;
}

static void collect(struct inbox *inbox, struct krping_req *req)
{
	trace_krping_post(req, "RECV");
	req->recv.next = NULL;
	if (inbox->spent++)
		inbox->newest->recv.next = &req->recv;
	else
		inbox->oldest = req;
	inbox->newest = req;
}

static void received(struct krping_req *req, struct ib_wc *wc)
{
	struct slot *slot = container_of(req, struct slot, req);
	struct inbox *inbox = req->context;
	struct krping_conn *conn = req->conn;

	if (inbox->spec.srq && !wc->qp) {
		krping_fail(conn->end, -EIO, "a completion from an SRQ names no QP");
		return;
	}
	if (inbox->spec.srq)
		conn = wc->qp->qp_context;
	conn->receive(conn, slot->buf, slot->offset, wc);
	collect(inbox, req);
	if (inbox->spent >= inbox->spec.refill)
		refill(inbox);
}

static int place_slot(struct inbox *inbox, struct krping_conn *conn, u32 index)
{
	size_t stride = inbox->spec.overlaid ? 0 : krping_stride(inbox->spec.size);
	u32 per_chunk = stride ? max_t(u32, CHUNK / stride, 1) : U32_MAX;
	/* Without a connection there is no way to register anything. */
	bool may_register = conn->state == KRPING_CONN_UP && !conn->spec->datagram;
	struct slot *slot = &inbox->slots[index];
	u32 more = min(per_chunk, inbox->spec.slots - index) - 1;

	slot->offset = index % per_chunk * stride;
	if (index % per_chunk) {
		slot->buf = slot[-1].buf;
		return 0;
	}
	slot->buf = krping_buf_create(conn->end, more * stride + inbox->spec.size,
				      may_register ? KRPING_BUF_ANY : KRPING_BUF_CONTIGUOUS);
	if (!slot->buf)
		return krping_errno(conn->end);
	return krping_buf_register(conn, slot->buf, IB_ACCESS_LOCAL_WRITE);
}

static void init_slot(struct inbox *inbox, struct krping_conn *conn, struct slot *slot)
{
	struct krping_req *req = &slot->req;

	req->cqe.done = krping_complete;
	req->conn = conn;
	req->done = received;
	req->context = inbox;
	req->is_receive = true;
	req->sge.addr = slot->buf->addr + slot->offset;
	req->sge.length = inbox->spec.size;
	req->sge.lkey = slot->buf->lkey;
	req->recv.wr_cqe = &req->cqe;
	req->recv.sg_list = &req->sge;
	req->recv.num_sge = 1;
	collect(inbox, req);
}

/*
 * Messages go to their connection's receiver. While one is being handled, up
 * to refill slots are not posted. Returns the memory of the first slot.
 */
struct krping_buf *krping_inbox_create(struct krping_conn *conn,
				       const struct krping_inbox_spec *spec)
{
	struct krping_end *end = conn->end;
	struct inbox *inbox = krping_alloc(end, struct_size(inbox, slots, spec->slots));
	u32 i;

	if (!inbox)
		return NULL;
	inbox->spec = *spec;
	if (end->opts.simple)
		inbox->spec.refill = 1;
	for (i = 0; i < spec->slots; i++) {
		if (place_slot(inbox, conn, i))
			return NULL;
		init_slot(inbox, conn, &inbox->slots[i]);
		if ((end->opts.simple || i == spec->slots - 1) && refill(inbox))
			return NULL;
	}
	return inbox->slots[0].buf;
}

static void release_srq(void *object)
{
	struct ib_srq *srq = *(struct ib_srq **)object;

	if (srq)
		ib_destroy_srq(srq);
}

struct ib_srq *krping_srq_create(struct krping_end *end, u32 depth)
{
	struct ib_srq_init_attr attr = { .attr = { .max_wr = depth, .max_sge = 1 } };
	struct ib_srq **srq = krping_acquire(end, sizeof(*srq), release_srq);

	if (!srq || krping_charge(end, krping_estimate_queue_bytes(depth, SRQ_WR_BYTES)))
		return NULL;
	*srq = krping_create(end, ib_create_srq, end->device.pd, &attr);
	return *srq;
}
