// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The histogram, the rates, the patterns and the tally, against exact answers. */
#include <kunit/test.h>
#include <linux/prandom.h>
#include <linux/sizes.h>
#include <linux/sort.h>

#include "lib/histogram.h"
#include "lib/pattern.h"
#include "lib/tally.h"

#define SAMPLES		5000
#define WEEK_NS		(7ULL * 24 * 3600 * NSEC_PER_SEC)

static void *zeroed(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

static int compare(const void *a, const void *b)
{
	return *(u64 *)a < *(u64 *)b ? -1 : *(u64 *)a > *(u64 *)b;
}

static void percentiles_match_sorted_samples(struct kunit *test)
{
	static const unsigned int permilles[] = { 1, 500, 990, 999, 1000 };
	struct krping_hist *halves = zeroed(test, 2 * sizeof(*halves));
	u64 *samples = zeroed(test, SAMPLES * sizeof(u64)), exact, got, sum;
	struct rnd_state random;
	unsigned int bits, count, i;

	prandom_seed_state(&random, 1);
	for (bits = 3; bits < 45; bits += 4) {
		memset(halves, 0, 2 * sizeof(*halves));
		count = 1 + prandom_u32_state(&random) % (bits < 10 ? 9 : SAMPLES);
		for (i = 0, sum = 0; i < count; sum += samples[i++]) {
			prandom_bytes_state(&random, &samples[i], sizeof(u64));
			samples[i] >>= 64 - bits + prandom_u32_state(&random) % 3;
			krping_hist_add(&halves[i & 1], samples[i]);
		}
		krping_hist_merge(halves, halves + 1);
		sort(samples, count, sizeof(u64), compare, NULL);
		KUNIT_EXPECT_EQ(test, halves->min, samples[0]);
		KUNIT_EXPECT_EQ(test, krping_hist_mean(halves), div_u64(sum, count));
		for (i = 0; i < ARRAY_SIZE(permilles); i++) {
			exact = samples[DIV_ROUND_UP(count * permilles[i], 1000) - 1];
			got = krping_hist_permille(halves, permilles[i]);
			KUNIT_EXPECT_LE(test, (max(got, exact) - min(got, exact)) * 250, exact);
		}
	}
}

static void deviation_of_large_samples(struct kunit *test)
{
	struct krping_hist *hist = zeroed(test, sizeof(*hist));
	int i;

	/* Their squares are far past 64 bits, and differ only in the low ones. */
	for (i = 0; i < 1000; i++)
		krping_hist_add(hist, 80000000000000ULL + (i & 1 ? 3000 : -3000));
	KUNIT_EXPECT_EQ(test, krping_hist_stddev(hist), 3000);
}

static void a_week_at_800_gigabits(struct kunit *test)
{
	const u64 bytes_per_s = 100000000000ULL, bytes = bytes_per_s * 7 * 24 * 3600;
	struct krping_hist *hist = zeroed(test, 2 * sizeof(*hist));
	int i;

	KUNIT_EXPECT_EQ(test, krping_scale(bytes >> 6, 64ULL * NSEC_PER_SEC, WEEK_NS), bytes_per_s);
	KUNIT_EXPECT_EQ(test, krping_scale(bytes >> 16, 65536ULL * NSEC_PER_SEC, WEEK_NS),
			bytes_per_s);
	KUNIT_EXPECT_EQ(test, krping_scale(U64_MAX, 3, 2), U64_MAX);
	/* 2^40 round trips of 500 to 700 ns take over a week. */
	krping_hist_add(hist, 500);
	krping_hist_add(hist, 700);
	for (i = 1; i < 40; i++) {
		memcpy(hist + 1, hist, sizeof(*hist));
		krping_hist_merge(hist, hist + 1);
	}
	KUNIT_EXPECT_GT(test, hist->sum, WEEK_NS);
	KUNIT_EXPECT_EQ(test, krping_hist_mean(hist), 600);
	KUNIT_EXPECT_EQ(test, krping_hist_stddev(hist), 100);
	KUNIT_EXPECT_EQ(test, krping_hist_permille(hist, 500), 500);
	KUNIT_EXPECT_EQ(test, krping_hist_permille(hist, 999), 700);
}

static void pattern_finds_each_wrong_bit(struct kunit *test)
{
	u8 *data = (u8 *)zeroed(test, 100) + 1;
	size_t len, bit;

	for (len = 1; len < 40; len++) {
		krping_pattern_fill(data, len, len);
		KUNIT_ASSERT_EQ(test, data[len], 0);
		KUNIT_ASSERT_NULL(test, memchr(data, 0, len));
		KUNIT_ASSERT_EQ(test, krping_pattern_match(data, len, len), len);
		for (bit = 0; bit < 8 * len; bit++) {
			data[bit / 8] ^= BIT(bit % 8);
			KUNIT_ASSERT_EQ(test, krping_pattern_match(data, len, len), bit / 8);
			data[bit / 8] ^= BIT(bit % 8);
		}
	}
}

static void pattern_differs_by_message_and_place(struct kunit *test)
{
	u8 *data = zeroed(test, SZ_16K);
	u64 seed = krping_pattern_seed(0, 0);
	size_t i;

	krping_pattern_fill(data, SZ_16K, seed);
	for (i = 1; i < SZ_8K; i++) {
		KUNIT_ASSERT_LT(test, krping_pattern_match(data + i, 8, seed), 8);
		KUNIT_ASSERT_LT(test, krping_pattern_match(data, 8, krping_pattern_seed(0, i)), 8);
		KUNIT_ASSERT_LT(test, krping_pattern_match(data, 8, krping_pattern_seed(i, 0)), 8);
	}
}

static void tally_matches_a_full_record(struct kunit *test)
{
	struct krping_tally *tally = zeroed(test, sizeof(*tally));
	u64 received = 0, duplicates = 0, reordered = 0, highest = 0;
	bool *seen = zeroed(test, 4 * SAMPLES + 100);
	struct rnd_state random;
	u32 i, number;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 4 * SAMPLES; i++) {
		number = i + prandom_u32_state(&random) % 100;
		KUNIT_ASSERT_EQ(test, krping_tally_add(tally, number), !seen[number]);
		duplicates += seen[number];
		received += !seen[number];
		reordered += !seen[number] && number < highest;
		highest = max_t(u64, highest, number);
		seen[number] = true;
	}
	KUNIT_EXPECT_EQ(test, tally->received, received);
	KUNIT_EXPECT_EQ(test, tally->duplicates, duplicates);
	KUNIT_EXPECT_EQ(test, tally->reordered, reordered);
	KUNIT_EXPECT_TRUE(test, krping_tally_add(tally, BIT_ULL(60)));
	KUNIT_EXPECT_FALSE(test, krping_tally_add(tally, 0));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(percentiles_match_sorted_samples),
	KUNIT_CASE(deviation_of_large_samples),
	KUNIT_CASE(a_week_at_800_gigabits),
	KUNIT_CASE(pattern_finds_each_wrong_bit),
	KUNIT_CASE(pattern_differs_by_message_and_place),
	KUNIT_CASE(tally_matches_a_full_record),
	{}
};

static struct kunit_suite statistics_suite = {
	.name = "krping_statistics",
	.test_cases = cases,
};

kunit_test_suite(statistics_suite);
