// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 2: what rdma_cm and the driver promise about a connection. */
#include <rdma/ib_cm.h>

#include "checks/check.h"
#include "lib/pattern.h"

/* The most that rdma_cm carries on every transport. */
#define CONNECT_DATA	56
#define REPLY_DATA	148

static void establish(struct check *c)
{
	struct ib_qp_attr attr;

	kc_query(c, c->qp, &attr);
	kc_equal(c, "qp_state", IB_QPS_RTS, attr.qp_state);
}

static u16 port_of(const struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return ntohs(((const struct sockaddr_in *)addr)->sin_port);
	return ntohs(((const struct sockaddr_in6 *)addr)->sin6_port);
}

static void addresses(struct check *c)
{
	const struct rdma_addr *addr = &c->conn->id->route.addr;
	u64 peers = kc_swap(c, port_of(&addr->src_addr));

	kc_equal(c, "the family of the peer's address", c->end->peer.ss_family,
		 addr->dst_addr.ss_family);
	/* iWARP's port mapper may put another port on the wire. */
	if (!c->iwarp)
		kc_equal(c, "the peer's port", peers, port_of(&addr->dst_addr));
}

static void peer_qp(struct check *c)
{
	u64 peers = kc_swap(c, c->qp->qp_num);
	struct ib_qp_attr attr;

	kc_query(c, c->qp, &attr);
	kc_equal(c, "dest_qp_num", peers, attr.dest_qp_num);
}

static void query_cap(struct check *c)
{
	struct ib_qp_attr attr;

	kc_query(c, c->qp, &attr);
	kc_expect(c, attr.cap.max_send_wr >= DEPTH && attr.cap.max_recv_wr >= DEPTH,
		  "expected queues of at least %d, saw %u and %u", DEPTH, attr.cap.max_send_wr,
		  attr.cap.max_recv_wr);
}

/* Behind the hello, which the server needs to find the run. */
static int add_data(struct krping_conn *conn, struct rdma_conn_param *param)
{
	struct check *c = conn->context;

	if (c->server != (c->row->variant == REPLY_DATA))
		return 0;
	krping_pattern_fill(c->private_data, c->row->variant, 0);
	memcpy(c->private_data, param->private_data, param->private_data_len);
	param->private_data = c->private_data;
	param->private_data_len = c->row->variant;
	return 0;
}

static void expect_data(struct check *c, size_t from, size_t len)
{
	size_t at;

	kc_expect(c, c->conn->private_len >= len, "expected %zu bytes of private data, saw %u", len,
		  c->conn->private_len);
	for (at = from; at < len; at++)
		kc_expect(c, c->conn->private_data[at] == krping_pattern_byte(0, at),
			  "expected byte %zu of the private data to be 0x%02x, saw 0x%02x", at,
			  krping_pattern_byte(0, at), c->conn->private_data[at]);
}

static void private_data(struct check *c)
{
	c->shape.tune = add_data;
	kc_connect(c);
	if (c->server == (c->row->variant == CONNECT_DATA))
		expect_data(c, sizeof(struct krping_hello), c->row->variant);
}

static int refuse(struct krping_conn *conn, struct rdma_conn_param *param)
{
	struct check *c = conn->context;
	int err;

	if (!c->server)
		return 0;
	krping_pattern_fill(c->private_data, REPLY_DATA, 0);
	err = krping_try(rdma_reject(conn->id, c->private_data, REPLY_DATA,
				     IB_CM_REJ_CONSUMER_DEFINED));
	kc_expect(c, !err, "expected rdma_reject to succeed, saw %pe", ERR_PTR(err));
	return 1;
}

static void reject(struct check *c)
{
	c->shape.tune = refuse;
	kc_dial(c);
	if (!c->server)
		kc_await(c, krping_saw(c->conn, RDMA_CM_EVENT_REJECTED), "the event 'rejected'");
}

static void reject_data(struct check *c)
{
	reject(c);
	if (!c->server)
		expect_data(c, 0, REPLY_DATA);
}

static void read_depth(struct check *c)
{
	u32 depth = kc_least(c, min3(c->attrs->max_qp_rd_atom, c->attrs->max_qp_init_rd_atom, 3));

	c->shape.rd_atomic = depth;
	kc_connect(c);
	if (!c->server)
		return;
	kc_equal(c, "the request's responder_resources", depth, c->conn->peer_reads);
	kc_equal(c, "the request's initiator_depth", depth, c->conn->peer_read_room);
}

/* On InfiniBand the first end hears of it once the second has replied. */
static void disconnect(struct check *c)
{
	bool first = c->server == (c->row->variant == SERVER);

	if (first)
		kc_call(c, rdma_disconnect, c->conn->id);
	kc_await(c, krping_saw(c->conn, RDMA_CM_EVENT_DISCONNECTED), "the event 'disconnected'");
	if (!first && kc_ok(c))
		rdma_disconnect(c->conn->id);
}

static void churn(struct check *c)
{
	int i;

	for (i = 0; i < 8 && kc_ok(c); i++) {
		krping_enter(c->end);
		kc_connect(c);
		if (kc_ok(c))
			krping_leave(c->end);
	}
}

const struct check_row kc_connection_checks[] = {
	{ "connection.establish", establish, BOTH, NULL,
	  "Connect and accept give both ends the event, and a QP in RTS" },
	{ "connection.addresses", addresses, BOTH, "connection.establish",
	  "Each id holds the address of its peer" },
	{ "connection.peer_qp", peer_qp, BOTH | IF_IB, "connection.establish",
	  "ib_query_qp gives the number of the peer's QP" },
	{ "connection.query_capabilities", query_cap, BOTH, "connection.establish",
	  "ib_query_qp gives the size of the queues" },
	{ "connection.connect_data", private_data, BOTH | OWN, "connection.establish",
	  "The private data of a connect arrives whole", CONNECT_DATA },
	{ "connection.accept_data", private_data, BOTH | OWN, "connection.establish",
	  "The private data of an accept arrives whole", REPLY_DATA },
	{ "connection.reject", reject, BOTH | OWN, "connection.establish",
	  "A reject reaches the client as such" },
	{ "connection.reject_data", reject_data, BOTH | OWN, "connection.reject",
	  "The private data of a reject arrives whole" },
	{ "connection.read_depth", read_depth, BOTH | OWN | IF_IB, "connection.establish",
	  "A request carries the read depths that the client asked for" },
	{ "connection.disconnect_by_client", disconnect, BOTH, "connection.establish",
	  "When the client disconnects, both ends get the event", CLIENT },
	{ "connection.disconnect_by_server", disconnect, BOTH, "connection.establish",
	  "When the server disconnects, both ends get the event", SERVER },
	{ "connection.churn", churn, BOTH | OWN, "connection.establish",
	  "Connections can be made and destroyed in quick succession" },
	{}
};
