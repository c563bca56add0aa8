/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* When a datagram counts as lost, and how much loss fails a run. */
#ifndef KRPING_DATAGRAM_LOSS_H
#define KRPING_DATAGRAM_LOSS_H

#include "fabric/fabric.h"
#include "lib/tally.h"

/* How long to wait for a datagram that later ones have overtaken. */
#define KRPING_REORDER_TIMEOUT_MS	500

unsigned int krping_get_late_timeout_ms(const struct krping_end *end,
					const struct krping_tally *tally, u64 sent);
int krping_check_loss(struct krping_end *end, u64 sent, u64 received, u32 max_loss_pct);
void krping_add_loss_metrics(struct krping_end *end, u64 lost, u64 duplicates, u64 reordered);

#endif
