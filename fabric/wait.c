// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* One step of a wait: look for work, and if there is none, spin or sleep. */
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "fabric/fabric.h"

/* Even a bare listener looks up this often, which keeps sums of jiffies in range. */
#define LONGEST_SLEEP	(60 * HZ)

void krping_kick(struct krping_lane *lane)
{
	/* What the kick is about comes first. Pairs with sleep(). */
	smp_store_release(&lane->kicked, 1);
	if (wq_has_sleeper(&lane->wq))
		wake_up(&lane->wq);
}

void krping_kick_all(struct krping_end *end)
{
	struct krping_lane *lane;
	unsigned int i;

	krping_for_each_lane(end, i, lane)
		krping_kick(lane);
}

/* Once a tick. A listener outlives a kernel report, and "check" fails only the running check. */
static void poll_kernel_log(struct krping_end *end)
{
	if (likely(time_before_eq(jiffies, READ_ONCE(end->log_polled))))
		return;
	WRITE_ONCE(end->log_polled, jiffies);
	if (!READ_ONCE(end->listening) && end->opts.test != KRPING_CHECK)
		krping_check_kernel_log(end, end->report_index);
}

static int interruption(struct krping_end *end)
{
	const char *stopped;

	if (unlikely(signal_pending(current)))
		krping_stop_run(end->run, "a signal");
	poll_kernel_log(end);
	/* Pairs with krping_record(). */
	if (unlikely(smp_load_acquire(&end->failure.rank) > KRPING_ERROR_SECONDARY))
		return krping_errno(end);
	if (unlikely(READ_ONCE(end->removed)))
		return krping_fail_cause(end, KRPING_CAUSE_DEVICE_REMOVED,
					 "the device was removed");
	stopped = READ_ONCE(end->run->stopped);
	return unlikely(stopped) ? krping_fail(end, -EINTR, "stopped by %s", stopped) : 0;
}

/* For long loops that never wait: the peer still hears from us, and we can be stopped. */
int krping_breathe(struct krping_lane *lane)
{
	cond_resched();
	if (!lane->index) {
		krping_tend_control(lane->end, false);
		krping_tend_meter(lane->end);
	}
	return interruption(lane->end);
}

static unsigned long later(unsigned long a, unsigned long b)
{
	return time_after(a, b) ? a : b;
}

static long until_timeout(const struct krping_waiter *w, unsigned int flags)
{
	const struct krping_end *end = w->lane->end;
	unsigned long since = w->start, now = jiffies;

	if (flags & (KRPING_FOREVER | KRPING_CLOSING))
		return LONGEST_SLEEP;
	since = later(since, READ_ONCE(w->lane->progress));
	if (flags & KRPING_PEER && end->control.up)
		since = later(since, READ_ONCE(end->control.heard));
	return since + krping_patience(end) * HZ + 1 - now;
}

static long until_limit(const struct krping_waiter *w)
{
	return w->limit ? (long)(w->start + w->limit + 1 - jiffies) : LONGEST_SLEEP;
}

static int expire(const struct krping_waiter *w)
{
	struct krping_end *end = w->lane->end;

	if (until_limit(w) <= 0)
		return -ETIME;
	return krping_fail(end, -ETIMEDOUT, "waited %u s for %s", krping_patience(end), w->what);
}

/* A server does not know yet whether its client will ask for cq=poll. */
static bool may_arm(const struct krping_end *end)
{
	return end->opts.cq != KRPING_CQ_POLL && (!end->control.up || end->control.agreed);
}

static bool should_spin(struct krping_waiter *w, unsigned int flags)
{
	enum krping_cq_mode mode = w->lane->end->opts.cq;
	u64 now;

	if (flags & KRPING_SPIN)
		return true;
	if (mode == KRPING_CQ_POLL && (flags & KRPING_PROMPT || !(flags & KRPING_UNTIMED)))
		return true;
	if (mode == KRPING_CQ_EVENT || !w->lane->spin_ns)
		return false;
	now = local_clock();
	w->idle_since = w->idle_since ?: now;
	return now - w->idle_since < w->lane->spin_ns;
}

/*
 * Whatever else is ready on this CPU may be the driver's own thread, with our
 * request in its hands. cond_resched() would let it wait out our time slice.
 */
static void spin(struct krping_run *run)
{
	if (single_task_running()) {
		cond_resched();
		cpu_relax();
	} else {
		krping_lower_priority(run);
		yield();
	}
}

static long longest_sleep(const struct krping_waiter *w, unsigned int flags)
{
	const struct krping_end *end = w->lane->end;
	long sleep = min_t(long, HZ, end->opts.timeout * HZ / 6);

	if (list_empty(&w->lane->cqs))
		return LONGEST_SLEEP;
	if (end->control.up)
		sleep = min_t(long, sleep, end->control.interval / 2);
	if (end->meter.running && !w->lane->index)
		sleep = min_t(long, sleep, end->meter.next_second - jiffies);
	if (flags & KRPING_UNTIMED)
		sleep = min_t(long, sleep, (jiffies - w->start) / 4);
	return max(sleep, 1L);
}

/* Returns whether there may be completions to poll. */
static bool arm_all(struct krping_lane *lane)
{
	struct krping_cq *cq;
	bool missed = false;

	list_for_each_entry(cq, &lane->cqs, node)
		missed |= krping_arm(cq) != 0;
	return missed;
}

static void sleep(struct krping_waiter *w, unsigned int flags, long left)
{
	struct krping_lane *lane = w->lane;

	if (may_arm(lane->end) && !(flags & KRPING_CLOSING && krping_errno(lane->end)) &&
	    arm_all(lane))
		return;
	left = min(left, longest_sleep(w, flags));
	if (flags & KRPING_CLOSING)
		left = wait_event_idle_timeout(lane->wq, READ_ONCE(lane->kicked), left);
	else
		left = wait_event_interruptible_timeout(lane->wq, READ_ONCE(lane->kicked), left);
	/* The caller looks at everything again after this, so no kick is lost. */
	smp_store_mb(lane->kicked, 0);
	if (!left && !(flags & KRPING_CLOSING))
		krping_peek(lane);
}

static bool find_work(struct krping_lane *lane, unsigned int flags, bool ailing)
{
	struct krping_end *end = lane->end;
	bool found = krping_poll(lane, ailing || flags & (KRPING_SPIN | KRPING_CLOSING));

	if (!lane->index) {
		found |= krping_tend_conns(end);
		krping_tend_meter(end);
	}
	if (found)
		WRITE_ONCE(lane->progress, jiffies);
	if (!lane->index)
		found |= krping_tend_control(end,
					     ailing || flags & (KRPING_UNTIMED | KRPING_PROMPT));
	return found;
}

int krping_wait_step(struct krping_waiter *w, unsigned int flags)
{
	struct krping_end *end = w->lane->end;
	/* What arrived before a symptom still counts, and may explain it. */
	bool ailing = READ_ONCE(end->failure.rank) && !(flags & KRPING_CLOSING);
	long left = min(until_timeout(w, flags), until_limit(w));
	int err = flags & KRPING_CLOSING ? 0 : interruption(end);

	if (unlikely(err))
		return err;
	/* Look once more after the time is up: we may not have had the CPU. */
	if (unlikely(left <= 0 && w->late))
		return expire(w);
	w->late = left <= 0;
	if (find_work(w->lane, flags, ailing || w->late)) {
		w->idle_since = 0;
		cond_resched();
	} else if (unlikely(ailing)) {
		return krping_errno(end);
	} else if (should_spin(w, flags)) {
		spin(end->run);
	} else if (!w->late) {
		sleep(w, flags, left);
	}
	return 0;
}

int krping_pause(struct krping_lane *lane, unsigned int ms)
{
	int err = krping_wait_ms(lane, !ms, KRPING_PEER | KRPING_UNTIMED |
				 (lane->end->control.up ? 0 : KRPING_FOREVER), ms,
				 "a sign of life from the peer");

	return err == -ETIME ? 0 : err;
}
