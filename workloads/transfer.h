/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What lat and bw share: the QPs, the memory at both ends, and checking what arrives. */
#ifndef KRPING_TRANSFER_H
#define KRPING_TRANSFER_H

#include "fabric/fabric.h"

/* One QP's messages. They are numbered from the start of the warm-up. */
struct krping_flow {
	struct krping_transfer *transfer;
	struct krping_conn *conn;
	struct krping_buf *local;	/* what our requests send from or fetch into */
	struct krping_buf *exposed;	/* what the peer's requests reach */
	u64 remote_addr;
	u32 rkey;
	u64 posted, received;
	u64 warm_posted, warm_received;
	void *context;
	u8 apart[SMP_CACHE_BYTES];	/* from the next, which is another thread's */
};

struct krping_transfer {
	/* The workload sets these. */
	struct krping_end *end;
	struct krping_spec spec;
	struct krping_inbox_spec inbox;	/* for one QP */
	u32 srq_slots_each;		/* what each further QP adds to an SRQ */
	bool initiates, serves;		/* our requests, and the peer's */
	bool watched;			/* the CPU polls the last byte of each WRITE */
	u32 slots;			/* places that messages take in turn */

	enum krping_op op;
	u32 size;
	u32 nr_flows;
	struct krping_flow *flows;
};

/* Data comes back to the end that posted the request. */
static inline bool krping_op_fetches(enum krping_op op)
{
	return op == KRPING_READ || krping_is_atomic(op);
}

#define krping_for_each_flow(t, flow) \
	for (flow = (t)->flows; flow < (t)->flows + (t)->nr_flows; flow++)
#define krping_for_each_flow_of(t, lane, flow) \
	for (flow = (t)->flows + (lane)->index; flow < (t)->flows + (t)->nr_flows; \
	     flow += (t)->end->opts.threads)

u32 krping_inline_size(const struct krping_end *end);
void krping_transfer_init(struct krping_transfer *t, struct krping_end *end);
int krping_transfer_open(struct krping_transfer *t);
int krping_transfer_ready(struct krping_transfer *t);
int krping_transfer_verify(struct krping_transfer *t);
void krping_transfer_settings(struct krping_transfer *t);

void krping_flow_req(struct krping_flow *flow, struct krping_req *req, int flags);
bool krping_requests_vary(const struct krping_transfer *t);
void krping_flow_prepare(struct krping_flow *flow, struct krping_req *req, u64 number);
int krping_flow_check_fetched(struct krping_flow *flow, u64 number);
int krping_flow_check_written(struct krping_flow *flow, u64 number);
int krping_flow_take(struct krping_flow *flow, struct krping_buf *buf, size_t offset,
		     const struct ib_wc *wc);

#endif
