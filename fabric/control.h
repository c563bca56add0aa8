/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What two ends of ours say to each other beside the test. */
#ifndef KRPING_CONTROL_H
#define KRPING_CONTROL_H

#include "fabric/cm.h"

void krping_control_spec(struct krping_spec *spec);
int krping_control_start(struct krping_end *end);
bool krping_tend_control(struct krping_end *end, bool now);
int krping_send_params(struct krping_end *end);
char *krping_receive_params(struct krping_end *end);
int krping_agree_timeout(struct krping_end *end);

/* Notes are numbers for the peer. Both ends know how many each one holds. */
int krping_tell(struct krping_end *end, const u64 *values, unsigned int len);
int krping_hear(struct krping_end *end, u64 *values, unsigned int len);
int krping_swap(struct krping_end *end, u64 *values, unsigned int len);

static inline int krping_meet(struct krping_end *end)
{
	return krping_swap(end, NULL, 0);
}

/* siw overlooks a first message that arrives while its accept is still returning. */
static inline int krping_meet_before_traffic(struct krping_end *end)
{
	return end->classic ? 0 : krping_meet(end);
}

/* krping_hear() would not wait. Any lane may ask. */
static inline bool krping_has_note(const struct krping_end *end)
{
	return READ_ONCE(end->control.notes_in) != READ_ONCE(end->control.notes_out) ||
	       READ_ONCE(end->control.has_verdict);
}

/* The next note is there, and empty. */
static inline bool krping_wants_to_meet(const struct krping_end *end)
{
	const struct krping_control *control = &end->control;

	return control->notes_in != control->notes_out &&
	       !control->notes[control->notes_out % KRPING_NOTE_SLOTS].len;
}

void krping_begin_check(struct krping_end *end);
int krping_swap_outcomes(struct krping_end *end, struct krping_failure *outcome);
int krping_swap_verdicts(struct krping_end *end);

#endif
