// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The receiving side of mcast: counts one sender's datagrams on each QP, and acknowledges them. */
#include <linux/random.h>

#include "workloads/mcast.h"

#define ACK_PERIOD	(KRPING_MCAST_WINDOW / 4)
/* The sender cannot ask for the last ACK again. */
#define FINAL_ACK_COUNT	8
/* Resolving the sender's MAC address blocks for about a second if it fails. */
#define MAX_AH_ATTEMPTS	3

struct mcast_member {
	struct krping_conn *conn;
	struct krping_tally tally;
	u64 position;			/* datagrams received or known to be missing */
	u64 classic_count;		/* datagrams from mckey, which have no sequence number */
};

struct krping_mcast_receiver {
	struct krping_end *end;
	struct krping_spec spec;

	/* The first krping sender is counted, and all other datagrams are dropped. */
	bool has_sender, is_local_sender;
	union ib_gid sender_gid;
	u32 sender_qpn, sender_lid;
	enum krping_mcast_type last_type;	/* END and ABORT are final */

	u64 event_count;		/* datagrams that were not dropped */
	unsigned long progress_jiffies;
	u64 sent;			/* by the sender, as far as is known */

	bool ack_requested;
	unsigned int ah_attempts;
	u64 acked_position;
	u32 id;
	struct krping_buf *ack_buf;
	struct krping_req ack;

	u32 member_count;
	struct mcast_member members[];
};

#define for_each_mcast_member(receiver, member) \
	for (member = (receiver)->members; \
	     member < (receiver)->members + (receiver)->member_count; member++)

/* Returns the number that is closest to @reference and has @low_bits under @mask. */
static u64 extend_sequence_number(u64 reference, u32 low_bits, u32 mask)
{
	s64 distance = sign_extend32((low_bits - (u32)reference) & mask, __fls(mask));

	return distance < -(s64)reference ? low_bits : reference + distance;
}

static bool has_sender_finished(const struct krping_mcast_receiver *receiver)
{
	return receiver->last_type >= KRPING_MCAST_END;
}

static bool match_sender(struct krping_mcast_receiver *receiver, const union ib_gid *gid,
			 const struct ib_wc *wc, enum krping_mcast_type type)
{
	if (receiver->has_sender)
		return wc->src_qp == receiver->sender_qpn &&
		       (receiver->is_local_sender ||
			!memcmp(gid, &receiver->sender_gid, sizeof(*gid)));
	/* The end of an earlier run does not start this one. */
	if (type >= KRPING_MCAST_END)
		return false;
	receiver->has_sender = true;
	receiver->sender_gid = *gid;
	receiver->sender_qpn = wc->src_qp;
	receiver->sender_lid = wc->slid;
	receiver->ack_requested = true;
	return true;
}

static void receive_data(struct krping_mcast_receiver *receiver, struct mcast_member *member,
			 struct krping_buf *buf, size_t offset, u32 immediate)
{
	u32 size = FIELD_GET(KRPING_MCAST_LENGTH_MASK, immediate);
	u32 low_bits = FIELD_GET(KRPING_MCAST_SEQUENCE_MASK, immediate);
	u64 number = extend_sequence_number(member->position, low_bits, KRPING_MCAST_SEQUENCE_MASK);
	size_t header_len = krping_get_mcast_header_len(size);
	__be64 header;

	if (header_len) {
		krping_buf_read(buf, offset, &header, header_len);
		number = be64_to_cpu(header);
	}
	if (number >= S64_MAX || (number & KRPING_MCAST_SEQUENCE_MASK) != low_bits) {
		krping_fail(receiver->end, -EBADMSG,
			    "a datagram has the number %#llx, and %#x in its immediate data",
			    number, low_bits);
		return;
	}
	if (krping_verify(buf, offset + header_len, size - header_len,
			  krping_pattern_seed(0, header_len ? number : low_bits), number))
		return;
	krping_wipe(buf, offset, size);
	krping_tally_add(&member->tally, number);
	member->position = max(member->position, number + 1);
	receiver->end->result.size = size;
	receiver->progress_jiffies = jiffies;
}

static void receive_control(struct krping_mcast_receiver *receiver, struct mcast_member *member,
			    u32 immediate)
{
	u64 sent = extend_sequence_number(member->position,
					  FIELD_GET(KRPING_MCAST_SENT_MASK, immediate),
					  KRPING_MCAST_SENT_MASK);

	member->position = max(member->position, sent);
	receiver->ack_requested = true;
	if (has_sender_finished(receiver))
		return;
	receiver->last_type = FIELD_GET(KRPING_MCAST_TYPE_MASK, immediate);
	receiver->progress_jiffies = jiffies;
}

static void receive_classic(struct krping_mcast_receiver *receiver, struct mcast_member *member,
			    struct krping_buf *buf, size_t offset, u32 size)
{
	__be32 magic = 0;

	if (receiver->has_sender)
		return;
	if (size >= sizeof(magic))
		krping_buf_read(buf, offset, &magic, sizeof(magic));
	if (magic == cpu_to_be32(KRPING_MAGIC))
		krping_fail(receiver->end, -EPROTO,
			    "the sender speaks another version of the protocol than %u",
			    KRPING_VERSION);
	receiver->end->result.size = size ?: receiver->end->result.size;
	member->classic_count++;
	receiver->event_count++;
	receiver->progress_jiffies = jiffies;
}

static void receive_datagram(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			     struct ib_wc *wc)
{
	struct krping_mcast_receiver *receiver = conn->context;
	struct mcast_member *member = &receiver->members[conn->index];
	u32 immediate = wc->wc_flags & IB_WC_WITH_IMM ? be32_to_cpu(wc->ex.imm_data) : 0;
	enum krping_mcast_type type = FIELD_GET(KRPING_MCAST_TYPE_MASK, immediate);
	u32 size = wc->byte_len - KRPING_GRH, sent_size = 0;
	union ib_gid gid;

	if (size > receiver->end->device.mtu) {
		krping_fail(receiver->end, -EIO, "a datagram arrived with a byte_len of %u",
			    wc->byte_len);
		return;
	}
	if (type == KRPING_MCAST_FOREIGN || type > KRPING_MCAST_ABORT) {
		receive_classic(receiver, member, buf, offset + KRPING_GRH, size);
		return;
	}
	krping_get_source_gid(conn, buf, offset, wc, &gid);
	if (!match_sender(receiver, &gid, wc, type))
		return;
	if (type == KRPING_MCAST_DATA)
		sent_size = FIELD_GET(KRPING_MCAST_LENGTH_MASK, immediate);
	if (size != sent_size)
		krping_fail(receiver->end, -EIO,
			    "a datagram of %u bytes arrived with a byte_len of %u", sent_size,
			    wc->byte_len);
	else if (type == KRPING_MCAST_DATA)
		receive_data(receiver, member, buf, offset + KRPING_GRH, immediate);
	else
		receive_control(receiver, member, immediate);
	receiver->sent = max(receiver->sent, member->position);
	receiver->event_count++;
}

static int add_member(struct krping_mcast_receiver *receiver, u32 index)
{
	struct krping_end *end = receiver->end;
	struct krping_inbox_spec ring = { .slots = KRPING_MCAST_RECV_DEPTH };
	struct krping_conn *conn;

	conn = krping_join(end, &receiver->spec, &end->opts.addr, &end->opts.group);
	if (!conn)
		return krping_errno(end);
	conn->index = index;
	receiver->members[index].conn = conn;
	ring.size = KRPING_GRH + end->device.mtu;
	if (!krping_inbox_create(conn, &ring))
		return krping_errno(end);
	return krping_attach(conn, true);
}

/* Joins the group with opts.qps QPs. Returns NULL after recording a failure. */
struct krping_mcast_receiver *krping_create_mcast_receiver(struct krping_end *end)
{
	struct krping_mcast_receiver *receiver;
	u32 i;

	receiver = krping_alloc(end, struct_size(receiver, members, end->opts.qps));
	if (!receiver)
		return NULL;
	receiver->end = end;
	receiver->id = get_random_u32();
	receiver->member_count = end->opts.qps;
	receiver->spec = (struct krping_spec){
		.datagram = true,
		.send_depth = 2,
		.recv_depth = KRPING_MCAST_RECV_DEPTH,
		.receive = receive_datagram,
		.context = receiver,
	};
	for (i = 0; i < receiver->member_count; i++)
		if (add_member(receiver, i))
			return NULL;
	return receiver;
}

/* In loopback, counts only the datagrams of QP @qpn. The sender polls for the progress. */
void krping_set_local_sender(struct krping_mcast_receiver *receiver, u32 qpn)
{
	receiver->has_sender = true;
	receiver->is_local_sender = true;
	receiver->sender_qpn = qpn;
}

struct krping_mcast_progress krping_get_mcast_progress(const struct krping_mcast_receiver *receiver)
{
	struct krping_mcast_progress progress = { .position = U64_MAX, .received = U64_MAX };
	const struct mcast_member *member;

	for_each_mcast_member(receiver, member) {
		progress.position = min(progress.position, member->position);
		progress.received = min(progress.received, receiver->has_sender ?
					member->tally.received : member->classic_count);
	}
	return progress;
}

static int prepare_ack(struct krping_mcast_receiver *receiver)
{
	struct krping_conn *conn = receiver->members->conn;

	receiver->ah_attempts++;
	receiver->ack_buf = krping_buf_create(receiver->end, sizeof(struct krping_mcast_ack),
					      KRPING_BUF_CONTIGUOUS);
	if (!receiver->ack_buf)
		return krping_errno(receiver->end);
	krping_req_datagram(&receiver->ack, conn, IB_SEND_SIGNALED);
	krping_req_data(&receiver->ack, receiver->ack_buf, 0, sizeof(struct krping_mcast_ack));
	receiver->ack.uncounted = true;
	receiver->ack.ud.remote_qpn = receiver->sender_qpn;
	receiver->ack.ud.ah = krping_create_unicast_ah(conn, &receiver->sender_gid,
						       receiver->sender_lid);
	receiver->ack_requested = receiver->ack.ud.ah;
	return krping_errno(receiver->end);
}

/* The previous ACK must have completed, since they share one buffer. */
static int post_ack(struct krping_mcast_receiver *receiver, enum krping_mcast_state state)
{
	struct krping_mcast_progress progress = krping_get_mcast_progress(receiver);
	struct krping_mcast_ack ack = {
		.magic = cpu_to_be32(KRPING_MAGIC),
		.receiver_id = cpu_to_be32(receiver->id),
		.position = cpu_to_be64(progress.position),
		.received = cpu_to_be64(progress.received),
		.state = state,
		.max_loss_pct = receiver->end->opts.max_loss_pct,
	};

	receiver->ack_requested = false;
	receiver->acked_position = progress.position;
	krping_buf_write(receiver->ack_buf, 0, &ack, sizeof(ack));
	return krping_post(&receiver->ack);
}

static int send_ack_if_due(struct krping_mcast_receiver *receiver)
{
	struct krping_end *end = receiver->end;
	int err;

	if (!receiver->has_sender || receiver->is_local_sender)
		return 0;
	if (!receiver->ack.ud.ah && receiver->ack_requested &&
	    receiver->ah_attempts < MAX_AH_ATTEMPTS && prepare_ack(receiver))
		return krping_errno(end);
	if (!receiver->ack.ud.ah)
		return 0;
	if (!receiver->ack_requested &&
	    krping_get_mcast_progress(receiver).position < receiver->acked_position + ACK_PERIOD)
		return 0;
	err = post_ack(receiver, KRPING_MCAST_RECEIVING);
	if (err)
		return err;
	return krping_wait(&end->lane, !receiver->ack.conn->in_flight, 0, "a SEND to complete");
}

/* Also after a failure or a stop, so that the sender does not wait for this receiver. */
static void send_final_acks(struct krping_mcast_receiver *receiver, enum krping_mcast_state state)
{
	struct krping_end *end = receiver->end;
	int i;

	if (!receiver->ack.ud.ah || READ_ONCE(end->removed))
		return;
	for (i = 0; i <= FINAL_ACK_COUNT; i++) {
		if (krping_wait_ms(&end->lane, !receiver->ack.conn->in_flight, KRPING_CLOSING,
				   KRPING_MCAST_CLOSE_TIMEOUT_MS, NULL))
			return;
		if (i < FINAL_ACK_COUNT && post_ack(receiver, state))
			return;
	}
}

static int wait_for_first_datagram(struct krping_mcast_receiver *receiver)
{
	struct krping_end *end = receiver->end;
	u32 seconds = end->opts.wait;
	int err;

	if (!seconds && krping_given(&end->opts, OPT_TIMEOUT))
		seconds = end->opts.timeout;
	WRITE_ONCE(end->listening, true);
	err = krping_wait_ms(&end->lane, receiver->event_count, KRPING_FOREVER,
			     seconds * MSEC_PER_SEC, NULL);
	WRITE_ONCE(end->listening, false);
	if (err == -ETIME)
		return krping_fail(end, -ETIMEDOUT, "waited %u s for a datagram to %pISc", seconds,
				   &end->opts.group);
	return err;
}

static bool is_complete(const struct krping_mcast_receiver *receiver)
{
	u64 received = krping_get_mcast_progress(receiver).received;

	if (!receiver->has_sender)
		return received >= receiver->end->opts.count;
	if (receiver->last_type == KRPING_MCAST_ABORT)
		return true;
	return has_sender_finished(receiver) && received >= receiver->sent;
}

static unsigned int get_idle_timeout_ms(const struct krping_mcast_receiver *receiver)
{
	const struct mcast_member *member;
	unsigned int timeout_ms = 0;

	if (!has_sender_finished(receiver))
		return receiver->end->opts.timeout * MSEC_PER_SEC;
	for_each_mcast_member(receiver, member)
		timeout_ms = max(timeout_ms, krping_get_late_timeout_ms(receiver->end,
									&member->tally,
									receiver->sent));
	return timeout_ms;
}

/* Returns 0 both when all datagrams have arrived and when no more arrive. */
static int wait_for_datagrams(struct krping_mcast_receiver *receiver)
{
	struct krping_end *end = receiver->end;
	unsigned int timeout_ms, idle_ms;
	u64 event_count;
	int err;

	for (;;) {
		event_count = receiver->event_count;
		err = send_ack_if_due(receiver);
		if (err || is_complete(receiver))
			return err;
		timeout_ms = get_idle_timeout_ms(receiver);
		idle_ms = jiffies_to_msecs(jiffies - receiver->progress_jiffies);
		if (idle_ms >= timeout_ms)
			return 0;
		err = krping_wait_ms(&end->lane, receiver->event_count != event_count,
				     KRPING_FOREVER, timeout_ms - idle_ms, NULL);
		if (err && err != -ETIME)
			return err;
	}
}

static void add_metrics(struct krping_mcast_receiver *receiver)
{
	u64 lost = 0, duplicates = 0, reordered = 0, classic_count = 0;
	struct krping_end *end = receiver->end;
	struct mcast_member *member;

	for_each_mcast_member(receiver, member) {
		/* What a stopped QP has yet to take from its queue is not lost. */
		lost += (krping_errno(end) ? member->position : receiver->sent) -
			member->tally.received;
		duplicates += member->tally.duplicates;
		reordered += member->tally.reordered;
		classic_count = max(classic_count, member->classic_count);
	}
	end->classic = !receiver->has_sender && classic_count;
	end->result.count = end->classic ? classic_count : receiver->sent;
	krping_figure(end, "qps", receiver->member_count);
	if (!end->classic)
		krping_add_loss_metrics(end, lost, duplicates, reordered);
}

/* The sender decides these. */
static void mark_overridden_options(struct krping_end *end)
{
	u64 options = BIT_ULL(OPT_DURATION);

	if (end->result.size != end->opts.size.max)
		options |= BIT_ULL(OPT_SIZE);
	if (!end->classic && end->result.count != end->opts.count)
		options |= BIT_ULL(OPT_COUNT);
	end->opts.ignored |= options & end->opts.given;
}

static int check_counts(struct krping_mcast_receiver *receiver)
{
	u64 received = krping_get_mcast_progress(receiver).received;
	struct krping_end *end = receiver->end;

	if (receiver->last_type == KRPING_MCAST_ABORT)
		return krping_fail(end, -ECONNRESET,
				   "the sender was stopped or failed after %llu datagrams",
				   receiver->sent);
	if (!end->classic && !has_sender_finished(receiver))
		return krping_fail(end, -ETIMEDOUT,
				   "waited %u s for the sender to continue after %llu datagrams",
				   end->opts.timeout, receiver->sent);
	if (!received)
		return krping_fail(end, -ETIMEDOUT, "a receiver got none of %llu datagrams",
				   end->result.count);
	if (!end->classic)
		return krping_check_loss(end, receiver->sent, received, end->opts.max_loss_pct);
	/* mckey does not say how many it sends. */
	if (krping_given(&end->opts, OPT_COUNT) && received < end->opts.count &&
	    end->opts.count != U64_MAX)
		return krping_fail(end, -ETIMEDOUT, "waited %u s for datagram %llu of %llu",
				   end->opts.timeout, received + 1, end->opts.count);
	return 0;
}

static int finish_receiver(struct krping_mcast_receiver *receiver)
{
	struct mcast_member *member;
	int err = krping_errno(receiver->end);

	add_metrics(receiver);
	if (!err)
		err = check_counts(receiver);
	for_each_mcast_member(receiver, member)
		if (!err)
			err = krping_attach(member->conn, false);
	return err;
}

/* Runs a server: receives until the sender has finished, and gives the verdict. */
int krping_receive_mcast(struct krping_mcast_receiver *receiver)
{
	int err;

	err = wait_for_first_datagram(receiver);
	if (!err)
		err = wait_for_datagrams(receiver);
	if (err == -EINTR)
		send_final_acks(receiver, KRPING_MCAST_STOPPED);
	else if (err || !has_sender_finished(receiver))
		send_final_acks(receiver, KRPING_MCAST_FAILED);
	else
		send_final_acks(receiver, KRPING_MCAST_COMPLETE);
	err = finish_receiver(receiver);
	mark_overridden_options(receiver->end);
	return err;
}

/* In loopback, waits for the rest of @sent datagrams, and gives the verdict. */
int krping_finish_local_mcast(struct krping_mcast_receiver *receiver, u64 sent)
{
	if (!krping_errno(receiver->end)) {
		receiver->sent = sent;
		receiver->last_type = KRPING_MCAST_END;
		receiver->progress_jiffies = jiffies;
		wait_for_datagrams(receiver);
	}
	return finish_receiver(receiver);
}
