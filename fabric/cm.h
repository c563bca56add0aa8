/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Connections, and listening for them. */
#ifndef KRPING_CM_H
#define KRPING_CM_H

#include "fabric/queue.h"

#define KRPING_GRH		sizeof(struct ib_grh)
#define KRPING_PRIVATE_LEN	196

struct krping_hist;

enum krping_step {
	KRPING_STEP_ADDRESS,
	KRPING_STEP_ROUTE,
	KRPING_STEP_QP,
	KRPING_STEP_CONNECT,
	KRPING_STEP_DISCONNECT,
	KRPING_STEPS
};

/* What a set of connections is to be like. It must outlive them. */
struct krping_spec {
	bool datagram;
	u32 send_depth, recv_depth;
	u32 max_inline;			/* a wish, unless the user gave it */
	u32 rd_atomic;			/* at most; 0 for a depth of 1 */
	u32 recv_size;			/* if set, receives are posted before connecting */
	u32 recv_refill;
	krping_receiver *receive;
	struct ib_srq **srqs;		/* one a lane */
	struct krping_hist *steps;	/* KRPING_STEPS of them, to time the set-up */
	void *context;			/* each connection's starts as this */

	/* For checks. QPs that @shape gives CQs are neither polled nor drained. */
	int (*shape)(struct krping_conn *conn, struct ib_qp_init_attr *attr, struct ib_pd **pd);
	/* Sees the connect or accept before it is made; non-zero if it answered itself. */
	int (*tune)(struct krping_conn *conn, struct rdma_conn_param *param);
	bool unwatched;			/* CM errors and QP events are the caller's to judge */
};

enum krping_conn_state {
	KRPING_CONN_NEW,
	KRPING_CONN_RESOLVING,
	KRPING_CONN_ROUTING,
	KRPING_CONN_REQUESTED,
	KRPING_CONN_CONNECTING,
	KRPING_CONN_UP,
	KRPING_CONN_CLOSING,
	KRPING_CONN_DOWN,
};

struct krping_conn {
	struct krping_end *end;
	const struct krping_spec *spec;
	struct list_head node;		/* in a scope, or among a server's requests */
	enum krping_conn_state state;
	u32 index, sharers;		/* which one it is, and how many of its lane are to come */
	u64 token, step_ns;
	struct rdma_cm_id *id;
	struct ib_qp *qp;
	struct krping_cq *cq;
	struct ib_qp_cap cap;		/* as the driver granted it */
	u32 max_inline, rd_atomic;
	u32 in_flight;			/* signalled requests */
	bool finished;			/* what becomes of it no longer matters */
	bool awaits_acks;		/* but for a request that the peer refuses */
	bool attached;			/* to a multicast group */
	krping_receiver *receive;
	void *context;
	struct ib_ah *ah;
	struct ib_cqe marker;

	/* The handlers write these, and then a bit. */
	unsigned long events, qp_events;
	struct list_head stirred;
	int status;
	u32 peer_qpn, qkey;
	u8 peer_reads, peer_read_room;
	u8 private_len, private_data[KRPING_PRIVATE_LEN];
	struct rdma_ah_attr ah_attr;
	bool has_ah_attr;
};

static inline bool krping_saw(const struct krping_conn *conn, enum rdma_cm_event_type event)
{
	return test_bit_acquire(event, &conn->events);
}

/* A peer that goes in the middle of the handshake leaves a reject, even after "established". */
static inline bool krping_peer_left(const struct krping_conn *conn)
{
	return krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED) ||
	       krping_saw(conn, RDMA_CM_EVENT_REJECTED);
}

/* Only on iWARP does a peer that leaves stop our QP. */
static inline int krping_stopped_qp_errno(const struct krping_conn *conn)
{
	return conn->end->device.iwarp || krping_peer_left(conn) ? -ECONNRESET : -EIO;
}

static inline struct krping_lane *krping_lane_of(const struct krping_conn *conn)
{
	return conn->cq->lane;
}

/* conn.c */
struct krping_conn *krping_conn_alloc(struct krping_end *end);
struct krping_conn *krping_conn_create(struct krping_end *end, const struct krping_spec *spec);
int krping_conn_adopt(struct krping_conn *conn, const struct krping_spec *spec);
int krping_conn_create_qp(struct krping_conn *conn);
void krping_conn_free(struct krping_conn *conn);
void krping_finish(struct krping_end *end);
void krping_destroy_qps(struct krping_end *end, unsigned int depth);

/* events.c */
int krping_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event);
void krping_qp_event(struct ib_event *event, void *context);
void krping_stir(struct krping_conn *conn);
bool krping_tend_conns(struct krping_end *end);
bool krping_peer_is_leaving(struct krping_conn *conn);
int krping_connect_failed(struct krping_conn *conn, int err);

/* connect.c */
bool krping_read_hello(const void *data, size_t len, struct krping_hello *hello);
void krping_advance(struct krping_conn *conn);
int krping_dial_first(struct krping_end *end, const struct krping_spec *spec);
int krping_answer_first(struct krping_end *end, const struct krping_spec *spec);
int krping_connect_all(struct krping_end *end, const struct krping_spec *spec,
		       struct krping_conn **conns, u32 count);
struct krping_conn *krping_take_first(struct krping_end *end, const struct krping_spec *spec);
struct krping_conn *krping_connect_one(struct krping_end *end, const struct krping_spec *spec);
void krping_disconnect(struct krping_conn *conn);
void krping_hang_up(struct krping_conn *conn);
bool krping_parted(struct krping_conn *conn);

/* listen.c */
void krping_set_port(struct sockaddr_storage *addr, u16 port);
int krping_bind(struct krping_end *end, struct rdma_cm_id *id, struct sockaddr_storage *addr);
void krping_reject(struct rdma_cm_id *id, int err, enum krping_cause cause, const char *reason);
struct krping_listener *krping_listen(struct krping_end *end);
struct krping_end *krping_take_client(struct krping_listener *listener);
u64 krping_get_rejected_count(struct krping_listener *listener);
void krping_listener_close(struct krping_listener *listener);
void krping_expect(struct krping_end *end, u64 token, unsigned int count);
void krping_remember_reply(struct krping_end *end, const struct krping_hello *hello);
struct krping_conn *krping_take_request(struct krping_end *end);
void krping_refuse_requests(struct krping_end *end);
void krping_detach(struct krping_end *end);

/* datagram.c */
int krping_needs_datagrams(struct krping_end *end, struct rdma_cm_id *id);
int krping_datagram_fits(struct krping_end *end, u32 size);
int krping_address_peer(struct krping_conn *conn);
int krping_address_sender(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			  struct ib_wc *wc);
void krping_get_source_gid(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			   const struct ib_wc *wc, union ib_gid *gid);
struct ib_ah *krping_create_unicast_ah(struct krping_conn *conn, union ib_gid *gid, u32 lid);
void krping_req_datagram(struct krping_req *req, struct krping_conn *conn, int flags);
struct krping_conn *krping_join(struct krping_end *end, const struct krping_spec *spec,
				struct sockaddr_storage *local, struct sockaddr_storage *group);
int krping_attach(struct krping_conn *conn, bool attach);

#endif
