// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* bw: planning the streams, and timing them until the peer has all the data. */
#include "lib/histogram.h"
#include "workloads/stream.h"

#define MAX_BATCH	128
#define BATCH_BYTES	SZ_256K
#define WARM_UP_BYTES	SZ_1M
#define RECV_REFILL	32

/* Only completions show progress, so a long batch has one after at most this much. */
#define MAX_UNSIGNALED_BYTES	SZ_4M
#define MAX_UNSIGNALED_WRS	1024

/* With "validate", each message under way has memory of its own. */
#define SLOT_BYTES_EACH	SZ_1M
#define SLOT_BYTES_ALL	SZ_64M

/* The packets of one QP that rxe keeps in memory, and the overhead of each. */
#define MAX_QUEUED_REQUEST_PACKETS	64
#define MAX_QUEUED_RESPONSE_PACKETS	128
#define PACKET_OVERHEAD_BYTES		512

enum { NOTE_SENT, NOTE_ARRIVED };

/* One stretch of traffic: a warm-up, or the timed part. */
struct phase {
	u64 count;		/* that we send */
	atomic_t busy_lanes;
	bool told, heard;	/* how many were sent, by us and by the peer */
	bool confirmed, confirming;	/* that they arrived, by the peer and by us */
	bool over;
	unsigned long due;	/* the peer's total so far */
	u64 sent_ns;
};

struct bandwidth {
	struct krping_transfer t;
	struct krping_pace pace;
	struct phase phase;
	struct krping_score scores[];
};

static u32 slots_with_memory(const struct krping_transfer *t)
{
	u64 bytes = min_t(u32, SLOT_BYTES_EACH, SLOT_BYTES_ALL / t->nr_flows);

	if (t->op != KRPING_SEND)
		bytes = min(bytes, krping_mr_limit(t->end));
	return max_t(u32, div_u64(bytes, krping_stride(t->size)), 1);
}

static bool consumes_receives(const struct krping_transfer *t)
{
	return t->op == KRPING_SEND || t->op == KRPING_WRITE_IMM;
}

/* Twice the depth, so that tokens are back before the sender misses them. */
static u32 room_here(const struct bandwidth *bw)
{
	const struct krping_transfer *t = &bw->t;
	const struct ib_device_attr *attrs = &t->end->device.ib->attrs;
	u32 spare = RECV_REFILL + 2 * KRPING_MAX_SIGNS + 1;
	u32 room = 2 * bw->pace.depth, queue = min(attrs->max_qp_wr, attrs->max_cqe / 2);

	if (t->end->opts.srq && attrs->max_srq)
		queue = attrs->max_srq_wr / DIV_ROUND_UP(t->nr_flows, t->end->opts.threads);
	if (consumes_receives(t))
		room = min(room, max(queue, spare + 1) - spare);
	return t->end->opts.validate ? min(room, slots_with_memory(t)) : room;
}

/* Both ends work out the same pace, from the room that the tighter one has. */
static int plan_pace(struct bandwidth *bw)
{
	struct krping_transfer *t = &bw->t;
	struct krping_opts *opts = &t->end->opts;
	struct krping_pace *pace = &bw->pace;
	u64 peers_room;
	u32 room;

	pace->depth = min_t(u64, opts->txdepth, krping_share(opts->count, t->nr_flows, 0));
	room = room_here(bw);
	peers_room = room;
	if (krping_swap(t->end, &peers_room, 1))
		return krping_errno(t->end);
	room = clamp_t(u64, peers_room, 1, room);
	pace->quantum = max_t(u32, room / KRPING_WINDOW_TOKENS, 1);
	if (consumes_receives(t) || (opts->validate && t->op == KRPING_WRITE)) {
		room = min(room, KRPING_WINDOW_TOKENS * pace->quantum);
		pace->window = room;
	}
	if (opts->validate)
		t->slots = room;
	pace->depth = min(pace->depth, room);
	pace->batch = opts->batch ?: clamp_t(u32, min(BATCH_BYTES / t->size, pace->depth / 4), 1,
					     MAX_BATCH);
	/* Up to a quantum may be waiting for a mark, and another for its token. */
	if (pace->window)
		pace->batch = min(pace->batch, room - 2 * (pace->quantum - 1));
	pace->batch = opts->simple ? 1 : min(pace->batch, pace->depth);
	pace->signal_interval = clamp_t(u32, MAX_UNSIGNALED_BYTES / t->size, 1, MAX_UNSIGNALED_WRS);
	return 0;
}

static void plan_queues(struct bandwidth *bw)
{
	struct krping_transfer *t = &bw->t;
	bool takes_data = t->serves && consumes_receives(t);
	bool takes_sends = t->serves && t->op == KRPING_SEND;
	u32 each = takes_data ? bw->pace.window : 0;

	t->spec.send_depth = (t->initiates ? bw->pace.depth : 0) + KRPING_MAX_SIGNS;
	t->spec.receive = krping_stream_receive;
	if (t->initiates && bw->pace.window)
		each += KRPING_WINDOW_TOKENS;
	if (t->serves && t->op == KRPING_WRITE)
		each += KRPING_WINDOW_TOKENS + 2;
	if (!each)
		return;
	t->srq_slots_each = each;
	t->inbox.refill = takes_data ? min_t(u32, RECV_REFILL, bw->pace.quantum) : 1;
	t->inbox.slots = each + t->inbox.refill;
	t->inbox.size = takes_sends ? t->size : sizeof(u64);
	t->inbox.overlaid = takes_sends && !t->end->opts.validate;
}

/* A software device copies outstanding messages into packets, at both machines. */
static int charge_packet_memory(struct bandwidth *bw)
{
	struct krping_transfer *t = &bw->t;
	struct krping_end *end = t->end;
	u32 payload = clamp_t(u32, end->device.mtu, 1, t->size);
	u64 message_packets = DIV_ROUND_UP(t->size, payload);
	u64 max_packets = MAX_QUEUED_REQUEST_PACKETS;
	u32 direction_count = t->initiates;
	u32 packet_bytes;

	if (!ib_uses_virt_dma(end->device.ib))
		return 0;
	if (end->run->opts.role != KRPING_LOOPBACK)
		direction_count += t->serves;
	if (t->op == KRPING_READ)
		max_packets = max_t(u64, MAX_QUEUED_RESPONSE_PACKETS, message_packets);
	packet_bytes = roundup_pow_of_two(payload + PACKET_OVERHEAD_BYTES) + PACKET_OVERHEAD_BYTES;
	return krping_charge(end, min(bw->pace.depth * message_packets, max_packets) *
				  packet_bytes * t->nr_flows * direction_count);
}

static struct bandwidth *set_up(struct krping_end *end)
{
	struct bandwidth *bw = krping_alloc(end, struct_size(bw, scores, end->opts.threads));
	struct krping_flow *flow;
	unsigned int i;

	if (!bw)
		return NULL;
	for (i = 0; i < end->opts.threads; i++)
		INIT_LIST_HEAD(&bw->scores[i].throttle.waiters);
	krping_transfer_init(&bw->t, end);
	bw->t.initiates = !end->server || end->opts.duplex;
	bw->t.serves = end->server || end->opts.duplex;
	end->lane.spin_ns = KRPING_STREAM_SPIN_NS;
	if (plan_pace(bw))
		return NULL;
	plan_queues(bw);
	if (krping_transfer_open(&bw->t) || charge_packet_memory(bw))
		return NULL;
	krping_for_each_flow(&bw->t, flow) {
		flow->context = krping_stream_create(flow, &bw->pace,
						     &bw->scores[flow->conn->cq->home]);
		if (!flow->context || krping_breathe(&end->lane))
			return NULL;
	}
	return krping_meet(end) ? NULL : bw;
}

static u64 count_completed(struct bandwidth *bw, bool timed_only)
{
	struct krping_flow *flow;
	u64 count = 0;

	krping_for_each_flow(&bw->t, flow)
		count += ((struct krping_stream *)flow->context)->completed -
			 (timed_only ? flow->warm_posted : 0);
	return count;
}

static long surplus(const struct bandwidth *bw)
{
	unsigned long received = 0;
	unsigned int i;

	for (i = 0; i < bw->t.end->opts.threads; i++)
		received += READ_ONCE(bw->scores[i].received);
	return received - bw->phase.due;
}

static bool may_tell(const struct bandwidth *bw)
{
	return !bw->phase.told && !bw->scores->sending &&
	       !atomic_read_acquire(&bw->phase.busy_lanes);
}

static bool may_hear(const struct bandwidth *bw)
{
	return !(bw->phase.heard && bw->phase.confirmed) && krping_has_note(bw->t.end);
}

static bool may_confirm(const struct bandwidth *bw)
{
	return bw->phase.heard && !bw->phase.confirming && surplus(bw) >= 0;
}

static void stop_own_clock(struct bandwidth *bw)
{
	struct krping_end *end = bw->t.end;

	bw->phase.sent_ns = ktime_get_ns() - end->meter.start_ns;
	if (!bw->t.serves)
		krping_stop_clock(end);
}

/* A completion proves that data has been fetched, but not that any has arrived. */
static int tell_sent(struct bandwidth *bw)
{
	u64 note[] = { NOTE_SENT, 0 };

	if (krping_op_fetches(bw->t.op))
		stop_own_clock(bw);
	else
		note[1] = count_completed(bw, false);
	bw->phase.told = true;
	return krping_tell(bw->t.end, note, ARRAY_SIZE(note));
}

static int hear(struct bandwidth *bw)
{
	struct krping_end *end = bw->t.end;
	struct phase *phase = &bw->phase;
	u64 note[2];

	if (krping_hear(end, note, ARRAY_SIZE(note)))
		return krping_errno(end);
	if (note[0] == NOTE_SENT && !phase->heard) {
		phase->due = note[1];
		WRITE_ONCE(phase->heard, true);
		krping_kick_all(end);
		return 0;
	}
	if (note[0] != NOTE_ARRIVED || !phase->told || phase->confirmed)
		return krping_fail(end, -EPROTO, "the peer's note of kind %llu is not due",
				   note[0]);
	phase->confirmed = true;
	if (!krping_op_fetches(bw->t.op))
		stop_own_clock(bw);
	return 0;
}

static int confirm(struct bandwidth *bw)
{
	u64 note[] = { NOTE_ARRIVED, 0 };

	if (surplus(bw))
		return krping_fail(bw->t.end, -EIO, "%ld more messages arrived than were sent",
				   surplus(bw));
	bw->phase.confirming = true;
	return krping_tell(bw->t.end, note, ARRAY_SIZE(note));
}

/* While requests of ours or messages of the peer's are owed, heartbeats do not count. */
static unsigned int wait_flags(const struct bandwidth *bw)
{
	if (bw->scores->sending)
		return bw->t.serves ? KRPING_PROMPT : 0;
	if (bw->phase.heard && !bw->phase.confirming)
		return KRPING_PROMPT;
	return KRPING_PROMPT | KRPING_PEER | (bw->phase.told && !bw->t.serves ? KRPING_UNTIMED : 0);
}

static int coordinate(struct bandwidth *bw, struct krping_lane *lane)
{
	struct phase *phase = &bw->phase;
	int err = 0;

	while (!err && !(phase->confirmed && phase->confirming)) {
		err = krping_wait(lane, may_tell(bw) || may_hear(bw) || may_confirm(bw),
				  wait_flags(bw),
				  bw->scores->sending ? "requests to complete" : "the peer's data");
		if (!err)
			err = may_tell(bw) ? tell_sent(bw) : may_hear(bw) ? hear(bw) : confirm(bw);
	}
	krping_stop_clock(lane->end);
	WRITE_ONCE(phase->over, true);
	krping_kick_all(lane->end);
	return err;
}

/* Once the first lane waits for the last messages, it must hear of each. */
static bool relay(struct bandwidth *bw, struct krping_lane *lane, unsigned long *relayed)
{
	struct krping_lane *first = &lane->end->lane;

	if (READ_ONCE(bw->phase.heard) && *relayed != bw->scores[lane->index].received) {
		*relayed = bw->scores[lane->index].received;
		WRITE_ONCE(first->progress, jiffies);
		krping_kick(first);
	}
	return READ_ONCE(bw->phase.over);
}

static int drive(struct krping_lane *lane, void *context)
{
	struct bandwidth *bw = context;
	struct krping_score *score = &bw->scores[lane->index];
	unsigned long relayed = score->received;
	struct krping_flow *flow;

	krping_for_each_flow_of(&bw->t, lane, flow) {
		krping_stream_start(flow->context,
				    krping_share(bw->phase.count, bw->t.nr_flows,
						 flow->conn->index));
		if (krping_breathe(lane))
			return krping_errno(lane->end);
	}
	if (!lane->index)
		return coordinate(bw, lane);
	if (krping_wait(lane, relay(bw, lane, &relayed) || !score->sending, 0,
			"requests to complete"))
		return krping_errno(lane->end);
	if (atomic_dec_and_test(&bw->phase.busy_lanes))
		krping_kick(&lane->end->lane);
	return krping_wait(lane, relay(bw, lane, &relayed), KRPING_FOREVER, NULL);
}

static int run_phase(struct bandwidth *bw, u64 count, bool timed)
{
	struct krping_end *end = bw->t.end;

	bw->phase = (struct phase){
		.count = bw->t.initiates ? count : 0,
		.busy_lanes = ATOMIC_INIT(end->opts.threads - 1),
	};
	return krping_parallel(end, drive, bw, timed);
}

/* A batch is posted whole, so it must fit within the limit too. */
static void start_throttles(struct bandwidth *bw, u64 warm_up_ns)
{
	struct krping_end *end = bw->t.end;
	u32 min_limit = clamp_t(u32, WARM_UP_BYTES / bw->t.size, 1, bw->pace.depth);
	struct krping_throttle *throttle;
	unsigned int i;

	for (i = 0; i < end->opts.threads; i++) {
		throttle = &bw->scores[i].throttle;
		krping_start_throttle(throttle, end, warm_up_ns,
				      DIV_ROUND_UP(min_limit, end->opts.threads));
		bw->pace.batch = min_t(u64, bw->pace.batch, max_t(u64, throttle->limit, min_limit));
	}
}

/* It uses every QP, and the client goes first, as iWARP demands. */
static int warm_up(struct bandwidth *bw)
{
	struct krping_end *end = bw->t.end;
	u32 count = max(min(bw->pace.depth, WARM_UP_BYTES / bw->t.size), bw->t.nr_flows);
	u64 start_ns = ktime_get_ns();

	if (run_phase(bw, end->server ? 0 : count, false) ||
	    (end->opts.duplex && run_phase(bw, end->server ? count : 0, false)))
		return krping_errno(end);
	if (end->opts.duration && bw->t.initiates)
		start_throttles(bw, ktime_get_ns() - start_ns);
	return krping_transfer_ready(&bw->t);
}

/* Returns txdepth, or the peak of the QPs' mean depth if the throttle held requests back. */
static u32 get_effective_depth(const struct bandwidth *bw)
{
	bool has_throttled = false;
	u64 outstanding = 0;
	unsigned int i;

	for (i = 0; i < bw->t.end->opts.threads; i++) {
		has_throttled |= bw->scores[i].throttle.has_throttled;
		outstanding += bw->scores[i].throttle.peak_outstanding;
	}
	return has_throttled ? DIV_ROUND_UP_ULL(outstanding, bw->t.nr_flows) : bw->pace.depth;
}

enum { TOTAL_COUNT, TOTAL_SENT_NS, TOTAL_ELAPSED_NS, TOTAL_DEPTH, TOTAL_BATCH, TOTALS };

static void direction_figure(struct bandwidth *bw, const char *key, const u64 *totals)
{
	krping_figure(bw->t.end, key, krping_scale(totals[TOTAL_COUNT],
						   (u64)bw->t.size * NSEC_PER_SEC,
						   totals[TOTAL_SENT_NS]));
}

/* @sender holds the totals of the endpoint that posted the requests. */
static void add_parameters(struct bandwidth *bw, const u64 *sender)
{
	struct krping_end *end = bw->t.end;

	krping_transfer_settings(&bw->t);
	krping_figure(end, "txdepth", sender[TOTAL_DEPTH]);
	krping_figure(end, "batch", sender[TOTAL_BATCH]);
	if (bw->pace.signal_interval < sender[TOTAL_BATCH])
		krping_figure(end, "signal_interval", bw->pace.signal_interval);
	if (end->opts.duplex)
		krping_figure(end, "duplex", 1);
}

/* Without the peer's totals, only the direction of this endpoint's requests has a rate. */
static void report_interrupted(struct bandwidth *bw, u64 *ours)
{
	struct krping_end *end = bw->t.end;
	struct krping_flow *flow;

	end->result.count = ours[TOTAL_COUNT];
	add_parameters(bw, ours);
	if (end->opts.duplex) {
		ours[TOTAL_SENT_NS] = ours[TOTAL_SENT_NS] ?: ours[TOTAL_ELAPSED_NS];
		krping_figure(end, "elapsed_ns", ours[TOTAL_ELAPSED_NS]);
		direction_figure(bw, krping_op_fetches(bw->t.op) ? "rx_bytes_per_s" :
								   "tx_bytes_per_s", ours);
	} else if (bw->t.initiates) {
		krping_rate_figures(end, ours[TOTAL_COUNT], bw->t.size);
	} else {
		krping_for_each_flow(&bw->t, flow)
			end->result.count += flow->received - flow->warm_received;
	}
	krping_cost_figures(end);
}

/* The sender's clock counts. With two senders it is the one that ran longer. */
static void report(struct bandwidth *bw, const u64 *ours, const u64 *peers)
{
	const u64 *sender = bw->t.initiates ? ours : peers;
	struct krping_end *end = bw->t.end;
	u64 count = sender[TOTAL_COUNT];

	end->result.count = count;
	end->meter.elapsed_ns = sender[TOTAL_ELAPSED_NS];
	if (end->opts.duplex) {
		count += peers[TOTAL_COUNT];
		end->meter.elapsed_ns = max(ours[TOTAL_ELAPSED_NS], peers[TOTAL_ELAPSED_NS]);
	}
	add_parameters(bw, sender);
	krping_rate_figures(end, count, bw->t.size);
	if (end->opts.duplex) {
		direction_figure(bw, "tx_bytes_per_s", krping_op_fetches(bw->t.op) ? peers : ours);
		direction_figure(bw, "rx_bytes_per_s", krping_op_fetches(bw->t.op) ? ours : peers);
	}
	end->meter.elapsed_ns = ours[TOTAL_ELAPSED_NS];
	krping_cost_figures(end);
}

static int run_bandwidth(struct krping_end *end)
{
	struct bandwidth *bw = set_up(end);
	u64 ours[TOTALS], peers[TOTALS];
	int err;

	if (!bw || warm_up(bw))
		return krping_errno(end);
	err = run_phase(bw, end->opts.count, true);
	ours[TOTAL_COUNT] = count_completed(bw, true);
	ours[TOTAL_SENT_NS] = bw->phase.sent_ns;
	ours[TOTAL_ELAPSED_NS] = end->meter.elapsed_ns;
	ours[TOTAL_DEPTH] = get_effective_depth(bw);
	ours[TOTAL_BATCH] = bw->pace.batch;
	memcpy(peers, ours, sizeof(peers));
	err = err ?: krping_swap(end, peers, TOTALS);
	if (err) {
		report_interrupted(bw, ours);
		return err;
	}
	report(bw, ours, peers);
	return krping_transfer_verify(&bw->t);
}

const struct krping_workload krping_bandwidth = {
	.name = "bw",
	.count = 5000,
	.size = SZ_64K,
	.client = run_bandwidth,
	.server = run_bandwidth,
};
