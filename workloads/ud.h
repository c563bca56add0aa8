/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Numbered datagrams between two ends, for the exchange, lat and bw. */
#ifndef KRPING_UD_H
#define KRPING_UD_H

#include "workloads/datagram_loss.h"

#define KRPING_UD_SIGNS		8

/*
 * The immediate data holds the low bits of a datagram's number. An empty one
 * is a sign: it asks or tells how far the numbers have got.
 */
struct krping_ud {
	/* The workload sets these. */
	u32 depth, batch, window;
	void (*on_data)(struct krping_ud *ud, u64 number);
	void (*on_sign)(struct krping_ud *ud, u64 number);

	struct krping_end *end;
	struct krping_spec spec;
	struct krping_conn *conn;
	struct krping_buf *source;
	struct krping_req *chain, sign;
	u32 size, signs;
	bool checks_all;
	u64 posted, completed;
	u64 base;			/* the first number of the current phase */
	struct krping_tally tally;	/* of that phase */
	unsigned long answered;		/* jiffies */
	u32 misses;			/* waits in vain since then */
	struct krping_buf *last_buf;	/* where the last one landed */
	size_t last_offset;
};

int krping_ud_open(struct krping_end *end, struct krping_ud *ud);
int krping_ud_send(struct krping_ud *ud, u64 number, u32 count);
int krping_ud_sign(struct krping_ud *ud, u64 number);
int krping_ud_unanswered(struct krping_ud *ud);
int krping_ud_hear(struct krping_ud *ud, u64 *values, unsigned int len);
int krping_ud_ready(struct krping_ud *ud, u64 base);
int krping_ud_settle(struct krping_ud *ud, u64 count, bool may_be_in_flight);
int krping_ud_check_loss(struct krping_ud *ud, u64 sent, u64 received);
void krping_ud_settings(struct krping_ud *ud);

#endif
