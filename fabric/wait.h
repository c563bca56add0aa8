/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The one way to wait. It knows about signals, stop, device removal, the peer and time. */
#ifndef KRPING_WAIT_H
#define KRPING_WAIT_H

#include "fabric/end.h"

/* The peer sets the pace, so its heartbeats put off the deadline. */
#define KRPING_PEER	BIT(0)
/* There is no deadline. */
#define KRPING_FOREVER	BIT(1)
/* The condition watches memory, so nothing would wake us. */
#define KRPING_SPIN	BIT(2)
/* Nothing is being timed: sleep even with cq=poll, and look again without being woken. */
#define KRPING_UNTIMED	BIT(3)
/* The run has ended, so failures and signals no longer count. It needs a limit. */
#define KRPING_CLOSING	BIT(4)
/* A note from the peer may start or stop a clock: look for one at each step, as cq= has it. */
#define KRPING_PROMPT	BIT(5)

/* While a full queue keeps the device busy, being woken costs no throughput. */
#define KRPING_STREAM_SPIN_NS	(2 * NSEC_PER_USEC)

struct krping_waiter {
	struct krping_lane *lane;
	const char *what;
	unsigned long start, limit;
	u64 idle_since;
	bool late;
};

/* The seconds without progress that end a wait. */
static inline unsigned int krping_patience(const struct krping_end *end)
{
	return end->opts.timeout + end->control.grace;
}

int krping_wait_step(struct krping_waiter *waiter, unsigned int flags);

static inline int krping_wait_end(struct krping_lane *lane, unsigned int flags)
{
	if (likely(READ_ONCE(lane->end->failure.rank) <= KRPING_ERROR_SECONDARY) ||
	    flags & KRPING_CLOSING)
		return 0;
	return krping_errno(lane->end);
}

/*
 * Handles completions and events until @cond holds. After @ms milliseconds,
 * unless that is 0, it returns -ETIME, which it does not record as a failure.
 * @flags is evaluated anew with @cond.
 */
#define krping_wait_ms(_lane, cond, flags, ms, _what) ({			\
	struct krping_waiter __w = {						\
		.lane = (_lane), .what = (_what), .start = jiffies,		\
		.limit = msecs_to_jiffies(ms),					\
	};									\
	int __err = 0;								\
										\
	while (!__err && !(cond))						\
		__err = krping_wait_step(&__w, flags);				\
	__err ?: krping_wait_end(__w.lane, flags);				\
})

#define krping_wait(lane, cond, flags, what)	krping_wait_ms(lane, cond, flags, 0, what)

void krping_kick(struct krping_lane *lane);
void krping_kick_all(struct krping_end *end);
int krping_breathe(struct krping_lane *lane);
int krping_pause(struct krping_lane *lane, unsigned int ms);

#endif
