// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Sending and taking numbered datagrams. */
#include "lib/pattern.h"
#include "workloads/transfer.h"
#include "workloads/ud.h"

#define RECV_REFILL	16

static u64 seed_of(const struct krping_ud *ud, bool from_server, u64 number)
{
	return krping_pattern_seed(from_server, ud->end->opts.validate ? number : 0);
}

static void batch_done(struct krping_req *req, struct ib_wc *wc)
{
	struct krping_ud *ud = req->context;

	ud->completed = min(ud->completed + ud->batch, ud->posted);
}

static void sign_done(struct krping_req *req, struct ib_wc *wc)
{
	((struct krping_ud *)req->context)->signs--;
}

/* A server can only do this once it has seen a datagram. */
static void aim(struct krping_ud *ud)
{
	struct krping_chain chain = {};
	u32 i;

	for (i = 0; i < ud->batch; i++) {
		krping_req_datagram(&ud->chain[i], ud->conn,
				    i == ud->batch - 1 ? IB_SEND_SIGNALED : 0);
		krping_req_data(&ud->chain[i], ud->source, 0, ud->size);
		krping_link(&chain, &ud->chain[i]);
	}
	chain.last->done = batch_done;
	chain.last->context = ud;
	krping_req_datagram(&ud->sign, ud->conn, IB_SEND_SIGNALED);
	ud->sign.done = sign_done;
	ud->sign.context = ud;
	ud->sign.uncounted = true;
}

/* The number nearest to those seen or sent so far that has these low bits. */
static u64 widen(const struct krping_ud *ud, __be32 low)
{
	u64 near = ud->end->server ? ud->base + ud->tally.next : ud->posted;

	return near + (s32)(be32_to_cpu(low) - (u32)near);
}

static void take_data(struct krping_ud *ud, struct krping_buf *buf, size_t offset, u64 number)
{
	struct krping_end *end = ud->end;

	if ((s64)(number - ud->base) < 0)
		return;
	ud->last_buf = buf;
	ud->last_offset = offset;
	if (ud->checks_all) {
		if (krping_verify(buf, offset, ud->size, seed_of(ud, !end->server, number),
				  number - ud->base))
			return;
		krping_wipe(buf, offset, ud->size);
	}
	if (krping_tally_add(&ud->tally, number - ud->base))
		ud->on_data(ud, number);
}

static void receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
		    struct ib_wc *wc)
{
	struct krping_ud *ud = conn->context;

	/* Anyone can send to a UD QP, an earlier run included. */
	if (wc->src_qp != conn->peer_qpn || !(wc->wc_flags & IB_WC_WITH_IMM) || !ud->conn)
		return;
	if (unlikely(!conn->ah)) {
		if (krping_address_sender(conn, buf, offset, wc))
			return;
		aim(ud);
	}
	ud->answered = jiffies;
	ud->misses = 0;
	if (wc->byte_len == KRPING_GRH + ud->size)
		take_data(ud, buf, offset + KRPING_GRH, widen(ud, wc->ex.imm_data));
	else if (wc->byte_len == KRPING_GRH && ud->on_sign)
		ud->on_sign(ud, widen(ud, wc->ex.imm_data));
	else
		krping_fail(ud->end, -EIO, "a datagram of %u bytes arrived with a byte_len of %u",
			    ud->size, wc->byte_len);
}

int krping_ud_open(struct krping_end *end, struct krping_ud *ud)
{
	size_t stride = krping_stride(end->result.size);

	ud->end = end;
	ud->size = end->result.size;
	ud->checks_all = true;
	ud->spec = (struct krping_spec){
		.datagram = true,
		.send_depth = ud->depth + KRPING_UD_SIGNS,
		.recv_depth = ud->window + RECV_REFILL + KRPING_UD_SIGNS,
		.recv_refill = RECV_REFILL,
		.recv_size = KRPING_GRH + ud->size,
		.max_inline = krping_inline_size(end),
		.receive = receive,
		.context = ud,
	};
	if (krping_datagram_fits(end, ud->size))
		return krping_errno(end);
	ud->chain = krping_alloc(end, ud->batch * sizeof(*ud->chain));
	ud->source = krping_buf_create(end, (end->opts.validate ? ud->depth : 1) * stride,
				       KRPING_BUF_CONTIGUOUS);
	if (!ud->chain || !ud->source)
		return krping_errno(end);
	krping_fill(ud->source, 0, ud->size, seed_of(ud, end->server, 0));
	ud->conn = krping_connect_one(end, &ud->spec);
	if (!ud->conn)
		return krping_errno(end);
	if (!end->server)
		aim(ud);
	ud->answered = jiffies;
	return krping_meet(end);
}

/* The caller sees to the room. Only a phase's last batch may be short. */
int krping_ud_send(struct krping_ud *ud, u64 number, u32 count)
{
	struct krping_req *first = &ud->chain[ud->batch - count];
	size_t offset;
	u32 i, slot;

	for (i = 0; i < count; i++, ud->posted++) {
		first[i].wr.ex.imm_data = cpu_to_be32(number + i);
		if (!ud->end->opts.validate)
			continue;
		div_u64_rem(ud->posted, ud->depth, &slot);
		offset = slot * krping_stride(ud->size);
		krping_fill(ud->source, offset, ud->size, seed_of(ud, ud->end->server, number + i));
		krping_req_data(&first[i], ud->source, offset, ud->size);
	}
	return krping_post(first);
}

/* One that finds no room is as good as lost, and is asked for again. */
int krping_ud_sign(struct krping_ud *ud, u64 number)
{
	if (ud->signs == KRPING_UD_SIGNS)
		return 0;
	ud->signs++;
	ud->sign.wr.ex.imm_data = cpu_to_be32(number);
	return krping_post(&ud->sign);
}

/*
 * For the client, after each wait in vain. Our own sends complete whatever the
 * network does, so only answers count as progress. A server that has stalled
 * has room for only a few more datagrams, so then we let it catch up.
 */
int krping_ud_unanswered(struct krping_ud *ud)
{
	struct krping_end *end = ud->end;

	if (time_after_eq(jiffies, ud->answered + end->opts.timeout * HZ))
		return krping_fail(end, -ETIMEDOUT, "waited %u s for a datagram from the server",
				   end->opts.timeout);
	if (++ud->misses < KRPING_UD_SIGNS)
		return 0;
	ud->misses = 0;
	return krping_meet(end);
}

/* The server takes datagrams until the client has numbers to tell. */
int krping_ud_hear(struct krping_ud *ud, u64 *values, unsigned int len)
{
	struct krping_end *end = ud->end;

	for (;;) {
		if (krping_wait(&end->lane, krping_has_note(end), KRPING_PEER,
				"the client's datagrams"))
			return krping_errno(end);
		if (!krping_wants_to_meet(end))
			return krping_hear(end, values, len);
		if (krping_poll_dry(&end->lane) || krping_meet(end))
			return krping_errno(end);
	}
}

/* Ends the warm-up, in which every datagram was checked and then wiped. */
int krping_ud_ready(struct krping_ud *ud, u64 base)
{
	ud->base = base;
	ud->tally = (struct krping_tally){};
	ud->checks_all = ud->end->opts.validate;
	krping_forget_traffic(ud->end);
	return krping_meet(ud->end);
}

/*
 * After @count have been sent to us: waits for the missing ones, and checks the
 * last. @may_be_in_flight is false if the sender has already waited for them.
 */
int krping_ud_settle(struct krping_ud *ud, u64 count, bool may_be_in_flight)
{
	unsigned int timeout_ms = KRPING_REORDER_TIMEOUT_MS;
	struct krping_end *end = ud->end;
	u64 received;

	for (received = ud->tally.received; received < count; received = ud->tally.received) {
		if (may_be_in_flight)
			timeout_ms = krping_get_late_timeout_ms(end, &ud->tally, count);
		if (krping_wait_ms(&end->lane, ud->tally.received != received,
				   KRPING_FOREVER | KRPING_UNTIMED, timeout_ms, NULL))
			break;
	}
	if (krping_errno(end))
		return krping_errno(end);
	if (ud->tally.next > count)
		return krping_fail(end, -EBADMSG, "of %llu datagrams, one has the number %llu",
				   count,
				   ud->tally.next - 1);
	if (count && !ud->tally.received)
		return krping_fail(end, -ETIMEDOUT, "none of %llu datagrams arrived", count);
	if (ud->checks_all || !count)
		return 0;
	return krping_verify(ud->last_buf, ud->last_offset, ud->size, seed_of(ud, !end->server, 0),
			     ud->tally.next - 1);
}

/* The barrier lets both endpoints complete their metrics before either fails. */
int krping_ud_check_loss(struct krping_ud *ud, u64 sent, u64 received)
{
	int err = krping_meet(ud->end);

	return err ?: krping_check_loss(ud->end, sent, received, ud->end->opts.max_loss_pct);
}

void krping_ud_settings(struct krping_ud *ud)
{
	krping_setting(ud->end, "cq", krping_cq_names[ud->end->opts.cq]);
	krping_figure(ud->end, "inline", ud->conn->max_inline);
	if (ud->end->opts.validate)
		krping_figure(ud->end, "validate", 1);
}
