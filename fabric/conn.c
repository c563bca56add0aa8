// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A connection's objects: making its id and QP, and taking them apart. */
#include <linux/delay.h>
#include <rdma/ib_addr.h>

#include "fabric/fabric.h"

/* What the stack and a driver keep for a connection and for a request, roughly. */
#define CONN_BYTES	SZ_8K
#define SEND_WR_BYTES	256
#define RECV_WR_BYTES	128

/* Flushes need no peer, so a driver that takes longer has lost them. */
#define DRAIN_MS	250
#define EVENT_MS	20

struct krping_conn *krping_conn_alloc(struct krping_end *end)
{
	struct krping_conn *conn;

	conn = krping_inject_fault() ? NULL : kzalloc(sizeof(*conn), GFP_KERNEL);
	if (!conn)
		return NULL;
	conn->end = end;
	INIT_LIST_HEAD(&conn->stirred);
	return conn;
}

/* Puts @conn into the current scope, whatever the outcome. */
int krping_conn_adopt(struct krping_conn *conn, const struct krping_spec *spec)
{
	conn->spec = spec;
	conn->receive = spec->receive;
	conn->context = spec->context;
	list_add_tail(&conn->node, &krping_scope(conn->end)->conns);
	return krping_charge(conn->end, sizeof(*conn) + CONN_BYTES);
}

/* With an id that is bound to nothing yet. */
struct krping_conn *krping_conn_create(struct krping_end *end, const struct krping_spec *spec)
{
	struct krping_conn *conn = krping_conn_alloc(end);

	if (!conn) {
		krping_fail(end, -ENOMEM, "out of memory for a connection");
		return NULL;
	}
	if (krping_conn_adopt(conn, spec))
		return NULL;
	conn->id = krping_create(end, rdma_create_id, end->run->net, krping_cm_event, conn,
				 spec->datagram ? RDMA_PS_UDP : RDMA_PS_TCP,
				 spec->datagram ? IB_QPT_UD : IB_QPT_RC);
	return conn->id ? conn : NULL;
}

static int check_limits(struct krping_end *end, const struct ib_qp_cap *cap)
{
	u32 depth = max(cap->max_send_wr, cap->max_recv_wr);
	u32 limit = end->device.ib->attrs.max_qp_wr;
	u64 bytes;

	if (depth > limit)
		return krping_fail(end, -EOPNOTSUPP,
				   "a queue needs %u entries, and max_qp_wr of %s is %u", depth,
				   end->device.name, limit);
	bytes = krping_estimate_queue_bytes(cap->max_send_wr, SEND_WR_BYTES + cap->max_inline_data);
	bytes += krping_estimate_queue_bytes(cap->max_recv_wr, RECV_WR_BYTES);
	return krping_charge(end, bytes);
}

/* rdma_cm refuses to join a multicast group with an id that has a QP. */
static int try_create_qp(struct krping_conn *conn, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	struct ib_qp *qp;
	int err;

	if (conn->state == KRPING_CONN_NEW) {
		qp = krping_inject_fault() ? ERR_PTR(-EIO) : ib_create_qp(pd, attr);
		err = PTR_ERR_OR_ZERO(qp);
	} else {
		err = krping_try(rdma_create_qp(conn->id, pd, attr));
		qp = conn->id->qp;
	}
	if (!err)
		conn->qp = qp;
	return err;
}

/* No attribute gives the inline limit, so the only way to learn it is to ask. */
static int create_qp(struct krping_conn *conn, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	struct krping_end *end = conn->end;
	struct ib_qp_cap asked = attr->cap;
	int err = try_create_qp(conn, pd, attr);

	if ((err == -EINVAL || err == -ENOMEM) && asked.max_inline_data) {
		attr->cap = asked;
		attr->cap.max_inline_data = 0;
		err = try_create_qp(conn, pd, attr);
	}
	if (err == -EINVAL && conn->state == KRPING_CONN_REQUESTED && krping_peer_is_leaving(conn))
		return krping_suspect(end, -ECONNRESET, "the client gave up connecting");
	if (err)
		return krping_verb_failed(end, err, "ib_create_qp");
	conn->cap = attr->cap;
	conn->max_inline = min(asked.max_inline_data, attr->cap.max_inline_data);
	if (conn->max_inline < asked.max_inline_data && krping_given(&end->opts, OPT_INLINE))
		return krping_fail(end, -EOPNOTSUPP, "%s cannot send %u bytes inline",
				   end->device.name, asked.max_inline_data);
	return 0;
}

int krping_conn_create_qp(struct krping_conn *conn)
{
	const struct krping_spec *spec = conn->spec;
	struct krping_end *end = conn->end;
	unsigned int home = conn->index % end->opts.threads;
	struct ib_pd *pd = end->device.pd;
	/* Each queue has one more entry, for the marker that drains it. */
	struct ib_qp_init_attr attr = {
		.event_handler = krping_qp_event,
		.qp_context = conn,
		.srq = spec->srqs ? spec->srqs[home] : NULL,
		.cap.max_send_wr = spec->send_depth + 1,
		.cap.max_recv_wr = spec->srqs ? 0 : spec->recv_depth + 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = spec->srqs ? 0 : 1,
		.cap.max_inline_data = end->opts.simple ? 0 : spec->max_inline,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = spec->datagram ? IB_QPT_UD : IB_QPT_RC,
		.port_num = conn->id->port_num,
	};

	if ((spec->shape && spec->shape(conn, &attr, &pd)) || check_limits(end, &attr.cap))
		return krping_errno(end);
	if (!attr.send_cq) {
		conn->cq = krping_cq_get(end, home, spec->send_depth + spec->recv_depth + 2,
					 conn->sharers);
		if (!conn->cq)
			return krping_errno(end);
		attr.send_cq = conn->cq->ib;
		attr.recv_cq = conn->cq->ib;
	}
	return create_qp(conn, pd, &attr);
}

/*
 * The test is over, though its connections still stand. If it passed, nothing
 * that happens to them counts any more. If not, they may yet show the cause.
 */
void krping_finish(struct krping_end *end)
{
	bool passed = !krping_errno(end);
	struct krping_conn *conn;
	unsigned int depth;

	for (depth = 0; depth < end->depth; depth++) {
		list_for_each_entry(conn, &end->scopes[depth].conns, node) {
			if (conn == end->first && end->control.up)
				continue;
			conn->finished |= passed;
			if (conn->cq)
				conn->cq->muted = true;
		}
	}
}

/* ib_drain_qp() would wait for ever on a CQ that only we poll. */
static unsigned int post_markers(struct krping_conn *conn)
{
	struct ib_rdma_wr send = {
		.wr = { .wr_cqe = &conn->marker, .opcode = IB_WR_RDMA_WRITE,
			.send_flags = IB_SEND_SIGNALED },
	};
	struct ib_recv_wr recv = { .wr_cqe = &conn->marker };
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	unsigned int posted = 0;

	if (!conn->qp || !conn->cq || krping_try(ib_modify_qp(conn->qp, &attr, IB_QP_STATE)))
		return 0;
	if (conn->qp->qp_type == IB_QPT_RC)
		posted += !krping_try(ib_post_send(conn->qp, &send.wr, NULL));
	if (!conn->qp->srq)
		posted += !krping_try(ib_post_recv(conn->qp, &recv, NULL));
	return posted;
}

static unsigned int count_markers(struct krping_cq *cq, bool *busy)
{
	struct ib_wc *wc = cq->lane->wcs;
	int n = min(ib_poll_cq(cq->ib, KRPING_POLL_BATCH, wc), KRPING_POLL_BATCH);
	unsigned int markers = 0;
	struct ib_cqe cqe;

	*busy |= n > 0;
	for (; n > 0; n--, wc++)
		markers += !get_kernel_nofault(cqe, wc->wr_cqe) && !cqe.done;
	return markers;
}

static void drain(struct krping_end *end, unsigned int depth, int markers)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(DRAIN_MS);
	unsigned long latest = jiffies + end->opts.timeout * HZ;
	struct krping_cq *cq;

	while (markers > 0 && time_before(jiffies, deadline) && time_before(jiffies, latest)) {
		bool busy = false;

		list_for_each_entry(cq, &end->lane.cqs, node)
			if (cq->depth == depth)
				markers -= count_markers(cq, &busy);
		if (busy)
			deadline = jiffies + msecs_to_jiffies(DRAIN_MS);
		else
			usleep_range(50, 200);
		cond_resched();
	}
}

/* The flush fires every armed CQ. Some drivers do not wait for that when a CQ is destroyed. */
static void await_handlers(struct krping_end *end, unsigned int depth)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(EVENT_MS);
	struct krping_cq *cq;

	list_for_each_entry(cq, &end->lane.cqs, node)
		while (cq->depth == depth && READ_ONCE(cq->armed) &&
		       time_before(jiffies, deadline))
			usleep_range(50, 200);
}

static void destroy_qp(struct krping_conn *conn)
{
	krping_attach(conn, false);
	if (conn->id && conn->id->qp)
		rdma_destroy_qp(conn->id);
	else if (conn->qp)
		ib_destroy_qp(conn->qp);
	conn->qp = NULL;
}

/* All of a scope's together, so that their flushes overlap. */
void krping_destroy_qps(struct krping_end *end, unsigned int depth)
{
	struct list_head *conns = &end->scopes[depth - 1].conns;
	struct krping_conn *conn;
	int markers = 0;

	list_for_each_entry(conn, conns, node) {
		if (conn == end->first) {
			end->control.up = false;
			end->first = NULL;
		}
		krping_hang_up(conn);
		markers += post_markers(conn);
		krping_tend_control(end, false);
		cond_resched();
	}
	drain(end, depth, markers);
	if (markers)
		await_handlers(end, depth);
	list_for_each_entry(conn, conns, node) {
		destroy_qp(conn);
		krping_tend_control(end, false);
		cond_resched();
	}
}

void krping_conn_free(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;

	if (conn->id)
		rdma_destroy_id(conn->id);
	if (conn->has_ah_attr)
		rdma_destroy_ah_attr(&conn->ah_attr);
	spin_lock_irq(&end->lock);
	list_del(&conn->stirred);
	spin_unlock_irq(&end->lock);
	kfree(conn);
}
