// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Verdicts, meeting the other end, and the queues and connections that checks use. */
#include "checks/check.h"

/* Long for any one completion, and short enough for a suite that misses many. */
#define PATIENCE_MS	2000
/* What has not happened after a round trip and this long is taken not to. */
#define PAUSE_MS	15

#define FAILED_CONNECT \
	(BIT(RDMA_CM_EVENT_ADDR_ERROR) | BIT(RDMA_CM_EVENT_ROUTE_ERROR) | \
	 BIT(RDMA_CM_EVENT_CONNECT_ERROR) | BIT(RDMA_CM_EVENT_UNREACHABLE) | \
	 BIT(RDMA_CM_EVENT_REJECTED))

void __kc_equal(struct check *c, const char *what, u64 expected, u64 seen)
{
	if (expected != seen)
		kc_fail(c, max(expected, seen) > 99999 ? "expected %s to be %#llx, saw %#llx" :
			"expected %s to be %llu, saw %llu", what, expected, seen);
}

unsigned int kc_patience_ms(const struct check *c)
{
	const struct krping_opts *opts = &c->end->opts;

	return krping_given(opts, OPT_TIMEOUT) ? opts->timeout * MSEC_PER_SEC : PATIENCE_MS;
}

/* Neither end goes on before both are here. */
void kc_meet(struct check *c)
{
	if (kc_ok(c))
		krping_meet(c->end);
}

void kc_pause(struct check *c)
{
	if (kc_ok(c))
		krping_pause(&c->end->lane, PAUSE_MS);
}

/* Returns the other end's @value. */
u64 kc_swap(struct check *c, u64 value)
{
	if (kc_ok(c))
		krping_swap(c->end, &value, 1);
	return value;
}

/* Never 0 unless @value is, so that a peer cannot make it a divisor of nothing. */
u32 kc_least(struct check *c, u32 value)
{
	u64 peers = kc_swap(c, value);

	return min_t(u64, value, peers ?: 1);
}

static void on_completion(struct ib_cq *ib, void *context)
{
	struct check_cq *cq = context;

	atomic_inc(ib == cq->ib ? &cq->events : &cq->strangers);
	krping_kick(&cq->check->end->lane);
}

static void on_async_event(struct ib_event *event, void *context)
{
	if (event->event < BITS_PER_LONG)
		set_bit(event->event, context);
}

static void on_cq_event(struct ib_event *event, void *context)
{
	on_async_event(event, &((struct check_cq *)context)->async);
}

static void release_cq(void *object)
{
	struct check_cq *cq = object;

	if (cq->ib && cq->managed)
		ib_free_cq(cq->ib);
	else if (cq->ib)
		ib_destroy_cq(cq->ib);
}

struct check_cq *kc_cq(struct check *c, u32 entries)
{
	struct ib_cq_init_attr attr = { .cqe = entries };
	struct check_cq *cq = kc_ok(c) ? krping_acquire(c->end, sizeof(*cq), release_cq) : NULL;

	if (!cq)
		return NULL;
	cq->check = c;
	cq->managed = c->shape.managed;
	if (cq->managed)
		cq->ib = krping_create(c->end, ib_alloc_cq, c->device, cq, entries, 0,
				       c->shape.context);
	else
		cq->ib = krping_create(c->end, ib_create_cq, c->device, on_completion, on_cq_event,
				       cq, &attr);
	return cq;
}

struct owned {
	struct ib_pd *pd;
	struct ib_qp *qp;
	struct ib_srq *srq;
};

static void release_owned(void *object)
{
	struct owned *owned = object;

	if (owned->qp)
		ib_destroy_qp(owned->qp);
	if (owned->srq)
		ib_destroy_srq(owned->srq);
	if (owned->pd)
		ib_dealloc_pd(owned->pd);
}

static struct owned *own(struct check *c)
{
	return kc_ok(c) ? krping_acquire(c->end, sizeof(struct owned), release_owned) : NULL;
}

struct ib_pd *kc_pd(struct check *c)
{
	struct owned *owned = own(c);

	if (!owned)
		return NULL;
	owned->pd = krping_create(c->end, ib_alloc_pd, c->device, 0);
	return owned->pd;
}

/* One that rdma_cm knows nothing of. It may use only memory that was made before it. */
struct ib_qp *kc_qp(struct check *c, struct ib_qp_init_attr *attr)
{
	struct owned *owned = own(c);

	if (!owned)
		return NULL;
	owned->qp = krping_create(c->end, ib_create_qp, c->pd, attr);
	return owned->qp;
}

static void create_srq(struct check *c)
{
	struct ib_srq_init_attr attr = {
		.event_handler = on_async_event,
		.srq_context = &c->srq_events,
		.attr = { .max_wr = c->shape.depth, .max_sge = 1 },
	};
	struct owned *owned = own(c);

	if (!owned)
		return;
	owned->srq = krping_create(c->end, ib_create_srq, c->pd, &attr);
	c->srq = owned->srq;
}

static int shape_qp(struct krping_conn *conn, struct ib_qp_init_attr *attr, struct ib_pd **pd)
{
	struct check *c = conn->context;

	*pd = c->pd;
	attr->send_cq = c->scq->ib;
	attr->recv_cq = c->rcq->ib;
	attr->srq = c->srq;
	attr->sq_sig_type = c->shape.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	attr->cap = (struct ib_qp_cap){
		.max_send_wr = c->shape.depth,
		.max_recv_wr = c->srq ? 0 : c->shape.depth,
		.max_send_sge = min_t(u32, c->shape.sges, c->attrs->max_send_sge),
		.max_recv_sge = c->srq ? 0 : min_t(u32, c->shape.sges, c->attrs->max_recv_sge),
		.max_inline_data = c->shape.max_inline,
		.max_rdma_ctxs = c->shape.rw_contexts,
	};
	return 0;
}

static int tune_connect(struct krping_conn *conn, struct rdma_conn_param *param)
{
	struct check *c = conn->context;

	if (c->shape.no_rnr_retry)
		param->rnr_retry_count = 0;
	return c->shape.tune ? c->shape.tune(conn, param) : 0;
}

static void create_queues(struct check *c)
{
	struct shape *shape = &c->shape;

	shape->depth = shape->depth ?: DEPTH;
	shape->sges = shape->sges ?: 1;
	if (!c->scq || !shape->same_cqs) {
		c->scq = kc_cq(c, 4 * shape->depth + 8 * shape->rw_contexts);
		c->rcq = kc_cq(c, shape->cq_entries ?: 4 * shape->depth);
	}
	if (shape->srq && !c->srq)
		create_srq(c);
}

/* Starts a connection of c->shape, and leaves its fate to the caller. */
void kc_dial(struct check *c)
{
	create_queues(c);
	c->spec = (struct krping_spec){
		.rd_atomic = c->shape.rd_atomic ?: 4,
		.context = c,
		.shape = shape_qp,
		.tune = tune_connect,
		.unwatched = true,
	};
	if (kc_ok(c))
		krping_connect_all(c->end, &c->spec, &c->conn, 1);
}

/* It may be called again, for a further connection that then is the current one. */
void kc_connect(struct check *c)
{
	unsigned long failed;

	kc_dial(c);
	kc_await(c, c->conn->state == KRPING_CONN_UP || READ_ONCE(c->conn->events) & FAILED_CONNECT,
		 "the event 'established'");
	if (!kc_ok(c))
		return;
	failed = READ_ONCE(c->conn->events) & FAILED_CONNECT;
	if (failed)
		kc_fail(c, "expected the event 'established', saw '%s' with status %d",
			rdma_event_msg(__ffs(failed)), READ_ONCE(c->conn->status));
	c->qp = c->conn->qp;
	c->cap = c->conn->cap;
	kc_meet(c);
}

void kc_set_state(struct check *c, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	kc_call(c, ib_modify_qp, c->qp, &attr, IB_QP_STATE);
}

void kc_query(struct check *c, struct ib_qp *qp, struct ib_qp_attr *attr)
{
	struct ib_qp_init_attr init = {};

	memset(attr, 0, sizeof(*attr));
	/* IB_QPS_RESET is 0, so use an invalid state to detect a driver that sets none. */
	attr->qp_state = IB_QPS_ERR + 1;
	kc_call(c, ib_query_qp, qp, attr, IB_QP_STATE | IB_QP_CAP | IB_QP_DEST_QPN, &init);
	/* Drivers differ in where they put the sizes. */
	if (!attr->cap.max_send_wr)
		attr->cap = init.cap;
}
