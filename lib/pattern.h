/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Test data that depends on a seed and on the offset, the same on every CPU.
 * It has no zero byte, so memory that was cleared can never pass for it.
 */
#ifndef KRPING_PATTERN_H
#define KRPING_PATTERN_H

#include <linux/types.h>

u64 krping_pattern_seed(u32 stream, u64 message);
u8 krping_pattern_byte(u64 seed, size_t offset);
void krping_pattern_fill(void *data, size_t len, u64 seed);
size_t krping_pattern_match(const void *data, size_t len, u64 seed);

#endif
