// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* mcast: a sender and its receivers, which have no control connection. */
#include "workloads/mcast.h"

static int run_multicast(struct krping_end *end)
{
	struct krping_mcast_receiver *receiver = NULL;

	if (end->opts.role != KRPING_CLIENT) {
		receiver = krping_create_mcast_receiver(end);
		if (!receiver)
			return krping_errno(end);
	}
	if (end->server)
		return krping_receive_mcast(receiver);
	return krping_send_mcast(end, receiver);
}

const struct krping_workload krping_multicast = {
	.name = "mcast",
	.count = 10,
	.size = 100,
	.datagrams = true,
	.alone = run_multicast,
};
