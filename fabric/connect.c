// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Setting connections up, many at a time, and closing them. */
#include <linux/random.h>
#include <linux/sched/signal.h>

#include "fabric/fabric.h"
#include "lib/histogram.h"

/* Enough to keep both ends busy, and within every backlog and MAD queue. */
#define CONNECT_WINDOW	64
#define WATCHDOG_PERIOD	(HZ / 10)
#define PARTING_MS	1000

/* Returns false for a classic peer, which sends none. */
bool krping_read_hello(const void *data, size_t len, struct krping_hello *hello)
{
	memset(hello, 0, sizeof(*hello));
	if (data)
		memcpy(hello, data, min(len, sizeof(*hello)));
	/* One that is cut short is of no version that we know. */
	if (len < sizeof(*hello))
		hello->version = 0;
	return hello->magic == cpu_to_be32(KRPING_MAGIC);
}

static void end_step(struct krping_conn *conn, enum krping_step step)
{
	u64 now;

	if (!conn->spec->steps)
		return;
	now = ktime_get_ns();
	krping_hist_add(&conn->spec->steps[step], now - conn->step_ns);
	conn->step_ns = now;
}

/* Half of the timeout, so that "unreachable" is known before the deadline. */
static unsigned long resolve_ms(const struct krping_end *end)
{
	return end->opts.timeout * MSEC_PER_SEC / 2;
}

static int set_options(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	const struct krping_opts *opts = &end->opts;

	if (krping_use_device(end, conn->id))
		return krping_errno(end);
	if (krping_given(opts, OPT_TOS))
		rdma_set_service_type(conn->id, opts->tos);
	if (krping_workloads[opts->test]->datagrams && krping_needs_datagrams(end, conn->id))
		return krping_errno(end);
	if (conn->spec->datagram || end->device.iwarp)
		return 0;
	if (krping_given(opts, OPT_ACK_TIMEOUT) &&
	    krping_call(end, rdma_set_ack_timeout, conn->id, opts->ack_timeout))
		return krping_errno(end);
	/* The default would stall a classic peer for 655 ms whenever it is a little early. */
	return krping_call(end, rdma_set_min_rnr_timer, conn->id, IB_RNR_TIMER_000_32);
}

static int prepare_queues(struct krping_conn *conn)
{
	const struct krping_spec *spec = conn->spec;
	struct krping_inbox_spec inbox = {
		.slots = spec->recv_depth,
		.size = spec->recv_size,
		.refill = spec->recv_refill,
	};

	if (krping_conn_create_qp(conn) || (inbox.size && !krping_inbox_create(conn, &inbox)))
		return krping_errno(conn->end);
	return 0;
}

static void fill_param(struct krping_conn *conn, struct rdma_conn_param *param,
		       struct krping_hello *hello)
{
	const struct ib_device_attr *attrs = &conn->end->device.ib->attrs;
	u32 depth = min3(conn->spec->rd_atomic ?: 1, (u32)attrs->max_qp_rd_atom,
			 (u32)attrs->max_qp_init_rd_atom);

	*hello = (struct krping_hello){
		.magic = cpu_to_be32(KRPING_MAGIC),
		.version = cpu_to_be16(KRPING_VERSION),
		.index = cpu_to_be32(conn->index),
		.qpn = cpu_to_be32(conn->qp->qp_num),
		.token = cpu_to_be64(conn->token),
	};
	*param = (struct rdma_conn_param){
		.private_data = hello,
		.private_data_len = sizeof(*hello),
		.responder_resources = depth,
		.initiator_depth = depth,
		.retry_count = conn->end->opts.retry,
		.rnr_retry_count = conn->end->opts.rnr_retry,
		.qp_num = conn->qp->qp_num,
	};
	conn->rd_atomic = depth;
}

struct watchdog {
	struct delayed_work work;
	struct krping_end *end;
	struct task_struct *task;
	unsigned long deadline;
	bool fired;
};

static void watch_connect(struct work_struct *work)
{
	struct watchdog *dog = container_of(to_delayed_work(work), struct watchdog, work);
	struct krping_end *end = dog->end;
	const char *stopped = READ_ONCE(end->run->stopped);

	if (stopped) {
		krping_fail(end, -EINTR, "stopped by %s", stopped);
	} else if (time_after(jiffies, dog->deadline)) {
		krping_fail(end, -ETIMEDOUT, "waited %u s for %pISpc to answer", end->opts.timeout,
			    &end->peer);
	} else {
		schedule_delayed_work(&dog->work, WATCHDOG_PERIOD);
		return;
	}
	/* It ends an interruptible sleep, and delivers no signal to the program. */
	dog->fired = true;
	set_tsk_thread_flag(dog->task, TIF_NOTIFY_SIGNAL);
	wake_up_process(dog->task);
}

/* A software iWARP driver makes its TCP connection inside the call, which can take minutes. */
static int connect_watched(struct krping_conn *conn, struct rdma_conn_param *param)
{
	struct watchdog dog = {
		.end = conn->end,
		.task = current,
		.deadline = jiffies + conn->end->opts.timeout * HZ,
	};
	int err;

	if (!conn->end->device.iwarp)
		return rdma_connect(conn->id, param);
	INIT_DELAYED_WORK_ONSTACK(&dog.work, watch_connect);
	schedule_delayed_work(&dog.work, WATCHDOG_PERIOD);
	err = rdma_connect(conn->id, param);
	cancel_delayed_work_sync(&dog.work);
	destroy_delayed_work_on_stack(&dog.work);
	if (dog.fired) {
		/* Work that also set the flag still runs on the way out of the kernel. */
		clear_notify_signal();
		set_thread_flag(TIF_NOTIFY_RESUME);
	}
	return err;
}

static void on_address(struct krping_conn *conn)
{
	end_step(conn, KRPING_STEP_ADDRESS);
	conn->state = KRPING_CONN_ROUTING;
	if (!set_options(conn))
		krping_call(conn->end, rdma_resolve_route, conn->id, resolve_ms(conn->end));
}

static void on_route(struct krping_conn *conn)
{
	struct rdma_conn_param param;
	struct krping_hello hello;
	int err;

	end_step(conn, KRPING_STEP_ROUTE);
	if (prepare_queues(conn))
		return;
	end_step(conn, KRPING_STEP_QP);
	fill_param(conn, &param, &hello);
	if (conn->spec->tune)
		conn->spec->tune(conn, &param);
	err = krping_try(connect_watched(conn, &param));
	if (err)
		krping_connect_failed(conn, err);
	else
		conn->state = KRPING_CONN_CONNECTING;
}

static void greet(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	struct krping_hello hello;

	if (!krping_read_hello(conn->private_data, conn->private_len, &hello)) {
		end->classic |= conn == end->first;
		return;
	}
	if (hello.version != cpu_to_be16(KRPING_VERSION))
		krping_fail(end, -EPROTO, "the peer speaks version %u of the protocol, and we %u",
			    be16_to_cpu(hello.version), KRPING_VERSION);
	/* iWARP tells no QP numbers, and neither does a request for datagrams. */
	conn->peer_qpn = conn->peer_qpn ?: be32_to_cpu(hello.qpn);
}

static void on_established(struct krping_conn *conn)
{
	end_step(conn, KRPING_STEP_CONNECT);
	conn->state = KRPING_CONN_UP;
	conn->end->connecting--;
	if (conn->end->server)
		return;
	greet(conn);
	if (conn->spec->datagram)
		krping_address_peer(conn);
	else if (conn->peer_read_room)
		conn->rd_atomic = min_t(u32, conn->rd_atomic, conn->peer_read_room);
}

static void on_disconnected(struct krping_conn *conn)
{
	if (conn->state == KRPING_CONN_CLOSING) {
		end_step(conn, KRPING_STEP_DISCONNECT);
		conn->end->disconnecting--;
		conn->state = KRPING_CONN_DOWN;
	} else if (conn->state == KRPING_CONN_UP && conn->finished) {
		/* The peer waits for the reply. */
		krping_hang_up(conn);
	}
}

/* Takes the next step that the events so far allow. */
void krping_advance(struct krping_conn *conn)
{
	bool healthy = !krping_errno(conn->end) && !conn->finished;

	if (healthy && conn->state == KRPING_CONN_RESOLVING &&
	    krping_saw(conn, RDMA_CM_EVENT_ADDR_RESOLVED))
		on_address(conn);
	else if (healthy && conn->state == KRPING_CONN_ROUTING && !conn->qp &&
		 krping_saw(conn, RDMA_CM_EVENT_ROUTE_RESOLVED))
		on_route(conn);
	/* Data can overtake the last message of the handshake, and stand in for it. */
	if (test_and_clear_bit(IB_EVENT_COMM_EST, &conn->qp_events) &&
	    conn->state == KRPING_CONN_CONNECTING && !conn->end->device.iwarp)
		rdma_notify(conn->id, IB_EVENT_COMM_EST);
	if (conn->state == KRPING_CONN_CONNECTING && krping_saw(conn, RDMA_CM_EVENT_ESTABLISHED))
		on_established(conn);
	if (krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED))
		on_disconnected(conn);
}

static int dial(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	struct sockaddr_storage src = end->opts.src;
	int err;

	conn->step_ns = ktime_get_ns();
	if (src.ss_family && krping_bind(end, conn->id, &src))
		return krping_errno(end);
	err = krping_try(rdma_resolve_addr(conn->id, NULL, (struct sockaddr *)&end->peer,
					   resolve_ms(end)));
	if (err)
		return krping_connect_failed(conn, err);
	conn->state = KRPING_CONN_RESOLVING;
	end->connecting++;
	return 0;
}

static int accept(struct krping_conn *conn, struct rdma_conn_param *param)
{
	struct krping_end *end = conn->end;
	int err;

	if (krping_inject_fault())
		return krping_verb_failed(end, -EIO, "rdma_accept");
	rdma_lock_handler(conn->id);
	err = READ_ONCE(end->removed) ? -ENODEV : rdma_accept(conn->id, param);
	rdma_unlock_handler(conn->id);
	if (err) {
		conn->state = KRPING_CONN_DOWN;
		/* Most often, the client has given up. */
		return krping_suspect(end, err == -ENOMEM ? err : -ECONNRESET,
				      "rdma_accept returned %pe", ERR_PTR(err));
	}
	/* Datagram services have no further event. */
	conn->state = conn->spec->datagram ? KRPING_CONN_UP : KRPING_CONN_CONNECTING;
	end->connecting += !conn->spec->datagram;
	krping_stir(conn);
	return 0;
}

static int answer(struct krping_conn *conn)
{
	struct rdma_conn_param param;
	struct krping_hello hello;

	greet(conn);
	conn->step_ns = ktime_get_ns();
	if (set_options(conn) || prepare_queues(conn))
		return krping_errno(conn->end);
	end_step(conn, KRPING_STEP_QP);
	fill_param(conn, &param, &hello);
	param.responder_resources = min(param.responder_resources, conn->peer_reads);
	param.initiator_depth = min(param.initiator_depth, conn->peer_read_room);
	conn->rd_atomic = param.initiator_depth;
	if (conn->end->classic)
		param.private_data_len = 0;
	else if (conn->spec->datagram)
		krping_remember_reply(conn->end, &hello);
	if (conn->spec->tune && conn->spec->tune(conn, &param)) {
		conn->state = KRPING_CONN_DOWN;
		return krping_errno(conn->end);
	}
	return accept(conn, &param);
}

static int await_connections(struct krping_end *end, unsigned int left)
{
	return krping_wait(&end->lane, end->connecting <= left, KRPING_UNTIMED,
			   "a connection to be established");
}

int krping_dial_first(struct krping_end *end, const struct krping_spec *spec)
{
	end->connecting = 0;
	end->control.lost = false;
	end->first = krping_conn_create(end, spec);
	if (!end->first)
		return krping_errno(end);
	return dial(end->first) ?: await_connections(end, 0);
}

int krping_answer_first(struct krping_end *end, const struct krping_spec *spec)
{
	end->first = krping_take_request(end);
	return krping_conn_adopt(end->first, spec) ?: answer(end->first) ?:
	       await_connections(end, 0);
}

static void number(struct krping_conn *conn, u32 index, u32 remaining)
{
	conn->index = index;
	conn->sharers = DIV_ROUND_UP(remaining, conn->end->opts.threads);
}

static int dial_all(struct krping_end *end, const struct krping_spec *spec,
		    struct krping_conn **conns, u32 count)
{
	u64 token = 0;
	u32 i;

	if (!end->classic && krping_hear(end, &token, 1))
		return krping_errno(end);
	for (i = 0; i < count; i++) {
		if (await_connections(end, CONNECT_WINDOW - 1))
			return krping_errno(end);
		conns[i] = krping_conn_create(end, spec);
		if (!conns[i])
			return krping_errno(end);
		number(conns[i], i, count - i);
		conns[i]->token = token;
		if (dial(conns[i]))
			return krping_errno(end);
	}
	return 0;
}

static int answer_next(struct krping_end *end, const struct krping_spec *spec,
		       struct krping_conn **conns, u32 count, u32 taken)
{
	struct krping_conn *conn = NULL;
	u32 index;
	int err;

	err = krping_wait(&end->lane, (conn = krping_take_request(end)),
			  KRPING_PEER | KRPING_UNTIMED, "the client's next connection");
	if (conn)
		err = krping_conn_adopt(conn, spec) ?: err;
	if (err)
		return err;
	index = end->classic ? taken : conn->index;
	if (index >= count || conns[index] || spec->datagram != (conn->id->qp_type == IB_QPT_UD))
		return krping_fail(end, -EPROTO,
				   "the client's connection %u is not one of the %u due",
				   index, count);
	conns[index] = conn;
	number(conn, index, count - taken);
	return answer(conn) ?: krping_breathe(&end->lane);
}

/* A new token for each set, so that no straggler of an earlier one joins it. */
static int answer_all(struct krping_end *end, const struct krping_spec *spec,
		      struct krping_conn **conns, u32 count)
{
	u64 token = get_random_u64() | 1;
	u32 i;

	if (!end->classic) {
		krping_expect(end, token, count);
		if (krping_tell(end, &token, 1))
			return krping_errno(end);
	}
	for (i = 0; i < count; i++)
		if (answer_next(end, spec, conns, count, i))
			return krping_errno(end);
	return 0;
}

/* Both ends call it alike. Connection N belongs to lane N modulo threads. */
int krping_connect_all(struct krping_end *end, const struct krping_spec *spec,
		       struct krping_conn **conns, u32 count)
{
	memset(conns, 0, count * sizeof(*conns));
	end->connecting = 0;
	end->disconnecting = 0;
	if (end->server ? answer_all(end, spec, conns, count) : dial_all(end, spec, conns, count))
		return krping_errno(end);
	if (spec->unwatched)
		return 0;
	return await_connections(end, 0);
}

/* With a classic peer the test runs on the first connection, whose messages have waited. */
struct krping_conn *krping_take_first(struct krping_end *end, const struct krping_spec *spec)
{
	end->first->receive = spec->receive;
	end->first->context = spec->context;
	end->first_taken = true;
	return end->first;
}

struct krping_conn *krping_connect_one(struct krping_end *end, const struct krping_spec *spec)
{
	struct krping_conn *conn;

	if (end->classic)
		return krping_take_first(end, spec);
	return krping_connect_all(end, spec, &conn, 1) ? NULL : conn;
}

/* The end's "disconnecting" counts it until the peer has replied. */
void krping_disconnect(struct krping_conn *conn)
{
	conn->finished = true;
	conn->step_ns = ktime_get_ns();
	if (conn->state != KRPING_CONN_UP || krping_call(conn->end, rdma_disconnect, conn->id))
		return;
	conn->state = KRPING_CONN_CLOSING;
	conn->end->disconnecting++;
	if (krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED))
		on_disconnected(conn);
}

/* Ends a connection in any state, and waits for nobody. */
void krping_hang_up(struct krping_conn *conn)
{
	struct krping_failure failure;

	if (conn->state == KRPING_CONN_REQUESTED) {
		krping_get_failure(conn->end, &failure);
		krping_reject(conn->id, failure.err ?: -ECONNREFUSED, failure.cause,
			      failure.reason);
	} else if ((conn->state == KRPING_CONN_UP || conn->state == KRPING_CONN_CONNECTING) &&
		   conn->id->qp_type == IB_QPT_RC && !krping_inject_fault()) {
		rdma_disconnect(conn->id);
	}
	conn->finished = true;
	conn->state = KRPING_CONN_DOWN;
}

/* A classic peer says that it is done by disconnecting. If that is all that happened, it is so. */
bool krping_parted(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;

	if (krping_errno(end) != -ECONNRESET ||
	    krping_wait_ms(&end->lane, krping_saw(conn, RDMA_CM_EVENT_DISCONNECTED),
			   KRPING_CLOSING | KRPING_UNTIMED, PARTING_MS, NULL) ||
	    end->failure.rank != KRPING_ERROR_SECONDARY || READ_ONCE(end->removed))
		return false;
	conn->finished = true;
	krping_forgive(end);
	return true;
}
