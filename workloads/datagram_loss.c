// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lib/histogram.h"
#include "workloads/datagram_loss.h"

static bool exceeds_max_loss(u64 sent, u64 received, u32 max_loss_pct)
{
	return received < sent && sent - received > krping_scale(sent, max_loss_pct, 100);
}

/**
 * krping_get_late_timeout_ms() - how long to wait for missing datagrams
 * @end: the receiving endpoint
 * @tally: what has arrived
 * @sent: how many datagrams the sender has sent in all
 *
 * Return: The run's timeout if the last datagram is missing, since the link may
 * only be slow, or if the loss would fail the run. Otherwise a short timeout.
 */
unsigned int krping_get_late_timeout_ms(const struct krping_end *end,
					const struct krping_tally *tally, u64 sent)
{
	if (tally->next < sent || exceeds_max_loss(sent, tally->received, end->opts.max_loss_pct))
		return end->opts.timeout * MSEC_PER_SEC;
	return KRPING_REORDER_TIMEOUT_MS;
}

int krping_check_loss(struct krping_end *end, u64 sent, u64 received, u32 max_loss_pct)
{
	if (!exceeds_max_loss(sent, received, max_loss_pct))
		return 0;
	return krping_fail_cause(end, KRPING_CAUSE_DATAGRAM_LOSS,
				 "%llu of %llu datagrams were lost, which is above max_loss_pct=%u",
				 sent - received, sent, max_loss_pct);
}

void krping_add_loss_metrics(struct krping_end *end, u64 lost, u64 duplicates, u64 reordered)
{
	krping_figure(end, "lost", lost);
	krping_figure(end, "duplicates", duplicates);
	krping_figure(end, "reordered", reordered);
}
