// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <asm/byteorder.h>
#include <linux/hash.h>
#include <linux/string.h>

#include "pattern.h"

static u64 mix(u64 x)
{
	x *= GOLDEN_RATIO_64;
	return x ^ x >> 32;
}

/* The bit that keeps bytes from zero moves from word to word, so no stuck bit can hide. */
static u64 word_at(u64 seed, size_t index)
{
	u64 word = mix(seed + index);

	return word | 0x0101010101010101ULL << (word >> 61);
}

u64 krping_pattern_seed(u32 stream, u64 message)
{
	return mix(mix(message + 1) + stream);
}

u8 krping_pattern_byte(u64 seed, size_t offset)
{
	return word_at(seed, offset / 8) >> offset % 8 * 8;
}

void krping_pattern_fill(void *data, size_t len, u64 seed)
{
	u8 *bytes = data;
	size_t at;

	for (at = 0; at + 8 <= len; at += 8) {
		__le64 word = cpu_to_le64(word_at(seed, at / 8));

		memcpy(bytes + at, &word, 8);
	}
	for (; at < len; at++)
		bytes[at] = krping_pattern_byte(seed, at);
}

/* Returns the offset of the first wrong byte, or @len. */
size_t krping_pattern_match(const void *data, size_t len, u64 seed)
{
	const u8 *bytes = data;
	__le64 word;
	size_t at;

	for (at = 0; at + 8 <= len; at += 8) {
		memcpy(&word, bytes + at, 8);
		if (le64_to_cpu(word) != word_at(seed, at / 8))
			break;
	}
	while (at < len && bytes[at] == krping_pattern_byte(seed, at))
		at++;
	return at;
}
