// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Posting requests, and what their completions mean. */
#include "fabric/trace.h"

static const char *const opcode_names[] = {
	[IB_WR_RDMA_WRITE]		= "WRITE",
	[IB_WR_RDMA_WRITE_WITH_IMM]	= "WRITE_WITH_IMM",
	[IB_WR_SEND]			= "SEND",
	[IB_WR_SEND_WITH_IMM]		= "SEND_WITH_IMM",
	[IB_WR_RDMA_READ]		= "READ",
	[IB_WR_ATOMIC_CMP_AND_SWP]	= "CMP_AND_SWP",
	[IB_WR_ATOMIC_FETCH_AND_ADD]	= "FETCH_AND_ADD",
	[IB_WR_SEND_WITH_INV]		= "SEND_WITH_INV",
	[IB_WR_RDMA_READ_WITH_INV]	= "READ_WITH_INV",
	[IB_WR_LOCAL_INV]		= "LOCAL_INV",
	[IB_WR_REG_MR]			= "REG_MR",
};

const char *krping_opcode_name(enum ib_wr_opcode opcode)
{
	return opcode_names[opcode];
}

static const char *name_of(const struct krping_req *req)
{
	return req->is_receive ? "RECV" : opcode_names[req->wr.opcode];
}

/* The counter of the classic line that a request goes to, or KRPING_KINDS. */
static int kind_of(enum ib_wr_opcode opcode)
{
	switch (opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
		return KRPING_SENT;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return KRPING_WRITTEN;
	case IB_WR_LOCAL_INV:
	case IB_WR_REG_MR:
		return KRPING_KINDS;
	default:
		return KRPING_FETCHED;
	}
}

static bool carries_control(const struct krping_conn *conn)
{
	return conn == conn->end->first && conn->end->control.up;
}

void krping_req_init(struct krping_req *req, struct krping_conn *conn, enum ib_wr_opcode opcode,
		     int flags)
{
	*req = (struct krping_req){ .cqe.done = krping_complete, .conn = conn };
	req->wr.wr_cqe = &req->cqe;
	req->wr.sg_list = &req->sge;
	req->wr.opcode = opcode;
	req->wr.send_flags = flags | (conn->end->opts.simple ? IB_SEND_SIGNALED : 0);
}

static bool goes_inline(const struct krping_req *req, u32 len)
{
	int kind = kind_of(req->wr.opcode);

	return len <= req->conn->max_inline && req->wr.opcode != IB_WR_SEND_WITH_INV &&
	       (kind == KRPING_SENT || kind == KRPING_WRITTEN);
}

/* The CPU copies inline data, so its address is the CPU's and not the device's. */
void krping_req_data(struct krping_req *req, const struct krping_buf *buf, size_t offset, u32 len)
{
	req->wr.num_sge = 1;
	req->sge = (struct ib_sge){ .addr = buf->addr + offset, .length = len, .lkey = buf->lkey };
	req->wr.send_flags &= ~IB_SEND_INLINE;
	if (goes_inline(req, len)) {
		req->sge.addr = (uintptr_t)(buf->data + offset);
		req->wr.send_flags |= IB_SEND_INLINE;
	}
}

/* No attribute tells whether a driver takes these from the kernel. */
static bool is_optional(const struct krping_req *req)
{
	switch (req->is_receive ? IB_WR_SEND : req->wr.opcode) {
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return req->conn->end->device.iwarp;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		return true;
	case IB_WR_REG_MR:
		return req->reg.access & IB_ACCESS_REMOTE_ATOMIC;
	default:
		return false;
	}
}

static void mark_broken(struct krping_conn *conn)
{
	if (conn == conn->end->first)
		conn->end->control.lost = true;
}

int krping_post_failed(struct krping_req *req, int err)
{
	struct krping_conn *conn = req->conn;
	struct krping_end *end = conn->end;

	mark_broken(conn);
	if (conn->finished)
		return 0;
	if (err == -ENOTCONN || krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED))
		return krping_suspect(end, -ECONNRESET,
				      "the connection closed before a %s on QP %u",
				      name_of(req), conn->qp->qp_num);
	if (err == -EOPNOTSUPP || (err == -EINVAL && is_optional(req)))
		return krping_fail(end, -EOPNOTSUPP, "%s does not take this %s", end->device.name,
				   name_of(req));
	return krping_fail(end, -EIO, "posting a %s of %u bytes to QP %u returned %pe",
			   name_of(req), req->sge.length, conn->qp->qp_num, ERR_PTR(err));
}

static void account(struct krping_req *first, struct krping_lane *lane)
{
	struct krping_conn *conn = first->conn;
	struct ib_send_wr *wr;

	for (wr = &first->wr; wr; wr = wr->next) {
		struct krping_req *req = container_of(wr, struct krping_req, wr);
		int kind = kind_of(wr->opcode);

		conn->in_flight += !!(wr->send_flags & IB_SEND_SIGNALED);
		if (!req->uncounted && kind != KRPING_KINDS)
			krping_count(lane, kind, req->sge.length, 1);
		if (trace_krping_post_enabled())
			trace_krping_post(req, name_of(req));
	}
}

static int post_chain(struct krping_req *first)
{
	struct krping_lane *lane = krping_lane_of(first->conn);
	const struct ib_send_wr *bad = &first->wr;
	u64 began = krping_cost_begin(&lane->post);
	int err = krping_try(ib_post_send(first->conn->qp, &first->wr, &bad));
	struct ib_send_wr *wr = &first->wr;

	krping_cost_end(&lane->post, began);
	account(first, lane);
	if (likely(!err))
		return 0;
	/* The driver's pointer is only compared, never followed. */
	while (wr != bad && wr->next)
		wr = wr->next;
	return krping_post_failed(container_of(wr, struct krping_req, wr), err);
}

static int post_singly(struct krping_req *req)
{
	struct ib_send_wr *next;
	int err;

	for (;; req = container_of(next, struct krping_req, wr)) {
		next = req->wr.next;
		req->wr.next = NULL;
		err = post_chain(req);
		req->wr.next = next;
		/*
		 * Run what the driver has deferred to a softirq. Left to
		 * accumulate, that work would displace all other tasks.
		 */
		local_bh_disable();
		local_bh_enable();
		if (err || !next)
			return err;
	}
}

/*
 * Posts @first and all that is linked behind it. Softirqs are off meanwhile, as
 * they are for a consumer that posts from its completion handler. Whatever the
 * driver defers to one then runs at once, and not after ksoftirqd has been woken.
 */
int krping_post(struct krping_req *first)
{
	int err;

	if (unlikely(first->conn->end->opts.simple))
		return post_singly(first);
	local_bh_disable();
	err = post_chain(first);
	local_bh_enable();
	return err;
}

/* And waits until no signalled request of that connection is left. */
int krping_post_wait(struct krping_req *req, const char *what)
{
	return krping_post(req) ?: krping_wait(krping_lane_of(req->conn), !req->conn->in_flight, 0,
					       what);
}

/* A local address may be a kernel address, so only an MR's is shown. */
static void log_keys(const struct krping_req *req)
{
	u32 key = req->sge.lkey;
	u64 iova = 0;

	switch (req->is_receive ? IB_WR_SEND : req->wr.opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		break;
	case IB_WR_LOCAL_INV:
	case IB_WR_SEND_WITH_INV:
		key = req->wr.ex.invalidate_rkey;
		break;
	case IB_WR_REG_MR:
		key = req->reg.key;
		iova = req->reg.mr->iova;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		key = req->atomic.rkey;
		iova = req->atomic.remote_addr;
		break;
	default:
		key = req->rdma.rkey;
		iova = req->rdma.remote_addr;
	}
	pr_warn("run %u: that %s had key %#x, iova %#llx, lkey %#x\n", req->conn->end->run->id,
		name_of(req), key, iova, req->sge.lkey);
}

/* What a connection that has ended does to requests. A refusal is never that. */
static bool is_aftermath(const struct krping_conn *conn, enum ib_wc_status status)
{
	if (status == IB_WC_RETRY_EXC_ERR || status == IB_WC_RNR_RETRY_EXC_ERR)
		return krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED);
	/* siw's word for a socket that was closed under a send, which can be ahead of the event. */
	if (status == IB_WC_LOC_QP_OP_ERR)
		return conn->end->device.ib->ops.driver_id == RDMA_DRIVER_SIW;
	return status == IB_WC_WR_FLUSH_ERR;
}

static void request_failed(struct krping_req *req, const struct ib_wc *wc)
{
	struct krping_conn *conn = req->conn;
	struct krping_end *end = conn->end;
	bool first = READ_ONCE(end->failure.rank) < KRPING_ERROR_LOCAL;
	bool aftermath = is_aftermath(conn, wc->status);

	mark_broken(conn);
	if (conn->finished && (!conn->awaits_acks || aftermath))
		return;
	/* A connect that fails can flush before rdma_cm says why. */
	if (wc->status == IB_WC_WR_FLUSH_ERR && conn->state < KRPING_CONN_UP && !end->server)
		return;
	if (wc->status == IB_WC_WR_FLUSH_ERR) {
		krping_suspect(end, krping_stopped_qp_errno(conn),
			       "QP %u stopped, and flushed a %s",
			       conn->qp->qp_num, name_of(req));
		return;
	}
	krping_set_error(end, aftermath ? KRPING_ERROR_SECONDARY : KRPING_ERROR_LOCAL,
			 aftermath ? krping_stopped_qp_errno(conn) : -EIO,
			 wc->status == IB_WC_RETRY_EXC_ERR ? KRPING_CAUSE_RETRY_EXCEEDED :
							     KRPING_CAUSE_DEFAULT,
			 "%s of %u bytes ended in '%s' (status %d, vendor_err %#x), QP %u to QP %u",
			 name_of(req), req->sge.length, ib_wc_status_msg(wc->status), wc->status,
			 wc->vendor_err, conn->qp->qp_num, conn->peer_qpn);
	if (first && !aftermath)
		log_keys(req);
}

void krping_complete(struct ib_cq *ib, struct ib_wc *wc)
{
	struct krping_req *req = container_of(wc->wr_cqe, struct krping_req, cqe);
	struct krping_conn *conn = req->conn;
	struct krping_cq *cq = ib->cq_context;

	if (trace_krping_completion_enabled())
		trace_krping_completion(conn, name_of(req), wc);
	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		request_failed(req, wc);
		return;
	}
	if (req->is_receive) {
		if (wc->byte_len > (conn->spec->datagram ? KRPING_GRH : 0) &&
		    !carries_control(conn))
			krping_count(cq->lane, KRPING_RECEIVED, wc->byte_len, 1);
	} else if (likely(conn->in_flight)) {
		conn->in_flight--;
	} else {
		krping_fail(conn->end, -EIO, "QP %u completed a %s that owed no completion",
			    conn->qp->qp_num, name_of(req));
		return;
	}
	if (req->done && !cq->muted)
		req->done(req, wc);
}
