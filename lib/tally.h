/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Counts numbered messages that may be lost, repeated or overtaken, in constant memory. */
#ifndef KRPING_TALLY_H
#define KRPING_TALLY_H

#include <linux/bitmap.h>

/* A message that this many others have overtaken stays lost. */
#define KRPING_TALLY_WINDOW	4096

/* All zeros is an empty one. Numbers start at 0. */
struct krping_tally {
	u64 next;			/* one past the highest so far */
	u64 received, duplicates, reordered;
	DECLARE_BITMAP(seen, KRPING_TALLY_WINDOW);
};

bool krping_tally_add(struct krping_tally *tally, u64 number);

#endif
