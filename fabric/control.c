// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The control connection: parameters, notes, heartbeats and verdicts. */
#include <linux/bitops.h>
#include <net/checksum.h>

#include "fabric/fabric.h"

/* Heartbeats stop well short of the credits, so that a note or a verdict always has one. */
#define BEATS_AHEAD	6
#define REPLIES_AHEAD	10

/* It is multiplied by four for each message that the peer has not answered yet. */
#define OPENING_BEAT_MS	5U

#define LINGER_MS	1000
#define LAST_WORD_MS	100

#define HEADER		sizeof(struct krping_header)
#define WAITING		(KRPING_PEER | KRPING_UNTIMED)

static bool has_credit(const struct krping_end *end, u32 limit)
{
	return end->control.sent - end->control.acked < limit &&
	       end->first->in_flight < KRPING_CONTROL_SLOTS;
}

static size_t next_slot(const struct krping_control *control)
{
	return control->sent % KRPING_CONTROL_SLOTS * KRPING_CONTROL_SIZE;
}

static struct krping_message *compose(struct krping_end *end, enum krping_message_type type)
{
	struct krping_control *control = &end->control;
	struct krping_message *message;

	message = krping_buf_open(control->outbox, next_slot(control), sizeof(*message));
	message->header = (struct krping_header){
		.number = cpu_to_be32(control->sent),
		.received = cpu_to_be32(control->received),
		.type = type,
	};
	return message;
}

static int send(struct krping_end *end, struct krping_message *message, size_t body)
{
	struct krping_control *control = &end->control;
	struct krping_req *req = control->sends;

	message->header.length = cpu_to_be16(HEADER + body);
	message->header.checksum = ip_compute_csum(message, HEADER + body);
	krping_buf_close(control->outbox, next_slot(control), sizeof(*message));
	krping_req_data(req, control->outbox, next_slot(control), HEADER + body);
	control->sent++;
	control->announced = control->received;
	control->spoke = jiffies;
	return krping_post(req);
}

static int await_credit(struct krping_end *end)
{
	return krping_wait(&end->lane, has_credit(end, KRPING_CONTROL_SLOTS - 2), KRPING_UNTIMED,
			   "the peer to take our control messages");
}

static __printf(3, 4) void broken(struct krping_end *end, int err, const char *fmt, ...)
{
	struct va_format vaf = { .fmt = fmt };
	va_list args;

	va_start(args, fmt);
	vaf.va = &args;
	krping_fail(end, err, "a control message %pV", &vaf);
	va_end(args);
	end->control.garbled = true;
}

static void take_params(struct krping_end *end, const struct krping_message *message, size_t body)
{
	struct krping_control *control = &end->control;

	if (!end->server || control->received != 1 || !body || body >= sizeof(message->text))
		return broken(end, -EPROTO, "has parameters that are not due");
	memcpy(control->params, message->text, body);
	control->has_params = true;
}

static void take_note(struct krping_end *end, const struct krping_message *message, size_t body)
{
	struct krping_control *control = &end->control;
	struct krping_note *note = &control->notes[control->notes_in % KRPING_NOTE_SLOTS];
	unsigned int i;

	if (control->discarding)
		return;
	if (body % sizeof(u64) || body > sizeof(message->values) ||
	    control->notes_in - control->notes_out == KRPING_NOTE_SLOTS)
		return broken(end, -EPROTO, "has a note that is not due");
	note->len = body / sizeof(u64);
	for (i = 0; i < note->len; i++)
		note->values[i] = be64_to_cpu(message->values[i]);
	WRITE_ONCE(control->notes_in, control->notes_in + 1);
	krping_kick_all(end);
}

static void read_failure(const struct krping_message *message, size_t body,
			 struct krping_failure *failure)
{
	failure->err = krping_errno_from_wire(message->header.code);
	failure->cause = message->header.cause;
	failure->at_server = message->header.flags & KRPING_AT_SERVER;
	failure->rank = message->header.flags & KRPING_ONLY_SYMPTOM ?
			KRPING_ERROR_SECONDARY : KRPING_ERROR_LOCAL;
	if (failure->cause == KRPING_CAUSE_KERNEL_REPORT)
		failure->rank = KRPING_ERROR_KERNEL;
	if (!failure->err)
		failure->rank = KRPING_ERROR_NONE;
	snprintf(failure->reason, sizeof(failure->reason), "%.*s", (int)body, message->text);
}

/* What the peer's failure means at this end. */
static void hear_of(struct krping_end *end, struct krping_failure failure)
{
	bool one_device = end->run->opts.role == KRPING_LOOPBACK;

	if (!failure.err)
		return;
	/* The peer is there to tell of it, so it was a QP that broke. */
	if (failure.rank == KRPING_ERROR_SECONDARY && failure.err == -ECONNRESET)
		failure.err = -EIO;
	else if (failure.err == -EINTR || (failure.err == -ENODEV && !one_device))
		failure.err = -ECONNRESET;
	failure.rank = KRPING_ERROR_REMOTE;
	krping_record(end, &failure);
}

static void take_outcome(struct krping_end *end, const struct krping_message *message, size_t body)
{
	struct krping_control *control = &end->control;

	if (end->opts.test != KRPING_CHECK)
		return broken(end, -EPROTO, "has an outcome, and no check runs");
	if (control->discarding) {
		/* We are waiting for just this, and what follows belongs to the next check. */
		read_failure(message, body, &control->outcome);
		control->discarding = false;
		return;
	}
	read_failure(message, body, &control->early_outcome);
	control->has_outcome = true;
	if (control->checking)
		hear_of(end, control->early_outcome);
}

static void take_verdict(struct krping_end *end, const struct krping_message *message, size_t body)
{
	struct krping_failure failure;

	read_failure(message, body, &failure);
	if (failure.err == KRPING_SKIP)
		failure.err = -EPROTO;
	/* It ends the run, so it replaces what only ended a check. */
	if (failure.err && end->discreet && !end->control.closing)
		krping_forgive(end);
	hear_of(end, failure);
	end->control.peer_passed = !failure.err;
	WRITE_ONCE(end->control.has_verdict, true);
	krping_kick_all(end);
}

static void take(struct krping_end *end, const struct krping_message *message, size_t body)
{
	switch (message->header.type) {
	case KRPING_MSG_PARAMS:
		return take_params(end, message, body);
	case KRPING_MSG_NOTE:
		return take_note(end, message, body);
	case KRPING_MSG_OUTCOME:
		return take_outcome(end, message, body);
	case KRPING_MSG_VERDICT:
		return take_verdict(end, message, body);
	default:
		return broken(end, -EPROTO, "has the unknown type %u", message->header.type);
	}
}

/* It goes by its own length and checksum, so that "check" can run where byte_len is wrong. */
static void inspect(struct krping_end *end, const struct krping_message *message, u32 byte_len)
{
	const struct krping_header *header = &message->header;
	struct krping_control *control = &end->control;
	u32 acked = be32_to_cpu(header->received);
	size_t len = be16_to_cpu(header->length);

	if (len < HEADER || len > sizeof(*message))
		return broken(end, -EPROTO, "of %u bytes gives its length as %zu", byte_len, len);
	if (ip_compute_csum(message, len))
		return broken(end, byte_len == len ? -EBADMSG : -EPROTO,
			      "of %zu bytes arrived as %u, with a wrong checksum", len, byte_len);
	if (be32_to_cpu(header->number) != control->received ||
	    acked - control->acked > control->sent - control->acked)
		return broken(end, -EPROTO, "is number %u, and %u was due",
			      be32_to_cpu(header->number), control->received);
	control->received++;
	control->acked = acked;
	WRITE_ONCE(control->heard, jiffies);
	if (header->type == KRPING_MSG_BEAT && control->agreed)
		return;
	control->news = true;
	if (header->type != KRPING_MSG_BEAT)
		take(end, message, len - HEADER);
}

static void receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
		    struct ib_wc *wc)
{
	struct krping_end *end = conn->end;
	const struct krping_message *message = krping_buf_open(buf, offset, KRPING_CONTROL_SIZE);

	if (end->control.up && !end->control.garbled && !end->control.has_verdict)
		inspect(end, message, wc->byte_len);
	krping_buf_close(buf, offset, KRPING_CONTROL_SIZE);
}

/* Widens @spec to what the control messages need of the first connection. */
void krping_control_spec(struct krping_spec *spec)
{
	spec->send_depth = max_t(u32, spec->send_depth, KRPING_CONTROL_SLOTS);
	spec->recv_depth = max(spec->recv_depth, KRPING_CONTROL_SLOTS + (spec->recv_refill ?: 1));
	spec->recv_size = max_t(u32, spec->recv_size, KRPING_CONTROL_SIZE);
	spec->receive = receive;
}

int krping_control_start(struct krping_end *end)
{
	struct krping_control *control = &end->control;

	control->sends = krping_alloc(end, sizeof(*control->sends));
	control->params = krping_alloc(end, KRPING_CONTROL_SIZE);
	control->outbox = krping_buf_create(end, KRPING_CONTROL_SLOTS * KRPING_CONTROL_SIZE,
					    KRPING_BUF_CONTIGUOUS);
	if (!control->sends || !control->params || !control->outbox)
		return krping_errno(end);
	krping_req_init(control->sends, end->first, IB_WR_SEND, IB_SEND_SIGNALED);
	control->sends->uncounted = true;
	control->heard = jiffies;
	control->polled = jiffies;
	control->spoke = jiffies;
	control->interval = end->opts.timeout * HZ / 3;
	control->up = true;
	return 0;
}

/*
 * The server's timeout may be shorter than ours. And siw overlooks what arrives
 * while its accept is still returning, until more comes. So beats start early.
 */
static unsigned long beat_interval(const struct krping_control *control)
{
	if (control->received)
		return control->interval;
	return min(control->interval, msecs_to_jiffies(OPENING_BEAT_MS << 2 * control->sent));
}

/* If both ends run out of heartbeats, what each has received since lets it send one more. */
static void beat(struct krping_end *end)
{
	struct krping_control *control = &end->control;
	u32 owed = control->received - control->announced;

	if (!control->agreed || control->lost || control->closing)
		return;
	if (time_before(jiffies, control->spoke + beat_interval(control)) && owed < BEATS_AHEAD)
		return;
	if (has_credit(end, owed ? REPLIES_AHEAD : BEATS_AHEAD))
		send(end, compose(end, KRPING_MSG_BEAT), 0);
}

/* Polls once a tick, or when it is due @now. Returns whether more than heartbeats came. */
bool krping_tend_control(struct krping_end *end, bool now)
{
	struct krping_control *control = &end->control;
	struct krping_cq *cq;
	u32 in_flight;

	if (!control->up)
		return false;
	cq = end->first->cq;
	if (likely(!now && !time_after(jiffies, control->polled) &&
		   (READ_ONCE(cq->armed) || !cq->empty)))
		return false;
	control->polled = jiffies;
	control->news = false;
	in_flight = end->first->in_flight;
	if (!READ_ONCE(cq->armed))
		cq->empty = false;
	krping_poll_cq(cq);
	control->news |= end->first->in_flight != in_flight || control->lost != control->mourned;
	control->mourned = control->lost;
	beat(end);
	return control->news;
}

int krping_send_params(struct krping_end *end)
{
	struct krping_message *message = compose(end, KRPING_MSG_PARAMS);

	krping_format_params(&end->opts, message->text, sizeof(message->text) - 1);
	return send(end, message, strlen(message->text) + 1);
}

char *krping_receive_params(struct krping_end *end)
{
	if (krping_wait(&end->lane, end->control.has_params, KRPING_UNTIMED,
			"the client's parameters"))
		return NULL;
	return end->control.params;
}

/* Each end must hear from the other well within its own timeout. */
int krping_agree_timeout(struct krping_end *end)
{
	u64 timeout = end->opts.timeout;

	end->control.agreed = true;
	if (krping_swap(end, &timeout, 1))
		return krping_errno(end);
	end->control.interval = (u32)clamp_t(u64, timeout, 1, end->opts.timeout) * HZ / 3;
	return 0;
}

int krping_tell(struct krping_end *end, const u64 *values, unsigned int len)
{
	struct krping_message *message;
	unsigned int i;

	if (await_credit(end))
		return krping_errno(end);
	message = compose(end, KRPING_MSG_NOTE);
	for (i = 0; i < len; i++)
		message->values[i] = cpu_to_be64(values[i]);
	return send(end, message, len * sizeof(u64));
}

int krping_hear(struct krping_end *end, u64 *values, unsigned int len)
{
	struct krping_control *control = &end->control;
	struct krping_note *note = &control->notes[control->notes_out % KRPING_NOTE_SLOTS];

	if (krping_wait(&end->lane, krping_has_note(end) || control->has_outcome,
			WAITING | KRPING_PROMPT, "word from the peer"))
		return krping_errno(end);
	if (control->notes_in == control->notes_out)
		return krping_fail(end, -EPROTO, "the peer finished before the test did");
	if (note->len != len)
		return krping_fail(end, -EPROTO, "the peer sent %u numbers where %u were due",
				   note->len, len);
	if (len)
		memcpy(values, note->values, len * sizeof(u64));
	WRITE_ONCE(control->notes_out, control->notes_out + 1);
	return 0;
}

/* Replaces @values with the peer's, so neither end goes on before both are here. */
int krping_swap(struct krping_end *end, u64 *values, unsigned int len)
{
	return krping_tell(end, values, len) ?: krping_hear(end, values, len);
}

static int send_failure(struct krping_end *end, enum krping_message_type type,
			const struct krping_failure *failure)
{
	struct krping_message *message = compose(end, type);

	message->header.code = krping_errno_to_wire(failure->err);
	message->header.cause = failure->cause;
	message->header.flags = (failure->at_server ? KRPING_AT_SERVER : 0) |
				(failure->rank == KRPING_ERROR_SECONDARY ? KRPING_ONLY_SYMPTOM : 0);
	return send(end, message, strscpy(message->text, failure->reason, sizeof(message->text)));
}

static bool peer_is_silent(const struct krping_end *end)
{
	return time_after(jiffies, end->control.heard + krping_patience(end) * HZ);
}

static bool run_is_over(const struct krping_end *end)
{
	const struct krping_control *control = &end->control;

	return control->lost || control->garbled || control->has_verdict || peer_is_silent(end) ||
	       READ_ONCE(end->removed) || READ_ONCE(end->run->stopped);
}

/* Both ends choose alike: the higher rank, then a failure over a skip, then the client's. */
static bool outranks(const struct krping_failure *a, const struct krping_failure *b)
{
	if (a->rank != b->rank)
		return a->rank > b->rank;
	if ((a->err == KRPING_SKIP) != (b->err == KRPING_SKIP))
		return b->err == KRPING_SKIP;
	return !a->at_server;
}

/* From here on the peer's failure ends the check. It may have failed already. */
void krping_begin_check(struct krping_end *end)
{
	end->control.checking = true;
	if (end->control.has_outcome)
		hear_of(end, end->control.early_outcome);
}

/*
 * Ends one check, and with it the end's failure, which @outcome gets in place
 * of the run. Returns an errno only if the run itself cannot go on.
 */
int krping_swap_outcomes(struct krping_end *end, struct krping_failure *outcome)
{
	struct krping_control *control = &end->control;
	struct krping_conn *conn;

	control->checking = false;
	krping_get_failure(end, outcome);
	if (outcome->err && run_is_over(end))
		return outcome->err;
	if (outcome->rank == KRPING_ERROR_REMOTE)
		*outcome = (struct krping_failure){};
	list_for_each_entry(conn, &krping_scope(end)->conns, node)
		conn->finished = true;
	krping_forgive(end);

	WRITE_ONCE(control->notes_out, control->notes_in);
	control->discarding = !control->has_outcome;
	control->outcome = control->early_outcome;
	control->has_outcome = false;
	if (await_credit(end) || send_failure(end, KRPING_MSG_OUTCOME, outcome))
		return krping_errno(end);
	/* The peer's verdict on the suite may come right behind its last outcome. */
	if (krping_wait(&end->lane, !control->discarding || control->has_verdict, WAITING,
			"the peer to end its check") && control->discarding)
		return krping_errno(end);
	if (control->discarding)
		return krping_fail(end, -EPROTO, "the peer finished before the checks did");
	if (outranks(&control->outcome, outcome))
		*outcome = control->outcome;
	return 0;
}

static void linger(struct krping_end *end, bool for_verdict)
{
	struct krping_control *control = &end->control;

	krping_wait_ms(&end->lane, control->lost || READ_ONCE(end->removed) ||
		       (for_verdict && (control->has_verdict ||
					(control->garbled && !end->first->in_flight))),
		       KRPING_CLOSING | KRPING_UNTIMED,
		       peer_is_silent(end) || control->garbled ? LAST_WORD_MS : LINGER_MS, NULL);
	krping_tend_control(end, true);
}

static void send_verdict(struct krping_end *end)
{
	struct krping_failure failure;

	/* On iWARP the client speaks first. */
	if (end->control.lost || !has_credit(end, KRPING_CONTROL_SLOTS) ||
	    (end->server && !end->control.received))
		return;
	krping_get_failure(end, &failure);
	send_failure(end, KRPING_MSG_VERDICT, &failure);
	end->control.closing = true;
}

static int await_verdict(struct krping_end *end)
{
	return krping_wait(&end->lane, end->control.has_verdict, WAITING, "the peer's verdict");
}

/*
 * A client that passed speaks first, as does whoever failed. The end that
 * replies stays until the other disconnects, or its reply might never arrive.
 */
int krping_swap_verdicts(struct krping_end *end)
{
	struct krping_control *control = &end->control;

	if (!control->up)
		return krping_settle(end);
	if (end->server && !krping_errno(end))
		await_verdict(end);
	krping_settle(end);
	if (control->has_verdict) {
		send_verdict(end);
		end->first->finished = true;
		if (!krping_errno(end))
			krping_wait_ms(&end->lane, !end->first->in_flight || control->lost,
				       KRPING_CLOSING | KRPING_UNTIMED,
				       end->opts.timeout * MSEC_PER_SEC, NULL);
		linger(end, false);
		return krping_settle(end);
	}
	send_verdict(end);
	if (!krping_errno(end) && !await_verdict(end)) {
		/* The server's pass is final, whatever became of the connection after it. */
		end->first->finished = true;
		krping_forgive(end);
		return 0;
	}
	if (!control->has_verdict)
		linger(end, true);
	/* A pass is no reply to a failure: the two crossed, and ours has yet to arrive. */
	if (end->server && control->peer_passed)
		linger(end, false);
	return krping_settle(end);
}
