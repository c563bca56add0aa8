// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/math64.h>

#include "histogram.h"

#define STEPS	BIT(KRPING_HIST_STEP_BITS)

static struct krping_u128 multiply(u64 a, u64 b)
{
	return (struct krping_u128){ .high = mul_u64_u64_shr(a, b, 64), .low = a * b };
}

static void accumulate(struct krping_u128 *sum, struct krping_u128 more)
{
	sum->low += more.low;
	sum->high += more.high + (sum->low < more.low);
}

static unsigned int bucket_of(u64 value)
{
	unsigned int shift;

	if (value < STEPS)
		return value;
	value = min(value, BIT_ULL(KRPING_HIST_VALUE_BITS) - 1);
	shift = fls64(value) - 1 - KRPING_HIST_STEP_BITS;
	return shift * STEPS + (value >> shift);
}

/* The least value that falls into @bucket. */
u64 krping_hist_floor(unsigned int bucket)
{
	if (bucket < STEPS)
		return bucket;
	return (u64)(STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void krping_hist_add(struct krping_hist *hist, u64 value)
{
	if (!hist->count++ || value < hist->min)
		hist->min = value;
	hist->max = max(hist->max, value);
	hist->sum += value;
	accumulate(&hist->squares, multiply(value, value));
	hist->buckets[bucket_of(value)]++;
}

void krping_hist_merge(struct krping_hist *into, const struct krping_hist *from)
{
	unsigned int i;

	if (!from->count)
		return;
	into->min = into->count ? min(into->min, from->min) : from->min;
	into->max = max(into->max, from->max);
	into->count += from->count;
	into->sum += from->sum;
	accumulate(&into->squares, from->squares);
	for (i = 0; i < KRPING_HIST_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

/* By nearest rank: the least sample that @permille of all samples do not exceed. */
u64 krping_hist_permille(const struct krping_hist *hist, unsigned int permille)
{
	u64 rank = hist->count - krping_scale(hist->count, 1000 - permille, 1000);
	u64 seen = 0;
	unsigned int i;

	if (rank == hist->count)
		return hist->max;
	for (i = 0; i < KRPING_HIST_BUCKETS - 1; i++) {
		seen += hist->buckets[i];
		if (seen >= rank)
			break;
	}
	return clamp((krping_hist_floor(i) + krping_hist_floor(i + 1) - 1) / 2,
		     hist->min, hist->max);
}

u64 krping_hist_mean(const struct krping_hist *hist)
{
	return hist->count ? div64_u64(hist->sum, hist->count) : 0;
}

/* With sum = count * mean + rest, the squared deviations are squares - mean * (sum + rest). */
u64 krping_hist_stddev(const struct krping_hist *hist)
{
	u64 mean = krping_hist_mean(hist), rest = hist->sum - mean * hist->count;
	struct krping_u128 less = multiply(mean, hist->sum + rest);
	u64 high = hist->squares.high - less.high - (hist->squares.low < less.low);
	u64 low = hist->squares.low - less.low;
	unsigned int halvings = 0;

	if (!hist->count)
		return 0;
	for (; high; high >>= 2, halvings++)
		low = low >> 2 | high << 62;
	return (u64)int_sqrt64(div64_u64(low, hist->count)) << halvings;
}

/* @value * @times / @over. It saturates where the kernel's helper would trap. */
u64 krping_scale(u64 value, u64 times, u64 over)
{
	if (!over)
		return 0;
	if (multiply(value, times).high >= over)
		return U64_MAX;
	return mul_u64_u64_div_u64(value, times, over);
}
