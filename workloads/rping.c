// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The classic round: the client advertises, and the server READs and then WRITEs back. */
#include "workloads/rping.h"

/* Two keys' requests, a READ or WRITE, and a SEND. */
#define SEND_DEPTH	8
#define RECV_DEPTH	16

/* A round has several turns, so sleeping between them costs more than it saves. */
#define SPIN_NS		(2 * NSEC_PER_MSEC)

#define FIRST_PROOFS	16
#define PROOF_PERIOD	64

struct server {
	struct krping_rping rping;
	struct krping_buf *buf;
	struct krping_mr *mr;
	struct krping_req rdma;
	u32 len;			/* of the text that was read */
};

static void receive(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
		    struct ib_wc *wc)
{
	struct krping_rping *rping = conn->context;

	if (wc->byte_len != sizeof(rping->message) || rping->has_message) {
		krping_fail(conn->end, -EPROTO, "the peer sent %u bytes where %s due", wc->byte_len,
			    rping->has_message ? "none were" : "16 were");
		return;
	}
	krping_buf_read(buf, offset, &rping->message, sizeof(rping->message));
	rping->has_message = true;
	rping->key_invalidated = wc->wc_flags & IB_WC_WITH_INVALIDATE;
	rping->key = wc->ex.invalidate_rkey;
}

void krping_rping_classic(const struct krping_opts *opts, struct krping_spec *spec)
{
	spec->send_depth = SEND_DEPTH + (opts->test == KRPING_FR ? 2 * opts->txdepth : 0);
	spec->recv_depth = RECV_DEPTH;
	spec->recv_refill = RECV_DEPTH / 2;
	spec->recv_size = KRPING_TEXT_HEAD;
	spec->rd_atomic = opts->rd_atomic;
}

int krping_rping_open(struct krping_end *end, struct krping_rping *rping)
{
	krping_rping_classic(&end->opts, &rping->spec);
	rping->spec.receive = receive;
	rping->spec.context = rping;
	rping->outbox = krping_buf_create(end, sizeof(struct krping_advert), KRPING_BUF_CONTIGUOUS);
	if (!rping->outbox)
		return krping_errno(end);
	rping->conn = krping_connect_one(end, &rping->spec);
	if (!rping->conn)
		return krping_errno(end);
	krping_req_init(&rping->send, rping->conn, IB_WR_SEND, IB_SEND_SIGNALED);
	krping_req_data(&rping->send, rping->outbox, 0, sizeof(struct krping_advert));
	end->lane.spin_ns = SPIN_NS;
	return krping_meet_before_traffic(end);
}

/* Spinning alone would pass a card whose interrupts are dead. */
int krping_rping_prove_events(struct krping_rping *rping)
{
	if (rping->conn->end->opts.cq == KRPING_CQ_POLL ||
	    (rping->rounds >= FIRST_PROOFS && rping->rounds % PROOF_PERIOD))
		return 0;
	return krping_expect_event(rping->conn->cq);
}

/* Links what gives @mr a fresh key, or with mem_mode=dma its only one. */
int krping_rping_renew(struct krping_chain *chain, struct krping_mr *mr)
{
	if (mr->valid && mr->reg.conn->end->opts.mem_mode < KRPING_MEM_DMA)
		krping_link_invalidate(chain, mr);
	return mr->valid ? 0 : krping_link_register_again(chain, mr);
}

static int check_invalidation(struct krping_rping *rping, struct krping_mr *mr)
{
	struct krping_end *end = rping->conn->end;

	if (rping->key_invalidated && rping->key != mr->ib->rkey)
		return krping_fail(end, -EIO, "a receive reports key %#x as invalidated, not %#x",
				   rping->key, mr->ib->rkey);
	if (!rping->key_invalidated && end->opts.server_inv && !end->classic)
		return krping_fail(end, -EIO,
				   "the receive of a SEND_WITH_INV lacks IB_WC_WITH_INVALIDATE");
	if (rping->key_invalidated)
		mr->valid = false;
	return 0;
}

/* Posts @chain with an advertisement behind it, and waits until the server has used it. */
int krping_rping_offer(struct krping_rping *rping, struct krping_chain *chain,
		       struct krping_mr *mr, size_t offset, u32 len, const char *what)
{
	struct krping_conn *conn = rping->conn;
	struct krping_advert advert = {
		.addr = cpu_to_be64(mr->ib->iova + offset),
		.rkey = cpu_to_be32(mr->ib->rkey),
		.length = cpu_to_be32(len),
	};

	krping_buf_write(rping->outbox, 0, &advert, sizeof(advert));
	krping_link(chain, &rping->send);
	if (krping_post(chain->first) ||
	    krping_wait(&conn->end->lane, rping->has_message && !conn->in_flight, 0, what))
		return krping_errno(conn->end);
	rping->has_message = false;
	return check_invalidation(rping, mr);
}

/* The client's last word. A classic server gets the disconnect instead. */
int krping_rping_close(struct krping_rping *rping)
{
	struct krping_end *end = rping->conn->end;
	u64 totals[] = { rping->rounds, end->result.count };

	return end->classic ? 0 : krping_tell(end, totals, ARRAY_SIZE(totals));
}

/* Between the head and the last byte, no byte of a text equals that of the one before. */
void krping_blank_text(struct krping_buf *buf, size_t len)
{
	size_t head = min_t(size_t, len, KRPING_TEXT_HEAD);
	const u8 blank = KRPING_NOT_TEXT;

	memset(krping_buf_open(buf, 0, head), blank, head);
	krping_buf_close(buf, 0, head);
	krping_buf_write(buf, len - 1, &blank, 1);
}

void krping_log_text(struct krping_buf *buf, size_t len)
{
	char head[KRPING_TEXT_HEAD + 1] = {}, text[4 * sizeof(head)];

	krping_buf_read(buf, 0, head, min(len, sizeof(head) - 1));
	krping_escape(head, text, sizeof(text));
	pr_info("run %u: %sping data: %s\n", buf->end->run->id, buf->end->server ? "server " : "",
		text);
}

/* A classic client gives its size with each advertisement, so the buffer has its own scope. */
static int make_room(struct server *s, u32 len)
{
	struct krping_end *end = s->rping.conn->end;

	if (s->buf && len <= s->buf->len)
		return 0;
	if (s->buf)
		krping_leave(end);
	krping_enter(end);
	end->result.size = len;
	if (krping_mr_fits(end, len))
		return krping_errno(end);
	s->buf = krping_buf_create(end, len, end->opts.local_dma_lkey ?
				   KRPING_BUF_CONTIGUOUS : KRPING_BUF_ANY);
	s->mr = s->buf ? krping_mr_create(s->rping.conn, len, krping_sink_access(end)) : NULL;
	return s->mr ? krping_mr_map(s->mr, s->buf, 0, len) : krping_errno(end);
}

static void aim(struct server *s, enum ib_wr_opcode opcode, u32 len)
{
	krping_req_init(&s->rdma, s->rping.conn, opcode, 0);
	krping_buf_use_key(s->buf, s->mr);
	krping_req_data(&s->rdma, s->buf, 0, len);
	s->rdma.rdma.remote_addr = be64_to_cpu(s->rping.message.addr);
	s->rdma.rdma.rkey = be32_to_cpu(s->rping.message.rkey);
}

static int go_ahead(struct server *s, struct krping_chain *chain, int flags)
{
	struct krping_rping *rping = &s->rping;
	bool invalidate = rping->conn->end->opts.server_inv;

	krping_req_init(&rping->send, rping->conn, invalidate ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
			IB_SEND_SIGNALED | flags);
	krping_req_data(&rping->send, rping->outbox, 0, sizeof(struct krping_advert));
	rping->send.wr.ex.invalidate_rkey = s->rdma.rdma.rkey;
	krping_link(chain, &s->rdma);
	krping_link(chain, &rping->send);
	rping->has_message = false;
	return krping_post(chain->first);
}

static int read_text(struct server *s)
{
	struct krping_end *end = s->rping.conn->end;
	struct krping_chain chain = {};

	s->len = be32_to_cpu(s->rping.message.length);
	if (!s->len || s->len > (end->classic ? KRPING_MAX_SIZE : end->result.size))
		return krping_fail(end, -EPROTO, "the client advertised %u bytes", s->len);
	if (make_room(s, s->len) || krping_rping_prove_events(&s->rping))
		return krping_errno(end);
	krping_blank_text(s->buf, s->len);
	if (krping_rping_renew(&chain, s->mr))
		return krping_errno(end);
	aim(s, end->opts.read_inv ? IB_WR_RDMA_READ_WITH_INV : IB_WR_RDMA_READ, s->len);
	s->rdma.wr.ex.invalidate_rkey = s->mr->ib->lkey;
	s->rdma.wr.send_flags |= IB_SEND_SIGNALED;
	s->mr->valid = !end->opts.read_inv;
	return go_ahead(s, &chain, IB_SEND_FENCE);
}

/* Our own texts have their one NUL at the end. */
static u32 text_length(struct server *s)
{
	size_t len = s->len;

	if (s->rping.conn->end->classic) {
		len = strnlen(krping_buf_open(s->buf, 0, s->len), s->len - 1) + 1;
		krping_buf_close(s->buf, 0, s->len);
	}
	return len;
}

static int write_text(struct server *s)
{
	struct krping_end *end = s->rping.conn->end;
	u32 len = text_length(s), room = be32_to_cpu(s->rping.message.length);
	struct krping_chain chain = {};

	if (end->opts.verbose)
		krping_log_text(s->buf, len);
	if (len > room)
		return krping_fail(end, -EPROTO, "the client has room for %u of its %u bytes", room,
				   len);
	if (!s->mr->valid && !end->opts.local_dma_lkey && krping_link_register_again(&chain, s->mr))
		return krping_errno(end);
	aim(s, IB_WR_RDMA_WRITE, len);
	if (end->opts.local_dma_lkey) {
		s->rdma.sge.addr = s->buf->dma;
		s->rdma.sge.lkey = end->device.pd->local_dma_lkey;
	}
	return go_ahead(s, &chain, 0);
}

/* Classic krping's fr client connects and never sends. */
static int await_source(struct server *s)
{
	struct krping_rping *rping = &s->rping;
	struct krping_end *end = rping->conn->end;

	return krping_wait(&end->lane,
			   (rping->has_message || krping_has_note(end)) && !rping->conn->in_flight,
			   rping->conn->in_flight ? 0 :
			   end->classic && !rping->rounds ? KRPING_FOREVER : KRPING_PEER,
			   "the client's next ping");
}

static int serve_round(struct server *s)
{
	struct krping_rping *rping = &s->rping;
	struct krping_end *end = rping->conn->end;

	if (read_text(s) ||
	    krping_wait(&end->lane, !rping->conn->in_flight, 0, "a READ to complete") ||
	    krping_wait(&end->lane, rping->has_message, 0, "the client to advertise its sink") ||
	    write_text(s))
		return krping_errno(end);
	end->result.count = ++rping->rounds;
	return 0;
}

static int judge_classic(struct server *s)
{
	struct krping_end *end = s->rping.conn->end;
	u64 rounds = s->rping.rounds;

	if (s->rping.has_message || !krping_parted(s->rping.conn))
		return krping_errno(end);
	if (end->opts.test == KRPING_PING && !rounds)
		return krping_fail(end, -ECONNRESET, "the client left before its first ping; %s",
				   "a classic fr client needs a server that is told fr");
	if (end->opts.test == KRPING_PING && end->opts.count != U64_MAX && rounds < end->opts.count)
		return krping_fail(end, -ECONNRESET, "the client left after %llu of %llu pings",
				   rounds, end->opts.count);
	return 0;
}

static int judge_totals(struct server *s)
{
	struct krping_end *end = s->rping.conn->end;
	u64 totals[2];

	if (krping_errno(end) || krping_hear(end, totals, ARRAY_SIZE(totals)))
		return krping_errno(end);
	if (totals[0] != s->rping.rounds)
		return krping_fail(end, -EPROTO, "the client counts %llu rounds, and we %llu",
				   totals[0], s->rping.rounds);
	end->result.count = totals[1];
	return 0;
}

int krping_rping_serve(struct krping_end *end)
{
	struct server *s = krping_alloc(end, sizeof(*s));

	if (!s)
		return -ENOMEM;
	if (end->opts.read_inv && !rdma_cap_read_inv(end->device.ib, end->device.port))
		return krping_fail(end, -EOPNOTSUPP, "read_inv needs READ_WITH_INV, which %s lacks",
				   end->device.name);
	if (krping_rping_open(end, &s->rping) || (!end->classic && make_room(s, end->result.size)))
		return krping_errno(end);
	while (!await_source(s) && s->rping.has_message)
		if (serve_round(s))
			return krping_errno(end);
	return end->classic ? judge_classic(s) : judge_totals(s);
}
