/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Latency statistics in constant memory, and rates that do not overflow. */
#ifndef KRPING_HISTOGRAM_H
#define KRPING_HISTOGRAM_H

#include <linux/types.h>

/* Each power of two has 128 buckets, so a bucket's middle is within 0.4% of its samples. */
#define KRPING_HIST_STEP_BITS	7
/* 2^47 ns is longer than the longest timeout. */
#define KRPING_HIST_VALUE_BITS	47
#define KRPING_HIST_BUCKETS \
	((KRPING_HIST_VALUE_BITS - KRPING_HIST_STEP_BITS + 1) << KRPING_HIST_STEP_BITS)

struct krping_u128 {
	u64 high, low;
};

/* All zeros is an empty one. */
struct krping_hist {
	u64 count, min, max, sum;
	struct krping_u128 squares;
	u64 buckets[KRPING_HIST_BUCKETS];
};

void krping_hist_add(struct krping_hist *hist, u64 value);
void krping_hist_merge(struct krping_hist *into, const struct krping_hist *from);
u64 krping_hist_floor(unsigned int bucket);
u64 krping_hist_permille(const struct krping_hist *hist, unsigned int permille);
u64 krping_hist_mean(const struct krping_hist *hist);
u64 krping_hist_stddev(const struct krping_hist *hist);
u64 krping_scale(u64 value, u64 times, u64 over);

#endif
