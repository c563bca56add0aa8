// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory accounting: the max_memory_mb limit, and the machine's available memory. */
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "fabric/fabric.h"

static unsigned int max_memory_mb = 1024;
module_param(max_memory_mb, uint, 0644);
MODULE_PARM_DESC(max_memory_mb,
		 "What all runs together may take in buffers, queues and threads (default: 1024)");

static atomic64_t reserved_bytes;

/*
 * Drivers allocate with GFP_KERNEL, which invokes the OOM killer rather than
 * fail, so a sixteenth of the machine's memory is left alone. @bytes counts
 * twice, since the other endpoint of a loopback allocates at the same time.
 */
static bool is_memory_available(u64 bytes)
{
	u64 total_bytes = (u64)totalram_pages() << PAGE_SHIFT;
	u64 margin = clamp_t(u64, total_bytes / 16, SZ_16M, SZ_1G);

	return (u64)si_mem_available() << PAGE_SHIFT >= margin + 2 * bytes;
}

/* A refused request is never counted, so it cannot displace one that fits. */
static bool reserve_within_limit(u64 bytes)
{
	u64 limit = (u64)READ_ONCE(max_memory_mb) * SZ_1M;
	s64 old = atomic64_read(&reserved_bytes);

	if (krping_inject_fault())
		return false;
	do {
		if (bytes > limit || old + bytes > limit)
			return false;
	} while (!atomic64_try_cmpxchg(&reserved_bytes, &old, old + bytes));
	return true;
}

bool krping_reserve(size_t bytes)
{
	return is_memory_available(bytes) && reserve_within_limit(bytes);
}

void krping_unreserve(size_t bytes)
{
	atomic64_sub(bytes, &reserved_bytes);
}

/* Accounts @bytes to the innermost scope. Call it before the allocation. */
int krping_charge(struct krping_end *end, u64 bytes)
{
	if (bytes > SIZE_MAX || !reserve_within_limit(bytes))
		return krping_fail_cause(end, KRPING_CAUSE_MEMORY_LIMIT,
					 "%llu more bytes would pass max_memory_mb=%u", bytes,
					 READ_ONCE(max_memory_mb));
	krping_scope(end)->charged += bytes;
	if (!is_memory_available(bytes))
		return krping_fail(end, -ENOMEM,
				   "out of memory for %llu more bytes: the machine has %ld MiB available",
				   bytes, si_mem_available() >> (20 - PAGE_SHIFT));
	return 0;
}

/*
 * Drivers keep one entry of a ring unused, round both the entry count and the
 * entry size up to a power of two, and add a header.
 */
u64 krping_estimate_queue_bytes(u32 entry_count, u32 entry_bytes)
{
	u64 bytes = (u64)roundup_pow_of_two(entry_bytes) << fls(entry_count);

	return round_up(bytes + 1, PAGE_SIZE);
}
