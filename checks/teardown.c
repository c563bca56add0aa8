// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 8: requests that go wrong, asynchronous events, flushes and drains. */
#include "checks/check.h"

#define FLUSHED		IB_WC_WR_FLUSH_ERR

/* Returns the server's receive of 64 bytes, or the client's SEND of 65. */
static struct work *overfill(struct check *c)
{
	struct work *w = c->server ? kc_receive(c, 128, 64) : kc_send_wr(c, 0, 65);

	kc_meet(c);
	return c->server ? w : kc_post(w);
}

static void short_receive(struct check *c)
{
	struct work *w = overfill(c);

	if (!c->server)
		return;
	kc_breaks(w, c->row->variant);
	kc_any(c, 128, 64);
}

static void short_receive_sender(struct check *c)
{
	struct work *w = overfill(c);

	kc_breaks(w, c->server ? ANY_REFUSAL : IB_WC_REM_INV_REQ_ERR);
	kc_any(c, 128, c->server ? 64 : 0);
}

/* A READ with a key that the server has withdrawn, which every transport must refuse. */
static struct work *doomed_read(struct check *c)
{
	struct region r = kc_target(c, kc_page(c, 0), 64, IB_ACCESS_LOCAL_WRITE);

	return c->server ? NULL : kc_rdma_wr(c, IB_WR_RDMA_READ, 0, 64, &r, 0);
}

static bool is_broken(struct check *c)
{
	struct ib_qp_attr attr;

	kc_query(c, c->qp, &attr);
	return attr.qp_state == IB_QPS_ERR;
}

static void state_after_refusal(struct check *c)
{
	struct work *w = doomed_read(c);

	if (w)
		kc_breaks(kc_post(w), ANY_REFUSAL);
	if (c->server == (c->row->variant == SERVER))
		kc_await(c, is_broken(c), "a move of the QP to IB_QPS_ERR");
}

static void unsignalled_refusal(struct check *c)
{
	struct work *w = doomed_read(c);

	if (w)
		kc_breaks(kc_post(kc_quiet(w)), IB_WC_REM_ACCESS_ERR);
	kc_expect(c, !w || c->wc.qp == c->qp, "expected qp to be the request's QP, saw another");
}

static void access_event(struct check *c)
{
	state_after_refusal(c);
	if (c->server)
		kc_await(c, test_bit(IB_EVENT_QP_ACCESS_ERR, &c->conn->qp_events),
			 "the event IB_EVENT_QP_ACCESS_ERR");
}

static void flush_behind(struct check *c)
{
	struct work *w = doomed_read(c), *behind[4];
	int i;

	if (!w)
		return;
	for (i = 0; i < ARRAY_SIZE(behind); i++) {
		behind[i] = kc_send_wr(c, 0, 0);
		behind[i]->wr.send_flags |= IB_SEND_FENCE;
		kc_then(w, behind[i]);
	}
	kc_breaks(kc_post(w), IB_WC_REM_ACCESS_ERR);
	for (i = 0; i < ARRAY_SIZE(behind); i++)
		kc_ends_in(behind[i], FLUSHED);
	kc_nothing_on(c, c->scq);
}

static void bad_lkey_status(struct check *c)
{
	struct region r;

	if (c->server)
		return;
	r = kc_region(c, kc_page(c, 0), 64, 0);
	r.lkey ^= 0x55;
	kc_ends_in(kc_post(kc_add_via(kc_wr(c, IB_WR_SEND), &r, 0, 64)), IB_WC_LOC_PROT_ERR);
}

static void bad_lkey_in_chain(struct check *c)
{
	struct region r = kc_target(c, kc_page(c, 0), 64, REMOTE_RW), own;
	struct work *reg, *write, *inv;

	if (c->server)
		return;
	own = kc_mr(c, c->pd, 1);
	kc_map(c, &own, kc_page(c, 0), 64);
	reg = kc_reg_wr(c, &own, 0);
	write = kc_add_via(kc_rdma_wr(c, IB_WR_RDMA_WRITE, 0, 0, &r, 0), &own, 0, 64);
	write->sge[0].lkey ^= 0x55;
	inv = kc_inv_wr(c, &own);
	kc_completes(kc_post(kc_then(kc_then(reg, write), inv)));
	kc_breaks(write, ANY_REFUSAL);
	kc_ends_in(inv, FLUSHED);
}

static int retry_once(struct krping_conn *conn, struct rdma_conn_param *param)
{
	param->retry_count = 1;
	/* 17 ms */
	rdma_set_ack_timeout(conn->id, 12);
	return 0;
}

static void retry_exceeded(struct check *c)
{
	c->shape.tune = retry_once;
	kc_connect(c);
	if (c->server)
		kc_set_state(c, IB_QPS_RESET);
	kc_meet(c);
	if (!c->server)
		kc_ends_in(kc_post(kc_send_wr(c, 0, 64)), IB_WC_RETRY_EXC_ERR);
}

enum { BY_STATE, BY_DISCONNECT };

static void flush_receives(struct check *c)
{
	struct work *works[DEPTH];
	int i;

	if (!c->server)
		return;
	for (i = 0; i < DEPTH; i++)
		works[i] = kc_receive(c, 0, 64);
	if (c->row->variant == BY_DISCONNECT)
		kc_call(c, rdma_disconnect, c->conn->id);
	else
		kc_set_state(c, IB_QPS_ERR);
	for (i = 0; i < DEPTH; i++) {
		kc_ends_in(works[i], FLUSHED);
		kc_expect(c, c->wc.qp == c->qp, "expected qp to be the request's QP, saw another");
	}
	kc_nothing_on(c, c->rcq);
}

/* The server posts no receive, so the SENDs are still queued. */
static void flush_sends(struct check *c)
{
	struct work *works[8];
	int i;

	if (c->server)
		return;
	for (i = 0; i < ARRAY_SIZE(works); i++)
		works[i] = kc_post(kc_send_wr(c, 0, 64));
	kc_pause(c);
	kc_set_state(c, IB_QPS_ERR);
	for (i = 0; i < ARRAY_SIZE(works); i++)
		kc_ends_in(works[i], FLUSHED);
	kc_nothing_on(c, c->scq);
}

/* An iWARP QP takes a moment to close, and its driver may refuse posts meanwhile. */
static void break_qp(struct check *c)
{
	kc_set_state(c, IB_QPS_ERR);
	kc_pause(c);
}

static void post_all(struct check *c, struct work **works, int count)
{
	bool chained = c->row->variant;
	int i;

	for (i = 1; i < count && chained; i++)
		kc_then(works[0], works[i]);
	for (i = 0; i < (chained ? 1 : count); i++)
		kc_post(works[i]);
	for (i = 0; i < count; i++)
		kc_ends_in(works[i], FLUSHED);
	kc_nothing_on(c, works[0]->cq);
}

static void late_receives(struct check *c)
{
	struct work *works[4];
	int i;

	if (!c->server)
		return;
	break_qp(c);
	for (i = 0; i < ARRAY_SIZE(works); i++)
		works[i] = kc_add(kc_recv_wr(c), 0, 64);
	post_all(c, works, ARRAY_SIZE(works));
}

static void late_sends(struct check *c)
{
	struct region junk = { .iova = KRPING_IOVA };
	struct work *works[3];

	if (c->server)
		return;
	break_qp(c);
	works[0] = kc_send_wr(c, 0, 64);
	works[1] = kc_rdma_wr(c, IB_WR_RDMA_WRITE, 0, 64, &junk, 0);
	works[2] = kc_rdma_wr(c, IB_WR_RDMA_WRITE, 0, 0, &junk, 0);
	post_all(c, works, ARRAY_SIZE(works));
}

static void late_key_requests(struct check *c)
{
	struct region junk = { .iova = KRPING_IOVA }, own;
	struct work *works[4];

	if (c->server)
		return;
	works[0] = kc_rdma_wr(c, IB_WR_RDMA_READ, 0, 64, &junk, 0);
	own = kc_mr(c, c->pd, 1);
	kc_map(c, &own, kc_page(c, 0), 64);
	works[1] = kc_reg_wr(c, &own, 0);
	works[2] = kc_inv_wr(c, &own);
	works[3] = kc_wr(c, IB_WR_SEND_WITH_INV);
	break_qp(c);
	post_all(c, works, ARRAY_SIZE(works));
}

static void neighbour_survives(struct check *c)
{
	struct ib_qp *first;

	c->shape.same_cqs = true;
	c->shape.srq = c->row->variant;
	kc_connect(c);
	first = c->qp;
	kc_connect(c);
	if (c->row->variant) {
		/* This receive stays in the SRQ, for the QP that is left. */
		struct work *w = c->server ? kc_receive(c, 0, 64) : NULL;

		break_qp(c);
		kc_meet(c);
		c->qp = first;
		kc_completes(c->server ? w : kc_post(kc_send_wr(c, 0, 64)));
		kc_arrived(c, 0, 0, c->server ? 64 : 0);
		return;
	}
	break_qp(c);
	c->qp = first;
	kc_message(c, 0, 0, 64);
}

static void last_wqe(struct check *c)
{
	c->shape.srq = true;
	kc_connect(c);
	if (!c->server)
		return;
	kc_set_state(c, IB_QPS_ERR);
	kc_await(c, test_bit(IB_EVENT_QP_LAST_WQE_REACHED, &c->conn->qp_events),
		 "the event 'last WQE reached'");
}

static void reset(struct check *c)
{
	struct ib_qp_attr attr;

	if (!c->server)
		return;
	kc_receive(c, 0, 64);
	kc_set_state(c, IB_QPS_RESET);
	kc_query(c, c->qp, &attr);
	kc_equal(c, "qp_state", IB_QPS_RESET, attr.qp_state);
	kc_nothing_on(c, c->rcq);
}

/* Once the QP has gone, the receive that it held must stay as it is. */
static void destroy_busy(struct check *c)
{
	struct work *w = c->server ? kc_receive(c, 0, 64) : kc_send_wr(c, 0, 64);

	if (c->server && kc_ok(c)) {
		rdma_disconnect(c->conn->id);
		rdma_destroy_qp(c->conn->id);
		c->conn->qp = NULL;
		c->conn->state = KRPING_CONN_DOWN;
	}
	kc_meet(c);
	if (!c->server)
		kc_try_post(w, NULL);
	kc_pause(c);
}

/*
 * ib_drain_qp() has no deadline. So it gets a second connection, once the same
 * steps by hand have shown on the first that it will return.
 */
static void drain(struct check *c)
{
	struct region junk = {};
	struct work *works[4];
	int i;

	c->shape.managed = true;
	c->shape.context = c->row->variant;
	kc_connect(c);
	if (c->server) {
		kc_receive(c, 0, 64);
		kc_set_state(c, IB_QPS_ERR);
		kc_ends(kc_post(kc_rdma_wr(c, IB_WR_RDMA_WRITE, 0, 0, &junk, 0)));
		kc_ends(kc_post(kc_recv_wr(c)));
	}
	kc_connect(c);
	if (!c->server)
		return;
	for (i = 0; i < ARRAY_SIZE(works); i++)
		works[i] = kc_receive(c, 0, 64);
	if (kc_ok(c))
		ib_drain_qp(c->qp);
	for (i = 0; i < ARRAY_SIZE(works); i++)
		kc_expect(c, READ_ONCE(works[i]->done),
			  "expected receive %d to be done after ib_drain_qp, saw it pending", i);
}

#define BASIC	"send.basic"
#define DENIED	"protection.read_no_right"
#define FLUSH	"teardown.flush_receives"
#define LATE	"teardown.late_sends"

const struct check_row kc_teardown_checks[] = {
	{ "teardown.short_receive", short_receive, SERVER, BASIC,
	  "A message one byte too long is refused, and stays inside its receive", ANY_REFUSAL },
	{ "teardown.short_receive_status", short_receive, SERVER | IF_IB, "teardown.short_receive",
	  "The receive of such a message ends in IB_WC_LOC_LEN_ERR", IB_WC_LOC_LEN_ERR },
	{ "teardown.bad_lkey_status", bad_lkey_status, CLIENT | IF_MR | IF_IB,
	  "protection.lkey_stale", "A SEND with a bad lkey ends in IB_WC_LOC_PROT_ERR" },
	{ "teardown.short_receive_sender", short_receive_sender, BOTH | IF_IB, BASIC,
	  "The sender of such a message learns that its request was invalid" },
	{ "teardown.requester_stops", state_after_refusal, CLIENT | IF_MR | IF_IB, DENIED,
	  "A request that is refused stops the requester's QP", CLIENT },
	{ "teardown.responder_stops", state_after_refusal, SERVER | IF_MR | IF_IB, DENIED,
	  "A denied access stops the responder's QP", SERVER },
	{ "teardown.access_event", access_event, SERVER | IF_MR | IF_IB, DENIED,
	  "A denied access raises an event at the responder", CLIENT },
	{ "teardown.unsignalled_refusal", unsignalled_refusal, CLIENT | IF_MR, DENIED,
	  "A request that is refused completes even if it is unsignalled" },
	{ "teardown.flush_behind_refusal", flush_behind, CLIENT | IF_MR, DENIED,
	  "The requests behind one that is refused are flushed, once and in order" },
	{ "teardown.bad_lkey_in_chain", bad_lkey_in_chain, CLIENT | IF_MR, "protection.lkey_stale",
	  "A bad lkey between REG_MR and LOCAL_INV leaves no request without a completion" },
	{ "teardown.retry_exceeded", retry_exceeded, CLIENT | OWN | IF_IB, BASIC,
	  "A request that is never acknowledged ends when its retries do" },
	{ FLUSH, flush_receives, SERVER, BASIC,
	  "IB_QPS_ERR flushes each receive, once and in order", BY_STATE },
	{ "teardown.flush_on_disconnect", flush_receives, SERVER, FLUSH,
	  "rdma_disconnect flushes each receive", BY_DISCONNECT },
	{ "teardown.flush_sends", flush_sends, CLIENT | IF_IB, "send.rnr_retry",
	  "IB_QPS_ERR flushes each queued SEND, once and in order" },
	{ "teardown.late_receives", late_receives, SERVER, FLUSH,
	  "A receive that is posted in IB_QPS_ERR is flushed" },
	{ "teardown.late_receive_chain", late_receives, SERVER, "teardown.late_receives",
	  "So is each receive of a chain", true },
	{ LATE, late_sends, CLIENT, BASIC,
		"A SEND or WRITE that is posted in IB_QPS_ERR is flushed" },
	{ "teardown.late_send_chain", late_sends, CLIENT, LATE, "So is each request of a chain",
	  true },
	{ "teardown.late_key_requests", late_key_requests, CLIENT | IF_MR, LATE,
	  "So are READ, REG_MR, LOCAL_INV and SEND_WITH_INV" },
	{ "teardown.late_key_chain", late_key_requests, CLIENT | IF_MR,
	  "teardown.late_key_requests",
	  "So is each of those in a chain", true },
	{ "teardown.cq_neighbour_survives", neighbour_survives, BOTH | OWN, "send.shared_cq",
	  "A QP that stops leaves the others of its CQ working" },
	{ "teardown.srq_survives", neighbour_survives, SERVER | OWN | IF_SRQ, "send.srq_shared",
	  "A QP that stops leaves the receives of its SRQ to the others", true },
	{ "teardown.last_wqe_event", last_wqe, SERVER | OWN | IF_SRQ | IF_IB, "send.srq",
	  "A QP with an SRQ says when it has stopped taking receives" },
	{ "teardown.reset", reset, SERVER | IF_IB, BASIC,
	  "RESET discards requests, and they never complete" },
	{ "teardown.destroy_busy_qp", destroy_busy, SERVER, BASIC,
	  "A QP can be destroyed with a receive posted, and then writes nothing" },
	{ "teardown.drain_direct", drain, SERVER | OWN, LATE,
	  "ib_drain_qp completes all requests, with IB_POLL_DIRECT", IB_POLL_DIRECT },
	{ "teardown.drain_softirq", drain, SERVER | OWN, "notify.poll_softirq",
	  "ib_drain_qp completes all requests, with IB_POLL_SOFTIRQ", IB_POLL_SOFTIRQ },
	{ "teardown.drain_workqueue", drain, SERVER | OWN, "notify.poll_workqueue",
	  "ib_drain_qp completes all requests, with IB_POLL_WORKQUEUE", IB_POLL_WORKQUEUE },
	{ "teardown.drain_unbound_workqueue", drain, SERVER | OWN, "notify.poll_unbound_workqueue",
	  "ib_drain_qp completes all requests, with IB_POLL_UNBOUND_WORKQUEUE",
	  IB_POLL_UNBOUND_WORKQUEUE },
	{}
};
