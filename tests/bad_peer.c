// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * usage: bad_peer MODE ADDRESS PORT [ARGUMENT]
 *
 * A peer that breaks krping's protocol in one way, and prints what it is told.
 * It exits 0 if it got to do its part, and 1 if it saw what it must not.
 */
#include <endian.h>
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <rdma/rdma_verbs.h>

#include "fabric/wire.h"

#define SLOTS		64
#define EARLY_QPS	8
#define MAX_HEARTBEATS	5
#define HEADER		sizeof(struct krping_header)
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

struct link {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	unsigned int sent, received;
	struct krping_message in[SLOTS];
	union {
		struct krping_message out;
		unsigned char bytes[2 * KRPING_CONTROL_SIZE];
	};
	unsigned char source[4096], sink[8192];
};

static const char *host, *port, *argument;
static const char hostile[] = "x\"\nresult id=1 status=ok\x1b[2J%s%n";

static struct krping_hello hello(unsigned int version, __u64 token)
{
	return (struct krping_hello){
		.magic = htobe32(KRPING_MAGIC), .version = htobe16(version),
			.token = htobe64(token),
	};
}

static struct rdma_cm_id *make_id(int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *info;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 4, .max_recv_wr = SLOTS, .max_send_sge = 1,
			.max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(host, port, &hints, &info) || rdma_create_ep(&id, info, NULL, &attr))
		err(2, "cannot make an endpoint");
	rdma_freeaddrinfo(info);
	return id;
}

static struct link *equip(struct rdma_cm_id *id)
{
	struct link *l = calloc(1, sizeof(*l));

	if (!l)
		err(2, "calloc");
	l->id = id;
	l->mr = ibv_reg_mr(id->pd, l, sizeof(*l),
			   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
			   IBV_ACCESS_REMOTE_WRITE);
	if (!l->mr)
		err(2, "ibv_reg_mr");
	for (int i = 0; i < SLOTS; i++)
		if (rdma_post_recv(id, &l->in[i], &l->in[i], sizeof(l->in[i]), l->mr))
			err(2, "rdma_post_recv");
	return l;
}

static struct rdma_conn_param param(const void *data, size_t len)
{
	return (struct rdma_conn_param){
		.private_data = data, .private_data_len = len, .responder_resources = 1,
		.initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7,
	};
}

/* NULL if it was refused. */
static struct link *dial(const void *data, size_t len)
{
	struct link *l = equip(make_id(0));
	struct rdma_conn_param p = param(data, len);
	const struct krping_refusal *refusal;

	if (!rdma_connect(l->id, &p))
		return l;
	refusal = l->id->event ? l->id->event->param.conn.private_data : NULL;
	printf("refused: %.120s\n", refusal ? refusal->reason : "");
	return NULL;
}

static struct link *must_dial(const void *data, size_t len)
{
	struct link *l = dial(data, len);

	if (!l)
		exit(2);
	return l;
}

static struct link *dial_run(__u64 token)
{
	struct krping_hello h = hello(KRPING_VERSION, token);

	return must_dial(&h, sizeof(h));
}

static bool succeeds(struct link *l)
{
	struct ibv_wc wc;

	return rdma_get_send_comp(l->id, &wc) == 1 && wc.status == IBV_WC_SUCCESS;
}

static bool send_raw(struct link *l, size_t len)
{
	return !rdma_post_send(l->id, NULL, l->bytes, len, l->mr, 0) && succeeds(l);
}

static void seal(struct link *l, size_t len)
{
	const unsigned short *words = (void *)l->bytes;
	unsigned int sum = 0;

	l->bytes[len] = 0;
	l->out.header.checksum = 0;
	for (size_t i = 0; i < (len + 1) / 2; i++)
		sum += words[i];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	l->out.header.checksum = ~sum;
}

static size_t frame(struct link *l, int type, const void *body, size_t len)
{
	l->out.header = (struct krping_header){
		.number = htobe32(l->sent++), .received = htobe32(l->received),
		.length = htobe16(HEADER + len), .type = type,
	};
	memcpy(l->out.text, body, len);
	seal(l, HEADER + len);
	return HEADER + len;
}

static bool say(struct link *l, int type, const void *body, size_t len)
{
	return send_raw(l, frame(l, type, body, len));
}

static bool tell(struct link *l, __u64 value, size_t count)
{
	__be64 values[KRPING_NOTE_VALUES] = { htobe64(value) };

	return say(l, KRPING_MSG_NOTE, values, count * sizeof(__be64));
}

static struct krping_message *receive(struct link *l)
{
	struct ibv_wc wc;

	if (rdma_get_recv_comp(l->id, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		return NULL;
	l->received++;
	return (struct krping_message *)(uintptr_t)wc.wr_id;
}

/* The next note, or NULL after the verdict. */
static struct krping_message *hear(struct link *l)
{
	struct krping_message *m;

	while ((m = receive(l)) && m->header.type != KRPING_MSG_NOTE) {
		if (m->header.type != KRPING_MSG_VERDICT)
			continue;
		printf("verdict: %.*s\n", (int)(be16toh(m->header.length) - HEADER), m->text);
		return NULL;
	}
	return m;
}

static struct krping_message *must_hear(struct link *l)
{
	struct krping_message *m = hear(l);

	if (!m)
		errx(2, "the run ended early");
	return m;
}

static void await_verdict(struct link *l)
{
	while (hear(l))
		;
}

static void await_disconnect(struct link *l)
{
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(l->id->channel, &event) &&
	       event->event != RDMA_CM_EVENT_DISCONNECTED)
		rdma_ack_cm_event(event);
}

/*
 * Sends the parameters, and waits until a reply has arrived. siw does not read
 * what arrives during its accept until more follows, so heartbeats follow.
 */
static void send_params(struct link *l, const char *params)
{
	struct pollfd channel = { .fd = l->id->recv_cq_channel->fd, .events = POLLIN };

	if (ibv_req_notify_cq(l->id->recv_cq, 0))
		errx(2, "ibv_req_notify_cq failed");
	say(l, KRPING_MSG_PARAMS, params, strlen(params) + 1);
	for (int i = 0; i < MAX_HEARTBEATS && !poll(&channel, 1, 100 << i); i++)
		say(l, KRPING_MSG_BEAT, "", 0);
}

static struct link *open_run(const char *params)
{
	struct link *l = dial_run(0);

	send_params(l, params);
	tell(l, 10, 1);
	return l;
}

/* After the timeouts, a server gives the token for the test's connections. */
static struct link *open_data(struct link *l)
{
	must_hear(l);
	return dial_run(be64toh(must_hear(l)->values[0]));
}

static void open_ping(struct link *l)
{
	open_data(l);
	tell(l, 0, 0);
	must_hear(l);
}

static void params(void)
{
	await_verdict(open_run(argument));
}

/* A classic client that disconnects before its first message. */
static void leave_before_ping(void)
{
	rdma_disconnect(must_dial(NULL, 0)->id);
}

static void bad_hello(void)
{
	struct krping_hello h = hello(strcmp(argument, "future") ? KRPING_VERSION : 99,
				      strcmp(argument, "token") ? 0 : 12345);

	if (dial(&h, strcmp(argument, "short") ? sizeof(h) : sizeof(h.magic)))
		errx(1, "the hello was accepted");
}

/* Says nothing more after so many steps. */
static void silent(void)
{
	int steps = atoi(argument);
	struct link *l = dial_run(0);

	if (steps > 0)
		send_params(l, "ping");
	if (steps > 1)
		tell(l, 10, 1);
	if (steps > 2)
		open_ping(l);
	await_disconnect(l);
}

static void randomize(void *bytes, size_t len)
{
	while (len--)
		((unsigned char *)bytes)[len] = random();
}

static void send_bad_message(struct link *l, const char *kind)
{
	size_t len = frame(l, KRPING_MSG_BEAT, "", 0);

	if (!strcmp(kind, "truncated"))
		len = frame(l, KRPING_MSG_NOTE, hostile, 32) - 9;
	else if (!strcmp(kind, "oversized"))
		len = sizeof(l->bytes);
	else if (!strcmp(kind, "random"))
		randomize(l->bytes, len = 500);
	else if (!strcmp(kind, "length"))
		l->out.header.length = htobe16(60000);
	else if (!strcmp(kind, "number"))
		l->out.header.number = htobe32(77);
	else if (!strcmp(kind, "credit"))
		l->out.header.received = htobe32(77);
	else if (!strcmp(kind, "type"))
		l->out.header.type = 200;
	if (len == HEADER)
		seal(l, len);
	send_raw(l, len);
}

static void bad_message(void)
{
	struct link *l = open_run("ping");

	open_ping(l);
	if (!strcmp(argument, "note")) {
		tell(l, 0, KRPING_NOTE_VALUES);
	} else if (!strcmp(argument, "params")) {
		say(l, KRPING_MSG_PARAMS, "bw", 3);
	} else if (!strcmp(argument, "rounds")) {
		tell(l, 5, 2);
	} else if (!strcmp(argument, "text")) {
		frame(l, KRPING_MSG_VERDICT, hostile, sizeof(hostile));
		l->out.header.code = 1;
		seal(l, HEADER + sizeof(hostile));
		send_raw(l, HEADER + sizeof(hostile));
	} else {
		send_bad_message(l, argument);
	}
	await_verdict(l);
}

static bool advertise(struct link *l, void *addr, __u32 key, __u32 len)
{
	struct krping_advert advert = { htobe64((uintptr_t)addr), htobe32(key), htobe32(len) };

	memcpy(l->bytes, &advert, sizeof(advert));
	return send_raw(l, sizeof(advert));
}

/* As a classic client, with this length. */
static void bad_advert(void)
{
	struct link *l = must_dial(NULL, 0);

	if (!strcmp(argument, "short"))
		send_raw(l, 7);
	else if (!strcmp(argument, "key"))
		advertise(l, l->source, l->mr->rkey ^ 0x5a5a00, 64);
	else
		advertise(l, l->source, l->mr->rkey, strtoul(argument, NULL, 0));
	await_disconnect(l);
}

/* Texts without a NUL, a long one first: no byte but our newest may come back. */
static void snoop_classic(void)
{
	struct link *l = must_dial(NULL, 0);

	for (size_t len = sizeof(l->source); len > 1; len /= 5) {
		memset(l->source, len % 251 + 1, len);
		memset(l->sink, 0, sizeof(l->sink));
		if (!advertise(l, l->source, l->mr->rkey, len) || !receive(l) ||
		    !advertise(l, l->sink, l->mr->rkey, sizeof(l->sink)) || !receive(l))
			errx(2, "the round broke off");
		for (size_t i = 0; i < sizeof(l->sink); i++)
			if (l->sink[i] != (i < len ? l->source[i] : 0))
				errx(1, "byte %zu of %zu is not ours", i, len);
	}
	rdma_disconnect(l->id);
}

static void give_up(int signal)
{
	_exit(0);
}

/* With a good key, reaches for what it does not cover. */
static void snoop(void)
{
	struct link *l = open_run("rlat,size=100"), *data = open_data(l);
	struct krping_message *keys = must_hear(l);
	__u64 addr = be64toh(keys->values[0]), key = be64toh(keys->values[1]);
	bool write = !strcmp(argument, "write");

	if (addr >> 33)
		errx(1, "we were given the address %#llx", addr);
	if (rdma_post_read(data->id, NULL, data->sink, 100, data->mr, 0, addr, key) ||
	    !succeeds(data))
		errx(2, "cannot read what is ours to read");
	/* A request that is posted as the connection breaks may never complete. */
	signal(SIGALRM, give_up);
	alarm(2);
	if (write && !rdma_post_write(data->id, NULL, data->sink, 1, data->mr, 0, addr, key))
		succeeds(data);
	if (!rdma_post_read(data->id, NULL, data->sink, write ? 1 : 101, data->mr, 0, addr, key) &&
	    succeeds(data))
		errx(1, "the access was let through");
}

/* Sends on the last of an SRQ's QPs while the server is still equipping the first. */
static void early(void)
{
	struct link *l = open_run(argument), *data[EARLY_QPS];
	struct krping_message *m;
	struct krping_hello h;

	must_hear(l);
	/* Any note before the token is bw's, about its room. */
	for (m = must_hear(l); !(be64toh(m->values[0]) >> 32); m = must_hear(l))
		tell(l, 8, 1);
	h = hello(KRPING_VERSION, be64toh(m->values[0]));
	for (int i = EARLY_QPS - 1; i >= 0; i--) {
		h.index = htobe32(i);
		data[i] = must_dial(&h, sizeof(h));
		/* The receiver is not ready, so the device keeps trying until it is. */
		if (i == EARLY_QPS - 1)
			rdma_post_send(data[i]->id, NULL, data[i]->bytes, 0, data[i]->mr, 0);
	}
	await_verdict(l);
}

static void flood(void)
{
	struct krping_hello h = hello(KRPING_VERSION, 0);
	unsigned char junk[56];

	for (int i = atoi(argument); i > 0; i--) {
		randomize(junk, sizeof(junk));
		if (i % 3)
			dial(&h, sizeof(h));
		else
			dial(junk, 1 + random() % sizeof(junk));
	}
}

static __u64 wild_number(void)
{
	static const __u64 edges[] = { 0, 1, 2, 127, 1ULL << 31, 1ULL << 32, 1ULL << 63, ~0ULL };

	return random() % 4 ? edges[random() % ARRAY_SIZE(edges)] : (__u64)random();
}

/* Answers each note with as many wild numbers, which gets deep into every test. */
static void fuzz(void)
{
	static const char *const tests[] = {
		"ping", "wlat", "slat,srq", "rlat,validate", "bw,count=9",
			"bw,duplex,validate,count=9",
		"bw,op=send,duplex,count=9", "conn", "check=rdma.write", "check=send.gather",
	};
	struct link *l = open_run(tests[atoi(argument) % ARRAY_SIZE(tests)]), *data = NULL;
	__be64 values[KRPING_NOTE_VALUES];
	struct krping_message *m;
	struct krping_hello h;
	size_t len;

	/* Its own waits have no other end. */
	alarm(3);
	srandom(atoi(argument));
	must_hear(l);
	while (l->received < SLOTS / 2 && (m = hear(l))) {
		len = be16toh(m->header.length) - HEADER;
		if (len == sizeof(__be64) && be64toh(m->values[0]) >> 32) {
			h = hello(KRPING_VERSION, be64toh(m->values[0]));
			data = dial(&h, sizeof(h));
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			values[i] = htobe64(wild_number());
		say(l, KRPING_MSG_NOTE, values, len);
		if (data && random() % 3 == 0) {
			randomize(data->bytes, 64);
			send_raw(data, 8 * (random() % 3));
		}
	}
}

static void serve(void)
{
	struct krping_hello h = hello(strcmp(argument, "future") ? KRPING_VERSION : 99, 0);
	struct krping_refusal refusal = { .magic = h.magic, .version = h.version, .code = 200 };
	struct rdma_conn_param p = param(&h, sizeof(h));
	struct rdma_cm_id *listener = make_id(RAI_PASSIVE), *id;
	struct link *l;

	if (rdma_listen(listener, 1) || rdma_get_request(listener, &id))
		err(2, "cannot get a request");
	if (!strcmp(argument, "reject")) {
		memset(refusal.reason, 'x', sizeof(refusal.reason));
		memcpy(refusal.reason, hostile, sizeof(hostile) - 1);
		rdma_reject(id, &refusal, sizeof(refusal));
		return;
	}
	if (!strcmp(argument, "never")) {
		sleep(5);
		return;
	}
	l = equip(id);
	if (rdma_accept(id, &p))
		return;
	if (!strcmp(argument, "random") && receive(l))
		send_bad_message(l, argument);
	if (!strcmp(argument, "pass") && receive(l))
		say(l, KRPING_MSG_VERDICT, "", 0);
	await_disconnect(l);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "params", params }, { "hello", bad_hello }, { "silent", silent },
		{ "message", bad_message }, { "advert", bad_advert }, { "snoop", snoop },
		{ "snoop_classic", snoop_classic }, { "flood", flood }, { "fuzz", fuzz },
		{ "early", early }, { "serve", serve }, { "leave", leave_before_ping },
	};

	if (argc < 4)
		errx(2, "usage: bad_peer MODE ADDRESS PORT [ARGUMENT]");
	host = argv[2];
	port = argv[3];
	argument = argc > 4 ? argv[4] : "";
	setvbuf(stdout, NULL, _IONBF, 0);
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			modes[i].run();
			return 0;
		}
	}
	errx(2, "unknown mode %s", argv[1]);
}
