// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tally.h"

static unsigned int bit_of(u64 number)
{
	return number & (KRPING_TALLY_WINDOW - 1);
}

static void advance(struct krping_tally *tally, u64 number)
{
	if (number - tally->next >= KRPING_TALLY_WINDOW) {
		bitmap_zero(tally->seen, KRPING_TALLY_WINDOW);
		tally->next = number + 1;
		return;
	}
	do {
		__clear_bit(bit_of(tally->next), tally->seen);
	} while (tally->next++ != number);
}

/* Returns whether the message is new. */
bool krping_tally_add(struct krping_tally *tally, u64 number)
{
	bool late = number < tally->next;

	if (late && tally->next - number > KRPING_TALLY_WINDOW) {
		tally->reordered++;
		return false;
	}
	if (late && test_bit(bit_of(number), tally->seen)) {
		tally->duplicates++;
		return false;
	}
	if (late)
		tally->reordered++;
	else
		advance(tally, number);
	__set_bit(bit_of(number), tally->seen);
	tally->received++;
	return true;
}
