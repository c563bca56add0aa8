/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The sender and the receiver of mcast. docs/protocol.md describes their flow control. */
#ifndef KRPING_MCAST_H
#define KRPING_MCAST_H

#include <linux/bitfield.h>

#include "lib/pattern.h"
#include "workloads/datagram_loss.h"

#define KRPING_MCAST_RECV_DEPTH	512
/* Datagrams that the sender may be ahead of a receiver. The other receives are for probes. */
#define KRPING_MCAST_WINDOW	256

/* How long a failed endpoint waits for its last message to be sent. */
#define KRPING_MCAST_CLOSE_TIMEOUT_MS	100

struct krping_mcast_receiver;

/* The lowest counts of a receiver's QPs. */
struct krping_mcast_progress {
	u64 position;		/* datagrams received or known to be missing */
	u64 received;
};

/* A payload starts with its sequence number, if that fits. A pattern follows. */
static inline size_t krping_get_mcast_header_len(u32 size)
{
	return size >= sizeof(__be64) ? sizeof(__be64) : 0;
}

/* mcast_receiver.c */
struct krping_mcast_receiver *krping_create_mcast_receiver(struct krping_end *end);
void krping_set_local_sender(struct krping_mcast_receiver *receiver, u32 qpn);
struct krping_mcast_progress
krping_get_mcast_progress(const struct krping_mcast_receiver *receiver);
int krping_receive_mcast(struct krping_mcast_receiver *receiver);
int krping_finish_local_mcast(struct krping_mcast_receiver *receiver, u64 sent);

/* mcast_sender.c */
int krping_send_mcast(struct krping_end *end, struct krping_mcast_receiver *local_receiver);

#endif
