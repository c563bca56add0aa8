// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Events from rdma_cm and the device. Handlers record them; the first lane acts on them. */
#include "fabric/trace.h"

#define FATAL_QP_EVENTS \
	(BIT(IB_EVENT_QP_FATAL) | BIT(IB_EVENT_QP_REQ_ERR) | BIT(IB_EVENT_QP_ACCESS_ERR))

#define EVENT_LAG_MS	100

void krping_stir(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	unsigned long flags;

	spin_lock_irqsave(&end->lock, flags);
	if (list_empty(&conn->stirred))
		list_add_tail(&conn->stirred, &end->stirred);
	spin_unlock_irqrestore(&end->lock, flags);
	krping_kick(&end->lane);
}

static void keep_private_data(struct krping_conn *conn, const void *data, u8 len)
{
	conn->private_len = data ? min_t(u8, len, KRPING_PRIVATE_LEN) : 0;
	if (conn->private_len)
		memcpy(conn->private_data, data, conn->private_len);
}

static void keep_destination(struct krping_conn *conn, struct rdma_ud_param *ud)
{
	if (conn->has_ah_attr)
		return;
	rdma_copy_ah_attr(&conn->ah_attr, &ud->ah_attr);
	conn->has_ah_attr = true;
	conn->peer_qpn = ud->qp_num;
	conn->qkey = ud->qkey;
}

static void keep_details(struct krping_conn *conn, struct rdma_cm_id *id,
			 struct rdma_cm_event *event)
{
	struct rdma_conn_param *param = &event->param.conn;

	switch (event->event) {
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		keep_destination(conn, &event->param.ud);
		return;
	case RDMA_CM_EVENT_ESTABLISHED:
		/* What a server knows of its client came with the request. */
		if (conn->end->server)
			return;
		if (id->qp_type == IB_QPT_UD)
			keep_destination(conn, &event->param.ud);
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		break;
	case RDMA_CM_EVENT_REJECTED:
	case RDMA_CM_EVENT_UNREACHABLE:
		if (conn->end->server || krping_saw(conn, RDMA_CM_EVENT_ESTABLISHED))
			return;
		break;
	default:
		return;
	}
	/* Both kinds of parameters begin with the private data. */
	keep_private_data(conn, param->private_data, param->private_data_len);
	if (id->qp_type == IB_QPT_RC) {
		conn->peer_qpn = param->qp_num;
		conn->peer_reads = param->responder_resources;
		conn->peer_read_room = param->initiator_depth;
	}
}

/* Always 0, since the owner destroys the id. */
int krping_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krping_conn *conn = id->context;
	struct krping_end *end = conn->end;

	trace_krping_cm_event(end, event);
	if (READ_ONCE(krping_debug))
		pr_info("run %u: rdma_cm event \"%s\", status %d\n", end->run->id,
			rdma_event_msg(event->event), event->status);
	if (event->event >= BITS_PER_LONG || event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return 0;
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		WRITE_ONCE(end->removed, true);
	keep_details(conn, id, event);
	if (event->status)
		WRITE_ONCE(conn->status, event->status);
	/* Pairs with krping_saw(). */
	smp_mb__before_atomic();
	set_bit(event->event, &conn->events);
	krping_stir(conn);
	return 0;
}

void krping_qp_event(struct ib_event *event, void *context)
{
	struct krping_conn *conn = context;

	if (READ_ONCE(krping_debug))
		pr_info("run %u: QP event \"%s\"\n", conn->end->run->id,
			ib_event_msg(event->event));
	if (event->event >= BITS_PER_LONG)
		return;
	set_bit(event->event, &conn->qp_events);
	krping_stir(conn);
}

static int rejected(struct krping_conn *conn)
{
	struct krping_failure failure = { .rank = KRPING_ERROR_REMOTE, .at_server = true };
	struct krping_end *end = conn->end;
	struct krping_refusal refusal = {};

	if (end->server)
		return krping_suspect(end, -ECONNRESET, "the client gave up connecting");
	memcpy(&refusal, conn->private_data, min_t(size_t, conn->private_len, sizeof(refusal)));
	/* Our server gives a reason, so this was its driver, whose patience has run out. */
	if (refusal.magic != cpu_to_be32(KRPING_MAGIC) && end->control.up &&
	    READ_ONCE(conn->status) == -ECONNRESET)
		return krping_suspect(end, -ECONNRESET,
				      "%pISpc closed a connection during its handshake",
				      &end->peer);
	if (refusal.magic != cpu_to_be32(KRPING_MAGIC))
		return krping_connect_failed(conn, -ECONNREFUSED);
	failure.err = krping_errno_from_wire(refusal.code) ?: -EPROTO;
	failure.cause = refusal.cause;
	if (failure.err == -EINTR || failure.err == -ENODEV || failure.err == KRPING_SKIP)
		failure.err = -ECONNREFUSED;
	if (failure.err == -ECONNREFUSED)
		failure.rank = KRPING_ERROR_SECONDARY;
	snprintf(failure.reason, sizeof(failure.reason), "%.*s", (int)sizeof(refusal.reason),
		 refusal.reason);
	return krping_record(end, &failure);
}

/* The same errno for the same trouble, whichever transport and call reported it. */
int krping_connect_failed(struct krping_conn *conn, int err)
{
	struct krping_end *end = conn->end;

	switch (err) {
	case -ECONNREFUSED:
		if (end->control.up)
			return krping_suspect(end, err, "%pISpc refused a further connection",
					      &end->peer);
		return krping_suspect(end, err, "nobody listens on %pISpc", &end->peer);
	case -ECONNRESET:
	case -EPIPE:
	case -ENOTCONN:
		return krping_suspect(end, -ECONNRESET, "the peer went away while connecting");
	case -EADDRINUSE:
		return krping_fail(end, err, "rdma_cm chose %pISpc, which a TCP socket holds",
				   &conn->id->route.addr.src_addr);
	case -ENODEV:
		return krping_fail(end, err, "no RDMA device reaches %pISc", &end->peer);
	case -EHOSTUNREACH:
	case -ENETUNREACH:
	case -ENETDOWN:
	case -ETIMEDOUT:
	case -ENODATA:
	case -ENXIO:
	case -EADDRNOTAVAIL:
		return krping_suspect(end, -EHOSTUNREACH, "cannot reach %pISc: %pe", &end->peer,
				      ERR_PTR(err));
	case -EINTR:
	case -ERESTARTSYS:
		return krping_breathe(&end->lane) ?: krping_verb_failed(end, err, "connecting");
	default:
		return krping_verb_failed(end, err < 0 ? err : -EIO, "connecting");
	}
}

/* rdma_cm stops a QP, and refuses calls, a moment before it tells that the peer has left. */
bool krping_peer_is_leaving(struct krping_conn *conn)
{
	return !krping_wait_ms(&conn->end->lane, krping_peer_left(conn),
			       KRPING_CLOSING | KRPING_UNTIMED, EVENT_LAG_MS, NULL);
}

static void judge_setup(struct krping_conn *conn)
{
	int status = READ_ONCE(conn->status);

	/* A datagram service that refuses is "unreachable", with a positive status. */
	if (krping_saw(conn, RDMA_CM_EVENT_REJECTED) ||
	    (krping_saw(conn, RDMA_CM_EVENT_UNREACHABLE) && status > 0))
		rejected(conn);
	else if (krping_saw(conn, RDMA_CM_EVENT_ADDR_ERROR) ||
		 krping_saw(conn, RDMA_CM_EVENT_ROUTE_ERROR) ||
		 krping_saw(conn, RDMA_CM_EVENT_UNREACHABLE) ||
		 krping_saw(conn, RDMA_CM_EVENT_CONNECT_ERROR))
		krping_connect_failed(conn, status ?: -EHOSTUNREACH);
}

static void judge(struct krping_conn *conn)
{
	unsigned long fatal = READ_ONCE(conn->qp_events) & FATAL_QP_EVENTS;
	bool gone = krping_peer_left(conn);
	struct krping_end *end = conn->end;

	if (conn == end->first && (gone || fatal))
		end->control.lost = true;
	if (conn->finished || conn->spec->unwatched)
		return;
	if (conn->state < KRPING_CONN_UP)
		judge_setup(conn);
	if (gone)
		krping_suspect(end, -ECONNRESET, "the peer disconnected before the end");
	else if (fatal)
		krping_suspect(end, krping_stopped_qp_errno(conn),
			       "the device reported '%s' on QP %u",
			       ib_event_msg(__ffs(fatal)), conn->qp->qp_num);
}

static struct krping_conn *next_stirred(struct krping_end *end)
{
	struct krping_conn *conn;

	if (list_empty(&end->stirred))
		return NULL;
	spin_lock_irq(&end->lock);
	conn = list_first_entry(&end->stirred, struct krping_conn, stirred);
	list_del_init(&conn->stirred);
	spin_unlock_irq(&end->lock);
	return conn;
}

/* One at a time, so that the wait stays in charge. Returns whether there was one. */
bool krping_tend_conns(struct krping_end *end)
{
	struct krping_conn *conn = next_stirred(end);

	if (likely(!conn))
		return false;
	/* A request that has not been taken yet is stirred again when it is. */
	if (conn->spec) {
		krping_advance(conn);
		judge(conn);
	}
	return true;
}
