/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Work requests, completion queues and receive queues. */
#ifndef KRPING_QUEUE_H
#define KRPING_QUEUE_H

#include "fabric/end.h"

struct krping_buf;
struct krping_conn;

/* The verbs copy a request, so it may be posted again while it is in flight. */
struct krping_req {
	struct ib_cqe cqe;
	struct krping_conn *conn;
	void (*done)(struct krping_req *req, struct ib_wc *wc);	/* on success; optional */
	void *context;
	bool is_receive;
	bool uncounted;			/* it is ours, and not the test's */
	struct ib_sge sge;
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
		struct ib_reg_wr reg;
		struct ib_ud_wr ud;
		struct ib_recv_wr recv;
	};
};

struct krping_chain {
	struct krping_req *first, *last;
};

struct krping_cq {
	struct ib_cq *ib;
	struct krping_lane *lane;	/* polls it now */
	struct list_head node;
	unsigned int home;		/* the lane that polls it when threads run */
	unsigned int depth;		/* of the scope that owns it */
	u32 room;			/* entries not yet promised to a QP */
	bool armed;			/* the handler clears it */
	bool empty;			/* and was so when it was armed */
	bool muted;			/* only failures still matter */
};

/* Takes one message, which lies at @offset in @buf until it returns. */
typedef void krping_receiver(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			     struct ib_wc *wc);

/* Receives that are posted again as they complete. */
struct krping_inbox_spec {
	u32 slots, size;
	u32 refill;			/* how many to collect for one post */
	bool overlaid;			/* all land in the same bytes */
	struct ib_srq *srq;
};

/* queue.c */
const char *krping_opcode_name(enum ib_wr_opcode opcode);
void krping_req_init(struct krping_req *req, struct krping_conn *conn, enum ib_wr_opcode opcode,
		     int flags);
void krping_req_data(struct krping_req *req, const struct krping_buf *buf, size_t offset, u32 len);
int krping_post(struct krping_req *first);
int krping_post_wait(struct krping_req *req, const char *what);
int krping_post_failed(struct krping_req *req, int err);
void krping_complete(struct ib_cq *cq, struct ib_wc *wc);

static inline void krping_link(struct krping_chain *chain, struct krping_req *req)
{
	req->wr.next = NULL;
	if (chain->last)
		chain->last->wr.next = &req->wr;
	else
		chain->first = req;
	chain->last = req;
}

/* cq.c */
struct krping_cq *krping_cq_get(struct krping_end *end, unsigned int home, u32 entries,
				u32 sharers);
int krping_poll(struct krping_lane *lane, bool all);
int krping_poll_dry(struct krping_lane *lane);
int krping_poll_cq(struct krping_cq *cq);
int krping_arm(struct krping_cq *cq);
int krping_expect_event(struct krping_cq *cq);
int krping_peek(struct krping_lane *lane);

/* inbox.c */
struct krping_buf *krping_inbox_create(struct krping_conn *conn,
				       const struct krping_inbox_spec *spec);
struct ib_srq *krping_srq_create(struct krping_end *end, u32 depth);

#endif
