// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * A posted WR cannot be withdrawn without destroying the connection. With many
 * deep queues on a slow device, those outstanding when duration= expires would
 * take many times as long to complete.
 */
#include "lib/histogram.h"
#include "workloads/throttle.h"

#define OVERRUN_NS	(250 * NSEC_PER_MSEC)

/* Half of the remaining time, so that the run ends in time if the rate halves. */
static void set_limit(struct krping_throttle *throttle, const struct krping_end *end,
		      u64 elapsed_ns)
{
	u64 duration_ns = (u64)end->opts.duration * NSEC_PER_SEC;
	u64 horizon_ns = (duration_ns - min(elapsed_ns, duration_ns)) / 2 + OVERRUN_NS;
	u64 limit = krping_scale(throttle->completed, horizon_ns,
				 throttle->warm_up_ns + elapsed_ns);

	/* The warm-up is bound by latency, so on a long link it understates the rate. */
	limit = max(limit, krping_scale(throttle->completed - throttle->warm_up_count, horizon_ns,
					elapsed_ns));
	throttle->limit = max(limit, throttle->min_limit);
	throttle->updated = jiffies;
}

/* Call it between the warm-up, which took @warm_up_ns, and the timed part. */
void krping_start_throttle(struct krping_throttle *throttle, const struct krping_end *end,
			   u64 warm_up_ns, u64 min_limit)
{
	throttle->warm_up_count = throttle->completed;
	throttle->peak_outstanding = 0;
	throttle->warm_up_ns = warm_up_ns;
	throttle->min_limit = min_limit;
	set_limit(throttle, end, 0);
}

/* Call it after completions. It reads the clock once a tick. */
void krping_update_throttle(struct krping_throttle *throttle, const struct krping_end *end)
{
	if (throttle->limit && time_after(jiffies, throttle->updated))
		set_limit(throttle, end, ktime_get_ns() - end->meter.start_ns);
}
