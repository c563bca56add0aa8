// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The sending side of mcast: stays within a window of the slowest receiver that answers. */
#include "lib/histogram.h"
#include "workloads/mcast.h"

#define SEND_DEPTH		16
#define MAX_RECEIVERS		256

/* The interval doubles with each probe, so these take 150 ms, 310 ms and 1.27 s. */
#define FIRST_PROBE_MS		10
#define MIN_PROBE_COUNT		4
#define END_PROBE_COUNT		5
#define DISCOVERY_PROBE_COUNT	7
/* So that a receiver learns of a short run even if it has lost all of its datagrams. */
#define LATE_PROBE_COPIES	8

/* A server on any machine, as of its latest ACK. */
struct remote_receiver {
	u32 id;
	enum krping_mcast_state state;
	u32 max_loss_pct;
	struct krping_mcast_progress progress;
};

struct mcast_sender {
	struct krping_end *end;
	struct krping_spec spec;
	struct krping_conn *conn;
	struct krping_buf *buf;
	struct krping_req data, control;
	u64 sent;
	u64 window_end;			/* a lower bound of the first number outside the window */
	struct krping_mcast_receiver *local_receiver;
	u32 receiver_count;
	struct remote_receiver receivers[MAX_RECEIVERS];
};

#define for_each_receiver(sender, receiver) \
	for (receiver = (sender)->receivers; \
	     receiver < (sender)->receivers + (sender)->receiver_count; receiver++)

static struct remote_receiver *get_receiver(struct mcast_sender *sender, u32 id)
{
	struct remote_receiver *receiver;

	for_each_receiver(sender, receiver)
		if (receiver->id == id)
			return receiver;
	if (sender->receiver_count == MAX_RECEIVERS)
		return NULL;
	receiver = &sender->receivers[sender->receiver_count++];
	receiver->id = id;
	sender->window_end = 0;
	return receiver;
}

static void receive_ack(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			struct ib_wc *wc)
{
	struct mcast_sender *sender = conn->context;
	struct remote_receiver *receiver;
	struct krping_mcast_ack ack;

	krping_buf_read(buf, offset + KRPING_GRH, &ack, sizeof(ack));
	if (wc->byte_len != KRPING_GRH + sizeof(ack) || ack.magic != cpu_to_be32(KRPING_MAGIC) ||
	    ack.state > KRPING_MCAST_FAILED || be64_to_cpu(ack.position) > sender->sent)
		return;
	receiver = get_receiver(sender, be32_to_cpu(ack.receiver_id));
	if (!receiver || receiver->state != KRPING_MCAST_RECEIVING)
		return;
	if (ack.state == KRPING_MCAST_FAILED)
		krping_fail(sender->end, -ECONNRESET, "a receiver failed after %llu datagrams",
			    be64_to_cpu(ack.position));
	receiver->state = ack.state;
	receiver->max_loss_pct = min_t(u32, ack.max_loss_pct, 100);
	receiver->progress.position = max(receiver->progress.position, be64_to_cpu(ack.position));
	receiver->progress.received = min(sender->sent, be64_to_cpu(ack.received));
}

/* Returns the position of the slowest receiver, or sender->sent if there is none. */
static u64 get_min_position(struct mcast_sender *sender)
{
	struct remote_receiver *receiver;
	u64 position = sender->sent;

	if (sender->local_receiver)
		return krping_get_mcast_progress(sender->local_receiver).position;
	for_each_receiver(sender, receiver)
		if (receiver->state == KRPING_MCAST_RECEIVING)
			position = min(position, receiver->progress.position);
	return position;
}

static u32 count_receivers(struct mcast_sender *sender, enum krping_mcast_state state)
{
	struct remote_receiver *receiver;
	u32 count = 0;

	for_each_receiver(sender, receiver)
		count += receiver->state == state;
	return count;
}

static int wait_for_sends(struct mcast_sender *sender, u32 max_outstanding)
{
	return krping_wait(&sender->end->lane, sender->conn->in_flight <= max_outstanding, 0,
			   "a SEND to complete");
}

static int post_control(struct mcast_sender *sender, enum krping_mcast_type type)
{
	u32 immediate = FIELD_PREP(KRPING_MCAST_TYPE_MASK, type) |
			(sender->sent & KRPING_MCAST_SENT_MASK);

	sender->control.wr.ex.imm_data = cpu_to_be32(immediate);
	return krping_post(&sender->control);
}

static int send_control(struct mcast_sender *sender, enum krping_mcast_type type)
{
	int err = wait_for_sends(sender, SEND_DEPTH - 1);

	return err ?: post_control(sender, type);
}

/* A stalled receiver has a receive for each probe that is sent within the timeout. */
static unsigned int get_probe_interval_ms(const struct mcast_sender *sender, u32 probe_index)
{
	u32 max_ms = max_t(u32, sender->end->opts.timeout * MSEC_PER_SEC / 16, MSEC_PER_SEC);

	return min_t(u32, FIRST_PROBE_MS << min(probe_index, 20U), max_ms);
}

/* If the datagrams or the ACK that would advance a receiver are lost, a probe advances it. */
static int wait_for_position(struct mcast_sender *sender, u64 position)
{
	struct krping_end *end = sender->end;
	unsigned long deadline = jiffies + end->opts.timeout * HZ;
	u32 probe_index;
	int err;

	for (probe_index = 0; ; probe_index++) {
		err = krping_wait_ms(&end->lane, get_min_position(sender) >= position,
				     KRPING_FOREVER, get_probe_interval_ms(sender, probe_index),
				     NULL);
		if (err != -ETIME)
			return err;
		if (time_after(jiffies, deadline))
			return krping_fail(end, -ETIMEDOUT,
					   "waited %u s for a receiver to get datagram %llu of %llu sent",
					   end->opts.timeout, get_min_position(sender) + 1,
					   sender->sent);
		err = send_control(sender, KRPING_MCAST_PROBE);
		if (err)
			return err;
	}
}

static int wait_for_window(struct mcast_sender *sender)
{
	int err = 0;

	if (likely(sender->sent < sender->window_end))
		return 0;
	if (sender->sent >= KRPING_MCAST_WINDOW)
		err = wait_for_position(sender, sender->sent - KRPING_MCAST_WINDOW + 1);
	sender->window_end = get_min_position(sender) + KRPING_MCAST_WINDOW;
	return err;
}

static int send_data(struct mcast_sender *sender)
{
	u32 size = sender->end->opts.size.max;
	u32 low_bits = sender->sent & KRPING_MCAST_SEQUENCE_MASK;
	size_t offset = low_bits % SEND_DEPTH * krping_stride(size);
	size_t header_len = krping_get_mcast_header_len(size);
	__be64 header = cpu_to_be64(sender->sent);
	int err;

	err = wait_for_window(sender);
	if (!err)
		err = wait_for_sends(sender, SEND_DEPTH - 1);
	if (err)
		return err;
	krping_buf_write(sender->buf, offset, &header, header_len);
	krping_fill(sender->buf, offset + header_len, size - header_len,
		    krping_pattern_seed(0, header_len ? sender->sent : low_bits));
	krping_req_data(&sender->data, sender->buf, offset, size);
	sender->data.wr.ex.imm_data =
		cpu_to_be32(FIELD_PREP(KRPING_MCAST_TYPE_MASK, KRPING_MCAST_DATA) |
			    FIELD_PREP(KRPING_MCAST_LENGTH_MASK, size) | low_bits);
	sender->sent++;
	krping_count_ops(&sender->end->lane, 1);
	return krping_post(&sender->data);
}

/* The timed part. It ends when the known receivers have the last datagram. */
static int send_all_data(struct mcast_sender *sender)
{
	struct krping_end *end = sender->end;
	int err;

	do {
		err = send_data(sender);
	} while (!err && sender->sent < end->opts.count && !krping_expired(end));
	if (!err && sender->receiver_count)
		err = send_control(sender, KRPING_MCAST_PROBE);
	if (!err)
		err = wait_for_sends(sender, 0);
	return err ?: wait_for_position(sender, sender->sent);
}

/* Probes until a receiver has answered and others have had time to, with @copy_count each time. */
static int discover_receivers(struct mcast_sender *sender, u32 copy_count)
{
	u32 i, copy, probe_count = DISCOVERY_PROBE_COUNT;
	int err = 0;

	for (i = 0; i < probe_count && !err; i++) {
		for (copy = 0; copy < copy_count && !err; copy++)
			err = send_control(sender, KRPING_MCAST_PROBE);
		if (!err)
			err = krping_pause(&sender->end->lane, get_probe_interval_ms(sender, i));
		if (sender->receiver_count)
			probe_count = MIN_PROBE_COUNT;
	}
	return err;
}

/* A receiver may wait one timeout for missing datagrams before it reports its count. */
static int announce_end(struct mcast_sender *sender)
{
	struct krping_end *end = sender->end;
	unsigned long deadline = jiffies + 2 * end->opts.timeout * HZ;
	u32 i;

	for (i = 0; i < END_PROBE_COUNT || count_receivers(sender, KRPING_MCAST_RECEIVING); i++) {
		if (time_after(jiffies, deadline))
			break;
		if (send_control(sender, KRPING_MCAST_END))
			break;
		krping_wait_ms(&end->lane, sender->receiver_count && i &&
			       !count_receivers(sender, KRPING_MCAST_RECEIVING), KRPING_FOREVER,
			       get_probe_interval_ms(sender, i), NULL);
	}
	return krping_errno(end) ?: wait_for_sends(sender, 0);
}

/* After a failure or a stop. A receiver that misses it ends with a timeout. */
static void announce_abort(struct mcast_sender *sender)
{
	struct krping_end *end = sender->end;
	int i;

	for (i = 0; i <= MIN_PROBE_COUNT && !READ_ONCE(end->removed); i++) {
		if (krping_wait_ms(&end->lane, !sender->conn->in_flight, KRPING_CLOSING,
				   KRPING_MCAST_CLOSE_TIMEOUT_MS, NULL))
			return;
		if (i < MIN_PROBE_COUNT && post_control(sender, KRPING_MCAST_ABORT))
			return;
	}
}

/* The rates are those of the receiver that got the fewest datagrams. */
static void add_arrival_rates(struct mcast_sender *sender, u64 received)
{
	/* The per-second samples count what was sent. */
	if (received + KRPING_MCAST_WINDOW < sender->sent ||
	    (received != sender->sent && !krping_errno(sender->end)))
		sender->end->meter.fastest = 0;
	krping_rate_figures(sender->end, received, sender->end->opts.size.max);
}

/*
 * A receiver's own max_loss_pct applies to it, unless the sender was given one.
 * One whose final ACK has not arrived is judged by its latest.
 */
static int check_remote_receivers(struct mcast_sender *sender)
{
	u32 count = sender->receiver_count - count_receivers(sender, KRPING_MCAST_STOPPED);
	struct krping_end *end = sender->end;
	u64 lost = 0, min_received = U64_MAX;
	struct remote_receiver *receiver;

	if (krping_errno(end) || !count) {
		krping_figure(end, "elapsed_ns", end->meter.elapsed_ns);
		return krping_errno(end);
	}
	for_each_receiver(sender, receiver) {
		if (receiver->state == KRPING_MCAST_STOPPED)
			continue;
		lost += sender->sent - receiver->progress.received;
		min_received = min(min_received, receiver->progress.received);
		krping_check_loss(end, sender->sent, receiver->progress.received,
				  krping_given(&end->opts, OPT_MAX_LOSS_PCT) ?
				  end->opts.max_loss_pct : receiver->max_loss_pct);
	}
	krping_figure(end, "receivers", count);
	krping_figure(end, "lost", lost);
	add_arrival_rates(sender, min_received);
	return krping_errno(end);
}

static int prepare_sender(struct mcast_sender *sender)
{
	struct krping_end *end = sender->end;
	struct sockaddr_storage *local = end->opts.src.ss_family ? &end->opts.src : &end->opts.addr;
	struct krping_inbox_spec ring = {
		.slots = sender->local_receiver ? 0 : 4 * MAX_RECEIVERS,
		.size = KRPING_GRH + sizeof(struct krping_mcast_ack),
	};

	sender->spec = (struct krping_spec){
		.datagram = true,
		.send_depth = SEND_DEPTH,
		.recv_depth = ring.slots,
		.receive = receive_ack,
		.context = sender,
	};
	sender->conn = krping_join(end, &sender->spec, local, &end->opts.group);
	if (!sender->conn || krping_datagram_fits(end, end->opts.size.max))
		return krping_errno(end);
	sender->buf = krping_buf_create(end, SEND_DEPTH * krping_stride(end->opts.size.max),
					KRPING_BUF_CONTIGUOUS);
	if (!sender->buf)
		return krping_errno(end);
	krping_req_datagram(&sender->data, sender->conn, IB_SEND_SIGNALED);
	krping_req_datagram(&sender->control, sender->conn, IB_SEND_SIGNALED);
	sender->control.uncounted = true;
	if (sender->local_receiver)
		krping_set_local_sender(sender->local_receiver, sender->conn->qp->qp_num);
	else if (!krping_inbox_create(sender->conn, &ring))
		return krping_errno(end);
	return 0;
}

/* Runs a client, or with @local_receiver a loopback, and gives the verdict. */
int krping_send_mcast(struct krping_end *end, struct krping_mcast_receiver *local_receiver)
{
	struct mcast_sender *sender = krping_alloc(end, sizeof(*sender));
	bool probes_first;
	int err;

	if (!sender)
		return krping_errno(end);
	sender->end = end;
	sender->local_receiver = local_receiver;
	err = prepare_sender(sender);
	if (err)
		return err;
	/*
	 * mckey counts probes as messages, so they precede the data only if a
	 * receiver could be overrun.
	 */
	probes_first = end->opts.count > KRPING_MCAST_WINDOW;
	if (!local_receiver && probes_first)
		err = discover_receivers(sender, 1);
	if (!err) {
		krping_start_clock(end);
		err = send_all_data(sender);
		krping_stop_clock(end);
	}
	end->result.count = sender->sent;
	krping_figure(end, "tx_bytes_per_s",
		      krping_scale(sender->sent, (u64)end->opts.size.max * NSEC_PER_SEC,
				   end->meter.elapsed_ns));
	if (local_receiver) {
		err = krping_finish_local_mcast(local_receiver, sender->sent);
		add_arrival_rates(sender, krping_get_mcast_progress(local_receiver).received);
		return err;
	}
	if (!err && !probes_first)
		err = discover_receivers(sender, LATE_PROBE_COPIES);
	if (err)
		announce_abort(sender);
	else
		announce_end(sender);
	return check_remote_receivers(sender);
}
