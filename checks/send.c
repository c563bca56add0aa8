// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 3: SEND and its receive, and their completions. No check here needs an MR. */
#include "checks/check.h"

#define IMMEDIATE	cpu_to_be32(0x81c2e3f4)

static void basic(struct check *c)
{
	kc_message(c, 128, 256, 64);
}

static void send_completion(struct check *c)
{
	basic(c);
	if (c->server)
		return;
	kc_equal(c, "opcode", IB_WC_SEND, c->wc.opcode);
	kc_expect(c, c->wc.qp == c->qp, "expected qp to be the request's QP, saw another");
}

static void recv_completion(struct check *c)
{
	basic(c);
	if (!c->server)
		return;
	kc_equal(c, "opcode", IB_WC_RECV, c->wc.opcode);
	kc_expect(c, c->wc.qp == c->qp, "expected qp to be the request's QP, saw another");
}

static void recv_flags(struct check *c)
{
	basic(c);
	if (c->server)
		kc_equal(c, "the flags for immediate data and invalidation", 0,
			 c->wc.wc_flags & (IB_WC_WITH_IMM | IB_WC_WITH_INVALIDATE));
}

/* Into a receive that is longer than the message. */
static void deliver(struct check *c, size_t from, size_t to, u32 len)
{
	struct work *receive = c->server ? kc_receive(c, to, len + 100) : NULL;

	kc_meet(c);
	if (!c->server)
		return kc_run(kc_send_wr(c, from, len));
	kc_completes(receive);
	kc_arrived(c, to, from, len);
}

static void byte_len(struct check *c)
{
	unsigned int i;
	u32 len;

	for (i = 0; (len = kc_edge_length(c, i)); i++) {
		deliver(c, i, 0, len);
		if (c->server)
			kc_equal(c, "byte_len", len, c->wc.byte_len);
	}
}

static void lengths(struct check *c)
{
	unsigned int i;
	u32 len;

	for (i = 0; (len = kc_edge_length(c, i)); i++) {
		deliver(c, 64 * i, 64, len);
		kc_verify(c);
	}
}

static void exact_fit(struct check *c)
{
	kc_message(c, 0, 0, 1);
	kc_message(c, 0, 64, c->mtu);
	kc_message(c, 64, FLAT / 2, c->mtu + 1);
}

static void zero_length(struct check *c)
{
	deliver(c, 0, 64, 0);
	if (c->server)
		kc_equal(c, "byte_len", 0, c->wc.byte_len);
}

static void empty_receive(struct check *c)
{
	struct work *receive = c->server ? kc_post(kc_recv_wr(c)) : NULL;

	kc_meet(c);
	if (c->server)
		kc_completes(receive);
	else
		kc_run(kc_send_wr(c, 0, 0));
}

static void large(struct check *c)
{
	kc_message(c, 1000, 3000, 60000);
}

static void alignment(struct check *c)
{
	int i;

	for (i = 0; i < 8; i++)
		kc_message(c, SZ_4K - 20 + i, SZ_4K * (i + 1) - 30 + 3 * i, 61);
}

/* Of unequal lengths, in falling order, and together longer than a packet. */
static u32 piece_len(int i)
{
	return i ? 1 + 37 * i : 5003;
}

static size_t piece_at(int i)
{
	return i ? FLAT - SZ_8K - 1500 * i : FLAT - 5010;
}

/* As many pieces as the judged end's queue takes. */
static int pieces(struct check *c, bool gather)
{
	u32 most = gather ? c->attrs->max_send_sge : c->attrs->max_recv_sge;

	c->shape.sges = kc_least(c, c->server != gather ? min_t(u32, most, MAX_SGES) : MAX_SGES);
	if (c->shape.sges < 2)
		kc_skip(c, "the queue takes one SGE");
	kc_connect(c);
	return c->shape.sges;
}

static void gather(struct check *c)
{
	int i, count = pieces(c, true);
	struct work *w = c->server ? kc_receive(c, 0, SZ_32K) : kc_wr(c, IB_WR_SEND);
	size_t len = 0;

	for (i = 0; i < count; len += piece_len(i++)) {
		if (c->server)
			kc_arrived(c, len, piece_at(i), piece_len(i));
		else
			kc_add(w, piece_at(i), piece_len(i));
	}
	kc_meet(c);
	kc_completes(c->server ? w : kc_post(w));
}

/* The variant is how many bytes the message leaves unfilled. */
static void scatter(struct check *c)
{
	int i, count = pieces(c, false);
	struct work *w = kc_recv_wr(c);
	size_t len = 0;

	for (i = 0; i < count; len += piece_len(i++)) {
		kc_add(w, piece_at(i), piece_len(i));
		if (c->server)
			kc_arrived(c, piece_at(i), len,
				   piece_len(i) - (i == count - 1 ? c->row->variant : 0));
	}
	if (c->server)
		kc_post(w);
	kc_meet(c);
	kc_completes(c->server ? w : kc_post(kc_send_wr(c, 0, len - c->row->variant)));
}

static u32 connect_inline(struct check *c)
{
	u32 most;

	c->shape.max_inline = 48;
	kc_connect(c);
	most = c->server ? SZ_4K : min_t(u32, c->cap.max_inline_data, SZ_4K);
	if (!most)
		kc_skip(c, "the QP takes no inline data");
	return kc_least(c, most);
}

static void inline_lengths(struct check *c)
{
	u32 i, most = connect_inline(c), lens[] = { 1, min(most, 7U), (most + 1) / 2, most };
	struct work *w;

	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		w = c->server ? kc_receive(c, SZ_8K * i, SZ_4K) : kc_send_wr(c, 3 + i, lens[i]);
		kc_meet(c);
		kc_completes(c->server ? w : kc_post(kc_inline(w)));
		if (c->server)
			kc_arrived(c, SZ_8K * i, 3 + i, lens[i]);
	}
}

/* Behind a long message, so that it is not yet on its way when its buffer changes. */
static void inline_copied(struct check *c)
{
	u32 len = min(connect_inline(c), 32U);
	static const u8 zeros[32];
	struct work *first, *second;

	first = c->server ? kc_receive(c, 64, 60000) : kc_send_wr(c, 64, 60000);
	second = c->server ? kc_receive(c, 0, len) : kc_inline(kc_send_wr(c, 0, len));
	kc_meet(c);
	if (c->server) {
		kc_arrived(c, 64, 64, 60000);
		kc_arrived(c, 0, 0, len);
	} else {
		kc_post(kc_then(first, second));
		kc_store(c, 0, zeros, len);
	}
	kc_completes(first);
	kc_completes(second);
}

static void inline_gather(struct check *c)
{
	struct work *w;

	c->shape.sges = 2;
	if (connect_inline(c) < 16 || c->attrs->max_send_sge < 2)
		kc_skip(c, "the QP cannot gather 16 bytes inline");
	w = c->server ? kc_receive(c, 0, 64) : kc_add(kc_send_wr(c, 900, 5), 100, 11);
	kc_meet(c);
	kc_completes(c->server ? w : kc_post(kc_inline(w)));
	if (c->server) {
		kc_arrived(c, 0, 900, 5);
		kc_arrived(c, 5, 100, 11);
	}
}

static void immediate(struct check *c)
{
	const u32 lens[] = { 0, 61, 2 * c->mtu + 1 };
	struct work *w;
	int i;

	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		w = c->server ? kc_receive(c, 0, FLAT) : kc_send_wr(c, i, lens[i]);
		kc_meet(c);
		if (!c->server) {
			w->wr.opcode = IB_WR_SEND_WITH_IMM;
			w->wr.ex.imm_data = IMMEDIATE;
			kc_run(w);
			continue;
		}
		kc_completes(w);
		kc_arrived(c, 0, i, lens[i]);
		kc_expect(c, c->wc.wc_flags & IB_WC_WITH_IMM,
			  "expected IB_WC_WITH_IMM, saw flags %#x",
			  c->wc.wc_flags);
		kc_equal(c, "imm_data", be32_to_cpu(IMMEDIATE), be32_to_cpu(c->wc.ex.imm_data));
		kc_equal(c, "byte_len", lens[i], c->wc.byte_len);
		kc_verify(c);
	}
}

/* @count messages of mixed lengths, all posted before any is awaited. */
static void burst(struct check *c, int count, bool chained, size_t shift)
{
	struct work *works[DEPTH];
	int i;

	for (i = 0; i < count; i++) {
		u32 len = i % 3 ? 1 + i : 1500;

		works[i] = c->server ? kc_add(kc_recv_wr(c), SZ_2K * i, 1500) :
				       kc_send_wr(c, 100 * i + shift, len);
		if (c->server)
			kc_arrived(c, SZ_2K * i, 100 * i + shift, len);
		if (chained && i)
			kc_then(works[0], works[i]);
	}
	if (!c->server)
		kc_meet(c);
	for (i = 0; i < (chained ? 1 : count); i++)
		kc_post(works[i]);
	if (c->server)
		kc_meet(c);
	for (i = 0; i < count; i++)
		kc_completes(works[i]);
}

static void order(struct check *c)
{
	burst(c, DEPTH / 2, false, 0);
}

static void chain(struct check *c)
{
	burst(c, DEPTH / 2, true, 0);
}

static void full_queue(struct check *c)
{
	burst(c, DEPTH, true, 0);
}

static void wraparound(struct check *c)
{
	int i;

	for (i = 0; i < 12; i++) {
		burst(c, DEPTH - 5, i & 1, i);
		kc_verify(c);
	}
}

static void once(struct check *c)
{
	order(c);
	kc_meet(c);
	kc_nothing_on(c, c->scq);
	kc_nothing_on(c, c->rcq);
}

static void unsignalled(struct check *c)
{
	struct work *works[4];
	int i;

	c->shape.signal_all = c->row->variant;
	kc_connect(c);
	for (i = 0; i < 4; i++)
		works[i] = c->server ? kc_receive(c, 64 * i, 64) : kc_send_wr(c, 64 * i, 64);
	kc_meet(c);
	for (i = 0; i < 4 && !c->server; i++)
		kc_post(i < 3 ? kc_quiet(works[i]) : works[i]);
	for (i = c->server || c->shape.signal_all ? 0 : 3; i < 4; i++)
		kc_completes(works[i]);
	if (c->server)
		kc_arrived(c, 0, 0, 4 * 64);
}

static void slots_freed(struct check *c)
{
	struct work *works[DEPTH];
	int round, i;

	for (round = 0; round < 6; round++) {
		for (i = 0; i < DEPTH; i++)
			works[i] = c->server ? kc_receive(c, 0, 1) : kc_send_wr(c, 0, 0);
		kc_meet(c);
		for (i = 0; i < DEPTH && !c->server; i++)
			kc_post(i < DEPTH - 1 ? kc_quiet(works[i]) : works[i]);
		for (i = c->server ? 0 : DEPTH - 1; i < DEPTH; i++)
			kc_completes(works[i]);
	}
}

static void reply(struct check *c)
{
	struct work *receive = c->server ? NULL : kc_receive(c, 4000, 300);

	basic(c);
	if (c->server)
		return kc_run(kc_send_wr(c, 2000, 300));
	kc_completes(receive);
	kc_arrived(c, 4000, 2000, 300);
}

static void poll_limit(struct check *c)
{
	struct ib_wc wcs[4] = {};
	int i, n = 0;

	for (i = 0; i < 4 && c->server; i++)
		kc_receive(c, 0, 1);
	kc_meet(c);
	for (i = 0; i < 4 && !c->server; i++)
		kc_run(kc_send_wr(c, 0, 0));
	kc_meet(c);
	if (!c->server)
		return;
	kc_pause(c);
	kc_await(c, (n = ib_poll_cq(c->rcq->ib, 2, wcs)), "a completion for the RECV");
	kc_expect(c, n > 0 && n <= 2 && !wcs[2].wr_id, "expected at most 2 completions, saw %d", n);
}

/* Two QPs on the same CQs, and with the variant on one SRQ. */
static void two_qps(struct check *c)
{
	struct ib_qp *qps[2];
	int i;

	c->shape.same_cqs = true;
	c->shape.srq = c->row->variant;
	for (i = 0; i < 2; i++) {
		kc_connect(c);
		qps[i] = c->qp;
	}
	for (i = 0; i < 4; i++) {
		c->qp = qps[i & 1];
		kc_message(c, 100 * i, 200 * i, 80);
		kc_expect(c, c->wc.qp == c->qp, "expected qp to be QP %u, saw another",
			  c->qp->qp_num);
	}
}

static void rnr_retry(struct check *c)
{
	struct work *w = c->server ? NULL : kc_post(kc_send_wr(c, 0, 64));

	kc_meet(c);
	kc_pause(c);
	if (!c->server)
		kc_nothing_on(c, c->scq);
	kc_meet(c);
	kc_completes(c->server ? kc_receive(c, 64, 64) : w);
	if (c->server)
		kc_arrived(c, 64, 0, 64);
}

static void rnr_exceeded(struct check *c)
{
	c->shape.no_rnr_retry = true;
	kc_connect(c);
	if (!c->server)
		kc_ends_in(kc_post(kc_send_wr(c, 0, 64)), IB_WC_RNR_RETRY_EXC_ERR);
}

static void receive_queue_full(struct check *c)
{
	u32 posted = 0, plenty;
	struct work *w;

	/* With room for all their flushes. */
	c->shape.cq_entries = min(c->attrs->max_cqe, SZ_1K);
	kc_connect(c);
	plenty = c->shape.cq_entries;
	w = kc_add(kc_recv_wr(c), 0, 1);
	if (!c->server)
		return;
	while (posted < plenty && kc_ok(c) && !kc_try_post(w, NULL))
		posted++;
	kc_expect(c, posted >= c->cap.max_recv_wr && posted < plenty,
		  "expected a queue of %u to take as many and then refuse, saw it take %u",
		  c->cap.max_recv_wr, posted);
}

static void bad_request(struct check *c)
{
	struct work *good = c->server ? kc_receive(c, 0, 64) : kc_send_wr(c, 0, 64);
	struct work *wrong = kc_wr(c, IB_WR_SEND);
	const void *bad = NULL;

	kc_meet(c);
	if (c->server) {
		kc_arrived(c, 0, 0, 64);
	} else if (c->attrs->max_send_sge > MAX_SGES) {
		kc_skip(c, "the device takes more SGEs than we can post");
	} else {
		while (wrong->wr.num_sge <= c->attrs->max_send_sge)
			kc_add(wrong, 0, 1);
		kc_expect(c, kc_try_post(kc_then(good, wrong), &bad),
			  "expected a SEND of %d SGEs to be refused, saw it posted",
			  wrong->wr.num_sge);
		kc_expect(c, bad == &wrong->wr, "expected bad_wr to be the second request, saw %s",
			  bad == &good->wr ? "the first" : "something else");
	}
	kc_completes(good);
}

static void srq_receive(struct check *c)
{
	c->shape.srq = true;
	kc_connect(c);
	wraparound(c);
}

static void srq_limit(struct check *c)
{
	struct ib_srq_attr attr = { .srq_limit = 3 };
	struct work *works[4];
	int i;

	c->shape.srq = true;
	kc_connect(c);
	for (i = 0; i < 4; i++)
		works[i] = c->server ? kc_receive(c, 0, 1) : kc_send_wr(c, 0, 0);
	if (c->server && kc_ok(c) && !c->device->ops.modify_srq)
		kc_skip(c, "the driver has no modify_srq");
	if (c->server)
		kc_call(c, ib_modify_srq, c->srq, &attr, IB_SRQ_LIMIT);
	kc_meet(c);
	for (i = 0; i < 4; i++)
		kc_completes(c->server ? works[i] : kc_post(works[i]));
	if (c->server)
		kc_await(c, test_bit(IB_EVENT_SRQ_LIMIT_REACHED, &c->srq_events),
			 "the event 'SRQ limit reached'");
}

#define BASIC	"send.basic"

const struct check_row kc_send_checks[] = {
	{ BASIC, basic, BOTH, "connection.establish",
	  "A SEND fills a receive, and both complete with their wr_id" },
	{ "send.send_completion", send_completion, CLIENT, BASIC,
	  "A SEND's completion has its opcode and QP" },
	{ "send.recv_completion", recv_completion, SERVER, BASIC,
	  "A receive's completion has its opcode and QP" },
	{ "send.recv_flags", recv_flags, SERVER, BASIC,
	  "A plain SEND brings neither immediate data nor an invalidation" },
	{ "send.byte_len", byte_len, SERVER, BASIC, "byte_len is the length of the message" },
	{ "send.lengths", lengths, BOTH, BASIC,
	  "Every length arrives whole, and no pad reaches memory" },
	{ "send.exact_fit", exact_fit, SERVER, BASIC, "A message may fill its receive exactly" },
	{ "send.zero_length", zero_length, BOTH, BASIC,
	  "A SEND without data takes a receive and writes nothing" },
	{ "send.empty_receive", empty_receive, SERVER, "send.zero_length",
	  "A receive without SGEs takes a SEND without data" },
	{ "send.large", large, BOTH, BASIC, "A message of many packets arrives whole" },
	{ "send.alignment", alignment, BOTH, BASIC,
	  "Buffers may begin at any byte, and cross a page" },
	{ "send.gather", gather, CLIENT | OWN, BASIC, "A SEND joins its SGEs in order" },
	{ "send.scatter", scatter, SERVER | OWN, BASIC, "A receive fills its SGEs in order" },
	{ "send.scatter_short", scatter, SERVER | OWN, "send.scatter",
	  "A message may end inside an SGE", 20 },
	{ "send.inline", inline_lengths, CLIENT | OWN, BASIC,
	  "Inline data up to max_inline_data arrives, whatever its lkey" },
	{ "send.inline_copied", inline_copied, CLIENT | OWN, "send.inline",
	  "An inline buffer is free once the post returns" },
	{ "send.inline_gather", inline_gather, CLIENT | OWN, "send.inline",
	  "Inline data may come from several SGEs" },
	{ "send.immediate", immediate, BOTH | IF_IB, BASIC,
	  "Immediate data arrives unchanged, with its flag" },
	{ "send.order", order, BOTH, BASIC, "Messages take receives, and complete, in order" },
	{ "send.chain", chain, BOTH, "send.order", "Every request of a chain is carried out" },
	{ "send.full_queue", full_queue, BOTH, "send.chain",
	  "A queue holds as many requests as was asked" },
	{ "send.wraparound", wraparound, BOTH, "send.chain", "Queues and CQs can wrap around" },
	{ "send.completes_once", once, BOTH, "send.order",
	  "A request completes once, on the CQ of its own queue" },
	{ "send.unsignalled", unsignalled, CLIENT | OWN, BASIC,
	  "An unsignalled request that succeeds has no completion" },
	{ "send.signal_all", unsignalled, CLIENT | OWN, BASIC,
	  "With IB_SIGNAL_ALL_WR every request has a completion", true },
	{ "send.unsignalled_slots", slots_freed, CLIENT, "send.unsignalled",
	  "A completion frees the slots of the unsignalled requests before it" },
	{ "send.reply", reply, BOTH, BASIC, "The server can send too" },
	{ "send.poll_limit", poll_limit, SERVER, "send.zero_length",
	  "ib_poll_cq returns no more than it is asked for" },
	{ "send.shared_cq", two_qps, BOTH | OWN, BASIC,
	  "QPs can share a CQ, and each completion names its own" },
	{ "send.rnr_retry", rnr_retry, BOTH | IF_IB, BASIC,
	  "A SEND waits for a receive that is posted late" },
	{ "send.rnr_exceeded", rnr_exceeded, BOTH | OWN | IF_IB, BASIC,
	  "Without RNR retries, a SEND that finds no receive says so" },
	{ "send.receive_queue_full", receive_queue_full, SERVER | OWN, BASIC,
	  "A full receive queue refuses a post" },
	{ "send.bad_wr", bad_request, CLIENT, BASIC,
	  "A chain stops at a request with too many SGEs, and what is before it runs" },
	{ "send.srq", srq_receive, SERVER | OWN | IF_SRQ, "send.wraparound",
	  "An SRQ hands out its receives in order, and can wrap around" },
	{ "send.srq_shared", two_qps, SERVER | OWN | IF_SRQ, "send.srq",
	  "QPs can share an SRQ, and each completion names its own", true },
	{ "send.srq_limit", srq_limit, SERVER | OWN | IF_SRQ, "send.srq",
	  "An SRQ that falls below its limit raises the event" },
	{}
};
