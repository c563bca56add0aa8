// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Listening, and handing each request to the end that it belongs to. */
#include <net/ipv6.h>
#include <rdma/ib_cm.h>

#include "fabric/trace.h"

/* siw allocates for each place in it. One of our clients has 64 connects under way. */
#define ONE_CLIENT_BACKLOG	128
#define BACKLOG			1024

struct krping_listener {
	struct krping_end *end;
	struct rdma_cm_id *ids[2];	/* for connections, and for datagrams */
	struct mutex lock;		/* guards all below, and each client's requests */
	struct list_head arrivals;	/* ends that nobody serves yet */
	struct list_head clients;
	bool taken;
	u64 rejected_count;		/* clients that could not be served */
};

static __be16 *port_of(struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return &((struct sockaddr_in *)addr)->sin_port;
	return &((struct sockaddr_in6 *)addr)->sin6_port;
}

void krping_set_port(struct sockaddr_storage *addr, u16 port)
{
	*port_of(addr) = htons(port);
}

static bool same_host(struct sockaddr_storage a, struct sockaddr_storage b)
{
	krping_set_port(&a, 0);
	krping_set_port(&b, 0);
	return !memcmp(&a, &b, rdma_addr_size_kss(&a));
}

static int port_in_use(struct krping_end *end, struct sockaddr_storage *addr)
{
	return krping_fail(end, -EADDRINUSE, "%pISpc is in use", addr);
}

int krping_bind(struct krping_end *end, struct rdma_cm_id *id, struct sockaddr_storage *addr)
{
	int err = krping_try(rdma_bind_addr(id, (struct sockaddr *)addr));
	struct sockaddr_storage any_port = *addr;

	/* A clash with a wildcard listener has the errno of an address that is not ours. */
	krping_set_port(&any_port, 0);
	if (err == -EADDRINUSE || (err == -EADDRNOTAVAIL && *port_of(addr) &&
				   !rdma_bind_addr(id, (struct sockaddr *)&any_port)))
		return port_in_use(end, addr);
	if (err == -EADDRNOTAVAIL || err == -ENODEV || err == -EAFNOSUPPORT)
		return krping_fail(end, -ENODEV, "no RDMA device has the address %pISc", addr);
	return err ? krping_verb_failed(end, err, "rdma_bind_addr") : 0;
}

void krping_reject(struct rdma_cm_id *id, int err, enum krping_cause cause, const char *reason)
{
	struct krping_refusal refusal = {
		.magic = cpu_to_be32(KRPING_MAGIC),
		.version = cpu_to_be16(KRPING_VERSION),
		.code = krping_errno_to_wire(err),
		.cause = cause,
	};

	strscpy_pad(refusal.reason, reason, sizeof(refusal.reason));
	if (!krping_inject_fault())
		rdma_reject(id, &refusal, sizeof(refusal), IB_CM_REJ_CONSUMER_DEFINED);
}

/* Returning this from the handler destroys the request's id. */
static int turn_away(struct rdma_cm_id *id, enum krping_cause cause, const char *reason)
{
	int err = krping_get_cause_errno(cause);

	krping_reject(id, err, cause, reason);
	return err;
}

static int queue_request(struct krping_end *end, struct rdma_cm_id *id,
			 struct rdma_cm_event *event, const struct krping_hello *hello)
{
	struct krping_conn *conn = krping_conn_alloc(end);

	if (!conn)
		return turn_away(id, KRPING_CAUSE_OUT_OF_MEMORY, "out of memory");
	conn->id = id;
	conn->state = KRPING_CONN_REQUESTED;
	conn->index = be32_to_cpu(hello->index);
	id->context = conn;
	id->event_handler = krping_cm_event;
	list_add_tail(&conn->node, &end->requests);
	return krping_cm_event(id, event);
}

static struct krping_end *find_in(struct list_head *ends, struct rdma_cm_id *id, bool classic,
				  u64 token)
{
	struct krping_end *end;

	list_for_each_entry(end, ends, sibling)
		if (end->expected && end->classic == classic &&
		    (classic ? same_host(end->peer, id->route.addr.dst_addr) : end->token == token))
			return end;
	return NULL;
}

/* The CM forgets a request for datagrams once it has replied, so a repeat of it comes to us. */
static bool reply_again(struct krping_listener *listener, struct rdma_cm_id *id, u64 token)
{
	struct rdma_conn_param param = { .private_data_len = sizeof(struct krping_hello) };
	struct krping_end *end;

	list_for_each_entry(end, &listener->clients, sibling) {
		if (end->token != token || !end->reply.magic)
			continue;
		param.private_data = &end->reply;
		param.qp_num = be32_to_cpu(end->reply.qpn);
		rdma_accept(id, &param);
		return true;
	}
	return false;
}

static int open_run(struct krping_listener *listener, struct rdma_cm_id *id,
		    struct rdma_cm_event *event, bool classic)
{
	const struct krping_hello first = {};
	struct krping_run *run = listener->end->run;
	struct krping_end *end;
	int err;

	if (listener->taken && !run->opts.persistent)
		return turn_away(id, KRPING_CAUSE_SERVER_BUSY,
				 "the server is busy with its one client");
	end = krping_end_create(run, true);
	if (!end)
		return turn_away(id, KRPING_CAUSE_MEMORY_LIMIT,
				 "out of memory, or past max_memory_mb");
	err = queue_request(end, id, event, &first);
	if (err) {
		krping_end_destroy(end);
		return err;
	}
	end->classic = classic;
	end->came_by_datagram = id->qp_type == IB_QPT_UD;
	end->peer = id->route.addr.dst_addr;
	end->listener = listener;
	/* The rest of a classic client's connections may be right behind. */
	if (classic && run->opts.test == KRPING_CONN)
		end->expected = run->opts.connections - 1;
	listener->taken = true;
	list_add_tail(&end->sibling, &listener->arrivals);
	krping_kick(&listener->end->lane);
	return 0;
}

static int route_request(struct krping_listener *listener, struct rdma_cm_id *id,
			 struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct krping_hello hello;
	bool classic = !krping_read_hello(param->private_data, param->private_data_len, &hello);
	u64 token = be64_to_cpu(hello.token);
	struct krping_end *end;
	int err;

	if (!classic && hello.version != cpu_to_be16(KRPING_VERSION)) {
		listener->rejected_count++;
		return turn_away(id, KRPING_CAUSE_PROTOCOL_ERROR, "the server speaks version "
				 __stringify(KRPING_VERSION) " of the protocol only");
	}
	end = find_in(&listener->clients, id, classic, token) ?:
	      find_in(&listener->arrivals, id, classic, token);
	if (end) {
		end->expected--;
		return queue_request(end, id, event, &hello);
	}
	if (!classic && id->qp_type == IB_QPT_UD && reply_again(listener, id, token))
		return -EALREADY;
	if (!classic && (token || id->qp_type == IB_QPT_UD))
		return turn_away(id, KRPING_CAUSE_CONNECTION_REFUSED,
				 "the connection belongs to no run of this server");
	err = open_run(listener, id, event, classic);
	if (err)
		listener->rejected_count++;
	return err;
}

static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krping_listener *listener = id->context;
	int err = 0;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		mutex_lock(&listener->lock);
		err = route_request(listener, id, event);
		mutex_unlock(&listener->lock);
	} else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		trace_krping_cm_event(listener->end, event);
		WRITE_ONCE(listener->end->removed, true);
		krping_kick(&listener->end->lane);
	}
	return err;
}

static int listen_on(struct krping_listener *listener, bool datagram, struct sockaddr_storage *addr)
{
	struct krping_end *end = listener->end;
	struct rdma_cm_id *id;
	int err;

	id = krping_create(end, rdma_create_id, end->run->net, listener_event, listener,
			   datagram ? RDMA_PS_UDP : RDMA_PS_TCP, datagram ? IB_QPT_UD : IB_QPT_RC);
	if (!id)
		return krping_errno(end);
	listener->ids[datagram] = id;
	/* Or the last run's connections, still closing, would hold the port. */
	if (*port_of(addr) && krping_call(end, rdma_set_reuseaddr, id, 1))
		return krping_errno(end);
	if (krping_bind(end, id, addr))
		return krping_errno(end);
	if (id->device && krping_given(&end->opts, OPT_UD) && krping_needs_datagrams(end, id))
		return krping_errno(end);
	if (krping_given(&end->opts, OPT_TOS))
		rdma_set_service_type(id, end->opts.tos);
	*port_of(addr) = *port_of(&id->route.addr.src_addr);
	err = krping_try(rdma_listen(id, end->opts.persistent || end->opts.connections > 1 ?
				     BACKLOG : ONE_CLIENT_BACKLOG));
	if (err == -EADDRINUSE || err == -EADDRNOTAVAIL)
		return port_in_use(end, addr);
	return err ? krping_verb_failed(end, err, "rdma_listen") : 0;
}

/* Listens at the end's address and port. A port of 0 is replaced by a free one. */
struct krping_listener *krping_listen(struct krping_end *end)
{
	struct krping_listener *listener = krping_alloc(end, sizeof(*listener));
	struct sockaddr_storage addr = end->opts.addr;

	if (!listener)
		return NULL;
	listener->end = end;
	mutex_init(&listener->lock);
	INIT_LIST_HEAD(&listener->arrivals);
	INIT_LIST_HEAD(&listener->clients);
	krping_set_port(&addr, end->opts.port);
	if (listen_on(listener, false, &addr) ||
	    (krping_given(&end->opts, OPT_UD) && listen_on(listener, true, &addr))) {
		krping_listener_close(listener);
		return NULL;
	}
	end->opts.port = ntohs(*port_of(&addr));
	return listener;
}

/* The end of a client that has arrived, if any. The caller destroys it before the listener. */
struct krping_end *krping_take_client(struct krping_listener *listener)
{
	struct krping_end *end;

	if (list_empty(&listener->arrivals))
		return NULL;
	mutex_lock(&listener->lock);
	end = list_first_entry(&listener->arrivals, struct krping_end, sibling);
	list_move_tail(&end->sibling, &listener->clients);
	mutex_unlock(&listener->lock);
	return end;
}

u64 krping_get_rejected_count(struct krping_listener *listener)
{
	u64 count;

	mutex_lock(&listener->lock);
	count = listener->rejected_count;
	mutex_unlock(&listener->lock);
	return count;
}

/* No request arrives after this. The memory goes with the listening end. */
void krping_listener_close(struct krping_listener *listener)
{
	struct krping_end *end;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(listener->ids); i++) {
		if (listener->ids[i])
			rdma_destroy_id(listener->ids[i]);
		listener->ids[i] = NULL;
	}
	while ((end = krping_take_client(listener)))
		krping_end_destroy(end);
}

/* Lets @count more connections that bring @token join the end. */
void krping_expect(struct krping_end *end, u64 token, unsigned int count)
{
	mutex_lock(&end->listener->lock);
	end->token = token;
	end->expected = count;
	end->reply.magic = 0;
	mutex_unlock(&end->listener->lock);
}

void krping_remember_reply(struct krping_end *end, const struct krping_hello *hello)
{
	mutex_lock(&end->listener->lock);
	end->reply = *hello;
	mutex_unlock(&end->listener->lock);
}

struct krping_conn *krping_take_request(struct krping_end *end)
{
	struct krping_conn *conn;

	if (list_empty(&end->requests))
		return NULL;
	mutex_lock(&end->listener->lock);
	conn = list_first_entry(&end->requests, struct krping_conn, node);
	list_del(&conn->node);
	mutex_unlock(&end->listener->lock);
	return conn;
}

void krping_refuse_requests(struct krping_end *end)
{
	struct krping_conn *conn;

	if (!end->listener)
		return;
	krping_expect(end, 0, 0);
	while ((conn = krping_take_request(end))) {
		krping_hang_up(conn);
		krping_conn_free(conn);
	}
}

void krping_detach(struct krping_end *end)
{
	if (!end->listener)
		return;
	mutex_lock(&end->listener->lock);
	list_del_init(&end->sibling);
	mutex_unlock(&end->listener->lock);
}
