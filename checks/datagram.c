// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 9: UD. Its QPs are made by hand, and take the path of the run's first connection. */
#include "checks/check.h"

#define QKEY		0x1234abcd
#define OWN_QKEY	0x80000000
#define GRH		KRPING_GRH

struct route {
	struct ib_ah *ah;
	u32 qpn;
};

static void release_route(void *object)
{
	struct route *route = object;

	if (route->ah)
		rdma_destroy_ah(route->ah, RDMA_DESTROY_AH_SLEEPABLE);
}

static void create_qp(struct check *c)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT, .port_num = c->end->device.port, .qkey = QKEY,
	};
	struct ib_qp_init_attr init = {
		.cap = { .max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_UD,
	};

	c->scq = kc_cq(c, 16);
	c->rcq = kc_cq(c, 16);
	if (!kc_ok(c))
		return;
	init.send_cq = c->scq->ib;
	init.recv_cq = c->rcq->ib;
	c->qp = kc_qp(c, &init);
	kc_call(c, ib_modify_qp, c->qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
		IB_QP_QKEY);
	kc_set_state(c, IB_QPS_RTR);
	attr.qp_state = IB_QPS_RTS;
	kc_call(c, ib_modify_qp, c->qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

/* The handle is made before the QP, so that it goes after it. */
static struct route *open(struct check *c)
{
	struct route *route = krping_acquire(c->end, sizeof(*route), release_route);
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTR };
	int mask;

	create_qp(c);
	if (!c->server)
		kc_call(c, rdma_init_qp_attr, c->end->first->id, &attr, &mask);
	if (!c->server && kc_ok(c))
		route->ah = krping_create(c->end, rdma_create_ah, c->pd, &attr.ah_attr,
					  RDMA_CREATE_AH_SLEEPABLE);
	if (kc_ok(c))
		route->qpn = kc_swap(c, c->qp->qp_num);
	return route;
}

static struct work *datagram(struct check *c, const struct route *route, size_t offset, u32 len)
{
	struct work *w = kc_send_wr(c, offset, len);

	if (kc_ok(c)) {
		w->ud.ah = route->ah;
		w->ud.remote_qpn = route->qpn;
	}
	w->ud.remote_qkey = QKEY;
	w->ud.port_num = c->end->device.port;
	return w;
}

static void expect_datagram(struct check *c, struct work *receive, size_t from, u32 len)
{
	kc_completes(receive);
	kc_any(c, 0, GRH);
	kc_arrived(c, GRH, from, len);
}

/* At the client, posts @send. At the server, expects it at the start of the arena. */
static void deliver(struct check *c, struct work *send, size_t from, u32 len)
{
	struct work *receive = c->server ? kc_receive(c, 0, GRH + c->mtu) : NULL;

	kc_meet(c);
	if (c->server)
		expect_datagram(c, receive, from, len);
	else
		kc_run(send);
}

static struct route *exchange(struct check *c)
{
	struct route *route = open(c);

	deliver(c, datagram(c, route, 200, 101), 200, 101);
	return route;
}

static void basic(struct check *c)
{
	exchange(c);
}

static void lengths(struct check *c)
{
	const u32 lens[] = { 0, 1, 2, 3, 4, c->mtu - 1, c->mtu };
	struct route *route = open(c);
	int i;

	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		deliver(c, datagram(c, route, 8 * i, lens[i]), 8 * i, lens[i]);
		if (c->server)
			kc_equal(c, "byte_len", GRH + lens[i], c->wc.byte_len);
		kc_verify(c);
	}
}

static void source_qp(struct check *c)
{
	struct route *route = exchange(c);

	if (c->server)
		kc_equal(c, "src_qp", route->qpn, c->wc.src_qp);
}

static void grh(struct check *c)
{
	struct work *receive;
	struct route *route = exchange(c);
	struct ib_grh header;

	if (!c->server) {
		receive = kc_receive(c, 0, GRH + 64);
		kc_meet(c);
		return expect_datagram(c, receive, 3000, 64);
	}
	kc_expect(c, !rdma_protocol_roce(c->device, c->end->device.port) ||
		  c->wc.wc_flags & IB_WC_GRH, "expected IB_WC_GRH, saw flags %#x", c->wc.wc_flags);
	krping_buf_read(c->flat, 0, &header, sizeof(header));
	if (kc_ok(c))
		route->ah = krping_create(c->end, ib_create_ah_from_wc, c->pd, &c->wc, &header,
					  c->end->device.port);
	kc_meet(c);
	kc_run(datagram(c, route, 3000, 64));
}

static void immediate(struct check *c)
{
	struct work *w = datagram(c, open(c), 0, 64);

	w->wr.opcode = IB_WR_SEND_WITH_IMM;
	w->wr.ex.imm_data = cpu_to_be32(0x81c2e3f4);
	deliver(c, w, 0, 64);
	if (!c->server)
		return;
	kc_expect(c, c->wc.wc_flags & IB_WC_WITH_IMM, "expected IB_WC_WITH_IMM, saw flags %#x",
		  c->wc.wc_flags);
	kc_equal(c, "imm_data", 0x81c2e3f4, be32_to_cpu(c->wc.ex.imm_data));
}

/* The receive goes to the second datagram, so the first was dropped. */
static void wrong_qkey(struct check *c)
{
	struct route *route = open(c);
	struct work *wrong = datagram(c, route, 0, 64);

	wrong->ud.remote_qkey = QKEY ^ 0x10000;
	deliver(c, kc_then(wrong, datagram(c, route, 500, 64)), 500, 64);
}

static void own_qkey(struct check *c)
{
	struct route *route = open(c);
	struct work *w = datagram(c, route, 0, 64);

	w->ud.remote_qkey = OWN_QKEY;
	deliver(c, kc_then(w, datagram(c, route, 500, 64)), 0, 64);
}

static void no_receive(struct check *c)
{
	struct route *route = open(c);

	if (!c->server)
		kc_run(datagram(c, route, 0, 64));
	kc_meet(c);
	kc_pause(c);
	kc_pause(c);
	deliver(c, datagram(c, route, 500, 64), 500, 64);
}

static void count_arrival(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			  struct ib_wc *wc)
{
	conn->index++;
}

static struct krping_conn *join(struct check *c)
{
	struct krping_inbox_spec inbox = { .slots = 4, .size = GRH + 64 };
	struct sockaddr_storage local = c->end->first->id->route.addr.src_addr, group = {};
	struct sockaddr_in *in = (struct sockaddr_in *)&group;
	struct krping_conn *conn;

	if (!c->attrs->max_mcast_grp)
		kc_skip(c, "%s claims no multicast groups", c->end->device.name);
	if (local.ss_family != AF_INET)
		kc_skip(c, "rdma_cm joins groups over IPv4 only");
	if (!kc_ok(c))
		return NULL;
	/* In 239.255/16, which stays local, and unlike that of a run beside this one. */
	in->sin_family = AF_INET;
	in->sin_addr.s_addr = htonl(0xefff8000 | (c->end->first->qp->qp_num & 0x3fff));
	krping_set_port(&local, 0);
	c->spec = (struct krping_spec){
		.datagram = true, .send_depth = 4, .recv_depth = 4, .receive = count_arrival,
	};
	conn = krping_join(c->end, &c->spec, &local, &group);
	if (!conn || !krping_inbox_create(conn, &inbox) || krping_attach(conn, true))
		return NULL;
	return conn;
}

/* Two members, of which the second detaches if the variant says so. */
static void multicast(struct check *c)
{
	struct krping_conn *first = join(c), *second = join(c);
	struct krping_req *req = krping_alloc(c->end, sizeof(*req));

	if (!kc_ok(c) || (c->row->variant && krping_attach(second, false)))
		return;
	krping_req_datagram(req, first, IB_SEND_SIGNALED);
	krping_req_data(req, c->flat, 0, 64);
	krping_post(req);
	kc_await(c, !krping_poll(&c->end->lane, true) && first->index &&
		 (c->row->variant || second->index), "a datagram at each attached QP");
	kc_pause(c);
	kc_equal(c, "the datagrams at the first QP", 1, first->index);
	kc_equal(c, "the datagrams at the second QP", !c->row->variant, second->index);
}

#define BASIC	"datagram.basic"
#define UD	(OWN | IF_IB)

const struct check_row kc_datagram_checks[] = {
	{ BASIC, basic, BOTH | UD, "send.basic", "A datagram arrives behind 40 bytes for the GRH" },
	{ "datagram.lengths", lengths, BOTH | UD, BASIC,
	  "Each length up to the MTU arrives, and byte_len includes the GRH" },
	{ "datagram.source_qp", source_qp, BOTH | UD, BASIC, "src_qp is the sender's QP" },
	{ "datagram.grh", grh, SERVER | UD, BASIC,
	  "The GRH and the completion lead back to the sender" },
	{ "datagram.immediate", immediate, BOTH | UD, BASIC,
	  "A datagram's immediate data arrives, with its flag" },
	{ "datagram.wrong_qkey", wrong_qkey, SERVER | UD, BASIC,
	  "A datagram with another Q_Key is dropped" },
	{ "datagram.own_qkey", own_qkey, CLIENT | UD, BASIC,
	  "A Q_Key with its top bit set stands for that of the sending QP" },
	{ "datagram.no_receive", no_receive, SERVER | UD, BASIC,
	  "A datagram that finds no receive is dropped, and the QP goes on" },
	{ "datagram.multicast_attach", multicast, ALONE | IF_IB, BASIC,
	  "Each attached QP gets one copy, the sender's too" },
	{ "datagram.multicast_detach", multicast, ALONE | IF_IB, "datagram.multicast_attach",
	  "A QP that has detached gets none, and the others still do", true },
	{}
};
