// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 4: completion events. The server's receive CQ is the one under test, unless said. */
#include "checks/check.h"

static int arm(struct check *c, struct check_cq *cq, enum ib_cq_notify_flags flags)
{
	int ret = kc_ok(c) ? krping_try(ib_req_notify_cq(cq->ib, flags)) : 0;

	kc_expect(c, ret >= 0, "expected ib_req_notify_cq to succeed, saw %pe", ERR_PTR(ret));
	return ret;
}

static void arm_server(struct check *c, enum ib_cq_notify_flags flags)
{
	if (c->server)
		arm(c, c->rcq, flags);
}

/* The server's receive is returned, and not yet polled. */
static struct work *send_one(struct check *c, int flags)
{
	struct work *w = c->server ? kc_receive(c, 0, 1) : kc_send_wr(c, 0, 0);

	kc_meet(c);
	if (!c->server) {
		w->wr.send_flags |= flags;
		kc_run(w);
	}
	return w;
}

static void await_events(struct check *c, struct check_cq *cq, int count)
{
	kc_await(c, atomic_read(&cq->events) + atomic_read(&cq->strangers) >= count,
		 "a call of the completion handler");
}

/* One message, after which the handler has run @count times in all. */
static void step(struct check *c, int flags, int count)
{
	struct work *w = send_one(c, flags);

	if (!c->server)
		return;
	await_events(c, c->rcq, count);
	kc_completes(w);
	kc_pause(c);
	kc_equal(c, "the number of events", count, atomic_read(&c->rcq->events));
}

static void receive_event(struct check *c)
{
	arm_server(c, IB_CQ_NEXT_COMP);
	step(c, 0, 1);
}

static void send_event(struct check *c)
{
	if (!c->server)
		arm(c, c->scq, IB_CQ_NEXT_COMP);
	send_one(c, 0);
	if (!c->server)
		await_events(c, c->scq, 1);
}

static void unarmed(struct check *c)
{
	step(c, IB_SEND_SOLICITED, 0);
}

static void own_cq(struct check *c)
{
	arm(c, c->scq, IB_CQ_NEXT_COMP);
	receive_event(c);
	if (!c->server)
		return;
	kc_equal(c, "the number of events on the send CQ", 0, atomic_read(&c->scq->events));
	kc_equal(c, "the number of calls with another CQ", 0, atomic_read(&c->rcq->strangers));
}

static void entry_first(struct check *c)
{
	int i;

	for (i = 1; i <= 16; i++) {
		arm_server(c, IB_CQ_NEXT_COMP);
		send_one(c, 0);
		if (!c->server)
			continue;
		await_events(c, c->rcq, i);
		kc_equal(c, "the result of ib_poll_cq after an event", 1,
			 ib_poll_cq(c->rcq->ib, 1, &c->wc));
	}
}

static void one_shot(struct check *c)
{
	receive_event(c);
	step(c, 0, 1);
}

static void armed_twice(struct check *c)
{
	arm_server(c, IB_CQ_NEXT_COMP);
	one_shot(c);
}

static void rearm(struct check *c)
{
	int i;

	for (i = 1; i <= 3; i++) {
		arm_server(c, IB_CQ_NEXT_COMP);
		step(c, 0, i);
	}
}

static void solicited(struct check *c)
{
	arm_server(c, IB_CQ_SOLICITED);
	step(c, IB_SEND_SOLICITED, 1);
}

static void solicited_only(struct check *c)
{
	arm_server(c, IB_CQ_SOLICITED);
	step(c, 0, 0);
	step(c, IB_SEND_SOLICITED, 1);
}

static void widened(struct check *c)
{
	arm_server(c, IB_CQ_SOLICITED);
	receive_event(c);
}

static void flush_event(struct check *c)
{
	if (!c->server)
		return;
	kc_receive(c, 0, 1);
	arm(c, c->rcq, c->row->variant);
	kc_set_state(c, IB_QPS_ERR);
	await_events(c, c->rcq, 1);
}

/* Should the message be late, it raises the event, and that is right too. */
static void missed_events(struct check *c)
{
	struct work *w = send_one(c, 0);

	kc_meet(c);
	if (!c->server)
		return;
	kc_pause(c);
	if (!arm(c, c->rcq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS))
		kc_await(c, atomic_read(&c->rcq->events),
			 "a result above 0 or an event, for a CQ that is not empty");
	kc_completes(w);
}

/* More than one round of the core's polling, so that it has to arm again. */
static void poll_context(struct check *c)
{
	struct work *works[DEPTH];
	int round, i;

	c->shape.managed = true;
	c->shape.context = c->row->variant;
	kc_connect(c);
	for (round = 0; round < 3; round++) {
		for (i = 0; i < DEPTH; i++)
			works[i] = c->server ? kc_receive(c, 0, 1) : kc_send_wr(c, 0, 0);
		kc_meet(c);
		for (i = 0; i < DEPTH && !c->server; i++)
			kc_post(works[i]);
		for (i = 0; i < DEPTH; i++)
			kc_completes(works[i]);
	}
}

#define EVENT	"notify.receive_event"
#define EMPTY	"send.zero_length"

const struct check_row kc_notify_checks[] = {
	{ EVENT, receive_event, SERVER, EMPTY, "A receive on an armed CQ calls its handler" },
	{ "notify.send_event", send_event, CLIENT, EMPTY,
	  "A signalled SEND on an armed CQ calls its handler" },
	{ "notify.unarmed", unarmed, SERVER, EMPTY, "A CQ that is not armed raises no event" },
	{ "notify.own_cq", own_cq, SERVER, EVENT,
	  "An event goes to the CQ that has the completion" },
	{ "notify.one_shot", one_shot, SERVER, EVENT, "Arming is good for one event" },
	{ "notify.armed_twice", armed_twice, SERVER, "notify.one_shot",
	  "Arming twice is still good for one event" },
	{ "notify.rearm", rearm, SERVER, EVENT, "A CQ can be armed again after each event" },
	{ "notify.entry_before_event", entry_first, SERVER, "notify.rearm",
	  "The completion can be polled by the time of its event" },
	{ "notify.solicited", solicited, BOTH, EVENT,
	  "A solicited message wakes a CQ that is armed for those" },
	{ "notify.solicited_only", solicited_only, BOTH, "notify.solicited",
	  "Other messages do not, and leave it armed" },
	{ "notify.solicited_then_any", widened, SERVER, EVENT,
	  "Arming for any completion widens an arming for solicited ones" },
	{ "notify.flush_event", flush_event, SERVER, EVENT, "A flush wakes an armed CQ",
	  IB_CQ_NEXT_COMP },
	{ "notify.flush_is_solicited", flush_event, SERVER | IF_IB, "notify.flush_event",
	  "A completion that is no success counts as solicited", IB_CQ_SOLICITED },
	{ "notify.missed_events", missed_events, SERVER, EMPTY,
	  "With IB_CQ_REPORT_MISSED_EVENTS, no completion is left without notice" },
	{ "notify.poll_direct", poll_context, BOTH | OWN, EMPTY,
	  "ib_process_cq_direct calls each request's done", IB_POLL_DIRECT },
	{ "notify.poll_softirq", poll_context, BOTH | OWN, "notify.rearm",
	  "IB_POLL_SOFTIRQ calls each request's done", IB_POLL_SOFTIRQ },
	{ "notify.poll_workqueue", poll_context, BOTH | OWN, "notify.rearm",
	  "IB_POLL_WORKQUEUE calls each request's done", IB_POLL_WORKQUEUE },
	{ "notify.poll_unbound_workqueue", poll_context, BOTH | OWN, "notify.rearm",
	  "IB_POLL_UNBOUND_WORKQUEUE calls each request's done", IB_POLL_UNBOUND_WORKQUEUE },
	{}
};
