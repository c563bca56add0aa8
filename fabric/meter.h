/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The timed part of a test, and the figures that every test draws from it. */
#ifndef KRPING_METER_H
#define KRPING_METER_H

#include "fabric/end.h"

struct krping_hist;

/* A prime, so that the samples fall on every place in a batch. */
#define KRPING_COST_PERIOD	17
/* So many are all timed, since a short run may make few more. */
#define KRPING_COST_FIRST	32

static inline u64 krping_cost_begin(struct krping_cost *cost)
{
	if (likely(cost->countdown--))
		return 0;
	cost->countdown = cost->samples < KRPING_COST_FIRST ? 0 : KRPING_COST_PERIOD - 1;
	return ktime_get_ns();
}

static inline void krping_cost_end(struct krping_cost *cost, u64 began)
{
	if (likely(!began))
		return;
	cost->ns += ktime_get_ns() - began;
	cost->samples++;
}

/* Only the lane's own thread writes, so no locked instruction is needed. */
static inline void krping_count(struct krping_lane *lane, int kind, u64 bytes, u32 messages)
{
	typeof(lane->traffic[0]) *t = &lane->traffic[kind];

	atomic64_set(&t->bytes, atomic64_read(&t->bytes) + bytes);
	atomic64_set(&t->messages, atomic64_read(&t->messages) + messages);
}

static inline void krping_count_ops(struct krping_lane *lane, unsigned long ops)
{
	WRITE_ONCE(lane->ops, lane->ops + ops);
}

static inline bool krping_expired(const struct krping_end *end)
{
	return end->meter.expiry && time_after64(get_jiffies_64(), end->meter.expiry);
}

/* Share @index of @total, when it is split @ways ways. Endless stays endless. */
static inline u64 krping_share(u64 total, u32 ways, u32 index)
{
	u32 rest;

	if (total == U64_MAX)
		return total;
	total = div_u64_rem(total, ways, &rest);
	return total + (index < rest);
}

u64 krping_cpu_time(void);
void krping_traffic(struct krping_end *end, struct krping_traffic *traffic);
void krping_forget_traffic(struct krping_end *end);
void krping_start_clock(struct krping_end *end);
void krping_stop_clock(struct krping_end *end);
void krping_tend_meter(struct krping_end *end);
void krping_rate_figures(struct krping_end *end, u64 ops, u32 bytes_each);
void krping_latency_figures(struct krping_end *end, const struct krping_hist *hist);
void krping_cost_figures(struct krping_end *end);

#endif
