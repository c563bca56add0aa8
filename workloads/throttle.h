/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Limits a worker's outstanding messages to those that can complete within duration=. */
#ifndef KRPING_THROTTLE_H
#define KRPING_THROTTLE_H

#include "fabric/fabric.h"

/* Only its worker uses it. All zeros, with @waiters initialized, is no limit. */
struct krping_throttle {
	u64 outstanding, peak_outstanding;
	u64 limit, min_limit;		/* in messages; 0 for none */
	u64 completed;			/* including the warm-up */
	u64 warm_up_count, warm_up_ns;
	unsigned long updated;		/* jiffies */
	bool has_throttled;
	struct list_head waiters;	/* streams that wait for the limit, oldest first */
};

static inline bool krping_throttle_allows(const struct krping_throttle *throttle, u32 count)
{
	return likely(!throttle->limit) || !throttle->outstanding ||
	       throttle->outstanding + count <= throttle->limit;
}

void krping_start_throttle(struct krping_throttle *throttle, const struct krping_end *end,
			   u64 warm_up_ns, u64 min_limit);
void krping_update_throttle(struct krping_throttle *throttle, const struct krping_end *end);

#endif
