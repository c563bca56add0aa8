// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Completion queues: the handler only wakes, and the owner polls. */
#include <linux/delay.h>
#include <linux/uaccess.h>

#include "fabric/fabric.h"

/* What a driver needs for an entry, roughly. */
#define CQE_BYTES	128
/* Some drivers need contiguous memory for a CQ, so QPs share none that is longer. */
#define MAX_SHARED	16384U

static void cq_handler(struct ib_cq *ib, void *context)
{
	struct krping_cq *cq = context;

	/* Pairs with move_cq(). */
	smp_store_mb(cq->armed, false);
	krping_kick(READ_ONCE(cq->lane));
}

static void cq_event(struct ib_event *event, void *context)
{
	struct krping_cq *cq = context;

	krping_fail(READ_ONCE(cq->lane)->end, -EIO, "the device reported '%s' on a CQ",
		    ib_event_msg(event->event));
}

static void release_cq(void *object)
{
	struct krping_cq *cq = object;

	if (!cq->ib)
		return;
	list_del(&cq->node);
	ib_destroy_cq(cq->ib);
}

static struct krping_cq *create_cq(struct krping_end *end, unsigned int home, u32 entries)
{
	struct ib_device *device = end->device.ib;
	struct ib_cq_init_attr attr = {
		.cqe = entries,
		.comp_vector = (end->run->id + end->server + home) %
			       max(device->num_comp_vectors, 1),
	};
	struct krping_cq *cq = krping_acquire(end, sizeof(*cq), release_cq);

	if (!cq || krping_charge(end, krping_estimate_queue_bytes(entries, CQE_BYTES)))
		return NULL;
	cq->lane = &end->lane;
	cq->home = home;
	cq->depth = end->depth;
	cq->room = entries;
	cq->ib = krping_create(end, ib_create_cq, device, cq_handler, cq_event, cq, &attr);
	if (!cq->ib)
		return NULL;
	list_add(&cq->node, &end->lane.cqs);
	return cq;
}

/* A CQ of this scope with room for @entries. A new one is sized for @sharers such QPs. */
struct krping_cq *krping_cq_get(struct krping_end *end, unsigned int home, u32 entries,
				u32 sharers)
{
	u32 limit = end->device.ib->attrs.max_cqe;
	struct krping_cq *cq;

	if (entries > limit) {
		krping_fail(end, -EOPNOTSUPP, "a QP needs %u completions, and max_cqe is %u",
			    entries, limit);
		return NULL;
	}
	list_for_each_entry(cq, &end->lane.cqs, node)
		if (cq->depth == end->depth && cq->home == home && cq->room >= entries)
			goto take;
	cq = create_cq(end, home,
		       entries * max(min(sharers, min(limit, MAX_SHARED) / entries), 1U));
	if (!cq)
		return NULL;
take:
	cq->room -= entries;
	return cq;
}

/* A young driver may hand back any wr_id, and following it would crash in our name. */
static void dispatch(struct krping_cq *cq, struct ib_wc *wc)
{
	struct ib_cqe cqe;

	if (likely(!get_kernel_nofault(cqe, wc->wr_cqe) && cqe.done == krping_complete))
		krping_complete(cq->ib, wc);
	else
		krping_fail(cq->lane->end, -EIO,
			    "a completion with status '%s' has a wr_id that was never posted",
			    ib_wc_status_msg(wc->status));
}

static bool is_control(const struct krping_cq *cq)
{
	const struct krping_end *end = cq->lane->end;

	return end->first && cq == end->first->cq && !end->first_taken;
}

static int fetch(struct krping_cq *cq)
{
	struct krping_lane *lane = cq->lane;
	u64 began = krping_cost_begin(&lane->poll);
	int n = ib_poll_cq(cq->ib, KRPING_POLL_BATCH, lane->wcs);

	krping_cost_end(&lane->poll, began);
	/* Empty polls are spared, since a spin makes any number of them. */
	if (n && krping_inject_fault())
		n = -EIO;
	if (likely(n >= 0 && n <= KRPING_POLL_BATCH))
		return n;
	/* Messages may have gone with it, so the run cannot outlive this as it does a check. */
	if (is_control(cq))
		lane->end->control.garbled = true;
	krping_fail(lane->end, -EIO, "ib_poll_cq returned %d", n);
	return 0;
}

/* Handles one batch of completions, and returns their number. Their handlers never wait. */
int krping_poll_cq(struct krping_cq *cq)
{
	int i, n = fetch(cq);

	for (i = 0; i < n; i++)
		dispatch(cq, &cq->lane->wcs[i]);
	return n;
}

static bool awaits_event(const struct krping_cq *cq)
{
	return cq->empty && READ_ONCE(cq->armed);
}

/* A CQ that owes us an event is left alone until it comes, unless @all. */
int krping_poll(struct krping_lane *lane, bool all)
{
	struct krping_cq *cq;
	int n = 0;

	list_for_each_entry(cq, &lane->cqs, node)
		if ((all || !awaits_event(cq)) && !is_control(cq))
			n += krping_poll_cq(cq);
	return n;
}

/* Handles all the completions that are there, however many batches they make. */
int krping_poll_dry(struct krping_lane *lane)
{
	while (krping_poll(lane, true) && !krping_breathe(lane))
		;
	return krping_errno(lane->end);
}

/* Returns 0 if it is safe to sleep, and otherwise there is reason to poll or to give up. */
int krping_arm(struct krping_cq *cq)
{
	int ret;

	if (awaits_event(cq))
		return 0;
	/* A classic peer's first messages wait there until a workload takes over. */
	if (is_control(cq) && !cq->lane->end->control.up)
		return 0;
	WRITE_ONCE(cq->armed, true);
	ret = krping_try(ib_req_notify_cq(cq->ib, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS));
	cq->empty = !ret;
	/* No event will tell of what is there already, so its next poll is due now. */
	if (ret > 0 && is_control(cq))
		cq->lane->end->control.polled = jiffies - 1;
	if (ret < 0)
		return krping_verb_failed(cq->lane->end, ret, "ib_req_notify_cq");
	return ret;
}

/* The next completion is only taken once the handler has run, which proves the interrupt. */
int krping_expect_event(struct krping_cq *cq)
{
	return krping_wait(cq->lane, !krping_arm(cq), 0, "the CQ to be empty when armed");
}

/* Looks into the CQs that owe us an event, in case it is the event that got lost. */
int krping_peek(struct krping_lane *lane)
{
	struct krping_end *end = lane->end;
	unsigned long grace = end->opts.timeout * HZ / 3;
	struct krping_cq *cq;

	list_for_each_entry(cq, &lane->cqs, node) {
		if (!awaits_event(cq) || is_control(cq) || !krping_poll_cq(cq))
			continue;
		WRITE_ONCE(lane->progress, jiffies);
		if (!wait_event_interruptible_timeout(lane->wq, !READ_ONCE(cq->armed) ||
						      READ_ONCE(end->run->stopped), grace))
			return krping_fail_cause(end, KRPING_CAUSE_NO_INTERRUPT,
						 "no completion event: %s; %s",
						 "a request completed on an armed CQ, and its handler never ran",
						 "check the interrupts, or use cq=poll");
	}
	return 0;
}
