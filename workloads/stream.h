/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A window of requests on one QP, with the credits that keep it within the peer's room. */
#ifndef KRPING_STREAM_H
#define KRPING_STREAM_H

#include "workloads/throttle.h"
#include "workloads/transfer.h"

/* Tokens and marks that one QP may have under way. */
#define KRPING_MAX_SIGNS	8
/* Tokens that a window is worth. */
#define KRPING_WINDOW_TOKENS	4

/* The same for all QPs, at both ends. */
struct krping_pace {
	u32 depth, batch;
	u32 signal_interval;	/* WRs for each completion within a batch */
	u32 window;		/* messages that the peer has room for; 0 for any number */
	u32 quantum;		/* messages that one token frees */
};

/* What one lane's streams have done. Only that lane writes. */
struct krping_score {
	u32 sending;		/* streams with requests left */
	unsigned long received;
	struct krping_throttle throttle;
	u8 apart[SMP_CACHE_BYTES];
};

struct krping_stream {
	struct krping_flow *flow;
	const struct krping_pace *pace;
	struct krping_score *score;
	bool sending;
	u64 quota, completed;
	u64 batch_start;	/* number of the first message of the oldest outstanding batch */
	struct list_head throttle_node;
	u64 allowed;		/* by the peer's tokens */
	u64 marked;		/* WRITEs that the peer has been told of */
	u64 credited;		/* messages that our tokens have freed */
	u32 signs, marks;
	struct krping_buf *mark_buf;
	struct krping_req token, mark;
	u32 chain_len;		/* a batch is the tail of @chain */
	struct krping_req chain[];
};

struct krping_stream *krping_stream_create(struct krping_flow *flow, const struct krping_pace *pace,
					   struct krping_score *score);
void krping_stream_start(struct krping_stream *s, u64 count);
krping_receiver krping_stream_receive;

#endif
