// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Every option, and the help that lists them. */
#include <linux/kernel.h>

#include "options.h"

const char *const krping_role_names[] = {
	[KRPING_SERVER] = "server", [KRPING_CLIENT] = "client", [KRPING_LOOPBACK] = "loopback",
};

const char *const krping_op_names[] = {
	"write", "read", "send", "write_imm", "fetch_add", "cmp_swap", NULL
};

const char *const krping_cq_names[] = { "adaptive", "poll", "event", NULL };
const char *const krping_mem_mode_names[] = { "reg", "fastreg", "dma", "mr", NULL };

#define T(test)		BIT(KRPING_##test)
#define ALL		GENMASK(KRPING_TESTS - 1, 0)
#define RC_PERF		(T(LAT) | T(BW))
#define UD_PERF		(T(UD_LAT) | T(UD_BW))
#define DATAGRAM	(T(UD) | UD_PERF | T(MCAST))
#define WORKLOAD	(ALL & ~T(CHECK))
#define RC		(WORKLOAD & ~DATAGRAM)

#define FIELD(_kind, _field, _tests) \
	.kind = (_kind), .tests = (_tests), .offset = offsetof(struct krping_opts, _field), \
	.size = sizeof_field(struct krping_opts, _field)
#define ROLE(role)	.kind = KIND_ROLE, .value = (role), .tests = ALL, .flags = OPTION_LOCAL
#define TEST(test)	.kind = KIND_TEST, .value = (test), .tests = ALL
#define FLAG(field, tests)	FIELD(KIND_FLAG, field, tests)
#define NUMBER(field, tests, lo, hi)	FIELD(KIND_NUMBER, field, tests), .min = (lo), .max = (hi)
#define WORD(field, tests, list)	FIELD(KIND_WORD, field, tests), .words = (list)
#define ADDRESS(field, tests)	FIELD(KIND_ADDRESS, field, tests), .flags = OPTION_LOCAL

#define DAY		(24 * 3600)

const struct krping_option_row krping_option_rows[KRPING_OPTIONS] = {
	[OPT_SERVER] = { "server", ROLE(KRPING_SERVER),
		.help = "serve one client, whatever test it asks for" },
	[OPT_CLIENT] = { "client", ROLE(KRPING_CLIENT), .help = "connect and run the test" },
	[OPT_LOOPBACK] = { "loopback", ROLE(KRPING_LOOPBACK), .help = "both ends on this host" },
	[OPT_STOP] = { "stop", ROLE(KRPING_STOP), .min = 1, .max = U32_MAX,
		.help = "end all runs, or with stop=ID one" },
	[OPT_CLEAR] = { "clear", ROLE(KRPING_CLEAR), .help = "forget finished results" },
	[OPT_HELP] = { "help", ROLE(KRPING_HELP), .help = "list the options" },

	[OPT_PING] = { "ping", TEST(KRPING_PING),
		.help = "the default test: SEND, READ and WRITE with fresh keys" },
	[OPT_LAT] = { "lat", TEST(KRPING_LAT), .help = "latency of op" },
	[OPT_WLAT] = { "wlat", TEST(KRPING_LAT), .help = "lat with op=write" },
	[OPT_RLAT] = { "rlat", TEST(KRPING_LAT), .help = "lat with op=read" },
	[OPT_SLAT] = { "slat", TEST(KRPING_LAT), .help = "lat with op=send" },
	[OPT_BW] = { "bw", TEST(KRPING_BW), .help = "bandwidth and message rate of op" },
	[OPT_FR] = { "fr", TEST(KRPING_FR), .help = "fast registration and invalidation" },
	[OPT_CONN] = { "conn", TEST(KRPING_CONN), .help = "open, use and close connections" },
	[OPT_UD] = { "ud", TEST(KRPING_UD),
		.help = "exchange datagrams; beside lat or bw, their transport" },
	[OPT_MCAST] = { "mcast", TEST(KRPING_MCAST),
		.help = "the client sends to group, servers receive" },
	[OPT_CHECK] = { "check", TEST(KRPING_CHECK),
		.help = "the conformance suite, or with check=GLOB a part of it" },

	[OPT_ADDR] = { "addr", "addr6", ADDRESS(addr, ALL), .unset = "required",
		.help = "the server's address, with an optional :PORT; for mcast, the local one" },
	[OPT_PORT] = { "port", NUMBER(port, ALL, 1, 65535), .value = 7174, .flags = OPTION_LOCAL,
		.help = "the server's port; loopback takes a free one" },
	[OPT_SRC] = { "src", ADDRESS(src, ALL), .unset = "by route",
		.help = "the client's address" },
	[OPT_PERSISTENT] = { "persistent", FLAG(persistent, ALL & ~T(MCAST)),
		.flags = OPTION_LOCAL, .help = "serve many clients at once, until stopped" },
	[OPT_WAIT] = { "wait", NUMBER(wait, ALL, 0, 7 * DAY), .flags = OPTION_LOCAL,
		.unset = "server for ever, client 0",
		.help = "seconds to wait for a client, or to retry for a server" },
	[OPT_TIMEOUT] = { "timeout", NUMBER(timeout, ALL, 1, DAY), .value = 10,
		.flags = OPTION_STICKY, .help = "seconds without progress before a run ends" },

	[OPT_COUNT] = { "count", FIELD(KIND_COUNT, count, WORKLOAD), .max = S64_MAX,
		.unset = "by test", .help = "operations over all QPs, each way; 0 is endless" },
	[OPT_DURATION] = { "duration", NUMBER(duration, WORKLOAD, 1, 366 * DAY), .unset = "none",
		.help = "seconds to run for, at each size" },
	[OPT_SIZE] = { "size", FIELD(KIND_SIZES, size, WORKLOAD), .min = 1, .max = KRPING_MAX_SIZE,
		.unset = "by test", .help = "bytes in a message; MIN..MAX doubles up to MAX" },
	[OPT_OP] = { "op", WORD(op, RC_PERF | UD_PERF, krping_op_names), .value = KRPING_WRITE,
		.help = "the operation to measure" },
	[OPT_DUPLEX] = { "duplex", FLAG(duplex, T(BW)), .flags = OPTION_CLASSIC,
		.help = "both directions at once" },
	[OPT_TXDEPTH] = { "txdepth", "tx_depth",
		NUMBER(txdepth, T(BW) | T(FR) | T(UD_BW), 1, 16384), .value = 128,
		.flags = OPTION_CLASSIC, .help = "requests in flight on each QP" },
	[OPT_QPS] = { "qps", NUMBER(qps, RC_PERF | T(MCAST), 1, 4096), .value = 1,
		.help = "queue pairs; for mcast, receivers at a server" },
	[OPT_THREADS] = { "threads", NUMBER(threads, RC_PERF, 1, KRPING_MAX_THREADS), .value = 1,
		.help = "threads at each end that drive the QPs" },
	[OPT_BATCH] = { "batch", NUMBER(batch, T(BW) | T(FR) | T(UD_BW), 1, 16384),
		.unset = "by size", .help = "requests in one post and one completion" },
	[OPT_INLINE] = { "inline", FIELD(KIND_BYTES, max_inline, RC_PERF | UD_PERF), .max = SZ_4K,
		.unset = "by size", .help = "the largest message to send inline" },
	[OPT_SRQ] = { "srq", FLAG(srq, RC_PERF), .help = "receive through a shared queue" },
	[OPT_CQ] = { "cq", WORD(cq, WORKLOAD, krping_cq_names), .flags = OPTION_STICKY,
		.help = "how to wait: spin and then sleep, only spin, or only sleep" },
	[OPT_POLL] = { "poll", .kind = KIND_FLAG, .tests = WORKLOAD, .flags = OPTION_LOCAL,
		.help = "cq=poll" },
	[OPT_VALIDATE] = { "validate", FLAG(validate, WORKLOAD),
		.help = "check every message, inside the timed part" },
	[OPT_HISTOGRAM] = { "histogram", FLAG(histogram, T(PING) | T(LAT) | T(UD_LAT)),
		.flags = OPTION_LOCAL, .help = "add the latency histogram to the read-back" },
	[OPT_CONNECTIONS] = { "connections",
		NUMBER(connections, T(CONN), 1, KRPING_MAX_CONNECTIONS), .value = 1,
		.help = "connections to open at once" },
	[OPT_GROUP] = { "group", ADDRESS(group, T(MCAST)), .unset = "required",
		.help = "the multicast group" },
	[OPT_MAX_LOSS_PCT] = { "max_loss_pct", NUMBER(max_loss_pct, DATAGRAM, 0, 100), .value = 1,
		.flags = OPTION_STICKY,
		.help = "percent of datagrams that a passing run may lose" },
	[OPT_SIMPLE] = { "simple", FLAG(simple, ALL), .flags = OPTION_STICKY,
		.help = "one signalled request a post, nothing inline, polled" },
	[OPT_HOLD] = { "hold", FLAG(hold, ALL), .flags = OPTION_LOCAL,
		.help = "after a failure, keep the QP and memory until stopped" },
	[OPT_VERBOSE] = { "verbose", FLAG(verbose, T(PING)),
		.flags = OPTION_CLASSIC | OPTION_STICKY, .help = "log the start of each ping" },
	[OPT_INTERVAL] = { "interval", NUMBER(interval, T(PING), 0, DAY * 1000),
		.help = "milliseconds between pings" },
	[OPT_SERVER_INV] = { "server_inv", FLAG(server_inv, T(PING)),
		.flags = OPTION_CLASSIC | OPTION_STICKY,
		.help = "the server invalidates the client's keys with SEND_WITH_INV" },
	[OPT_READ_INV] = { "read_inv", FLAG(read_inv, T(PING)),
		.flags = OPTION_CLASSIC | OPTION_STICKY,
		.help = "the server reads with READ_WITH_INV" },
	[OPT_LOCAL_DMA_LKEY] = { "local_dma_lkey", FLAG(local_dma_lkey, T(PING)),
		.flags = OPTION_CLASSIC | OPTION_STICKY,
		.help = "the server writes from the PD's own lkey" },
	[OPT_MEM_MODE] = { "mem_mode", WORD(mem_mode, T(PING), krping_mem_mode_names),
		.value = KRPING_MEM_FASTREG, .flags = OPTION_CLASSIC,
		.help = "reg, fastreg: a fresh key each time; dma, mr: register once" },

	[OPT_TOS] = { "tos", NUMBER(tos, ALL, 0, 255), .unset = "rdma_cm's",
		.flags = OPTION_STICKY, .help = "type of service" },
	[OPT_ACK_TIMEOUT] = { "ack_timeout", NUMBER(ack_timeout, RC | T(CHECK), 0, 31),
		.unset = "rdma_cm's", .help = "retransmit after 4.096 us * 2^N" },
	[OPT_RETRY] = { "retry", NUMBER(retry, RC | T(CHECK), 0, 7), .value = 7,
		.help = "retransmissions before a request ends" },
	[OPT_RNR_RETRY] = { "rnr_retry", NUMBER(rnr_retry, RC, 0, 7), .value = 7,
		.help = "retries when the receiver is not ready; 7 is endless" },
	[OPT_RD_ATOMIC] = { "rd_atomic", NUMBER(rd_atomic, RC, 1, 255),
			    .unset = "the device's limit",
		.help = "reads and atomics in flight on each QP" },
};

const char *krping_option_name(enum krping_option option)
{
	return krping_option_rows[option].name;
}

static void describe_value(const struct krping_option_row *row, char *text, size_t size)
{
	size_t len = 0;
	int i;

	switch (row->kind) {
	case KIND_ADDRESS:
		len = scnprintf(text, size, "=ADDRESS[%%INTERFACE]");
		break;
	case KIND_WORD:
		for (i = 0; row->words[i]; i++)
			len += scnprintf(text + len, size - len, "%c%s", i ? '|' : '=',
					 row->words[i]);
		break;
	case KIND_NUMBER:
	case KIND_BYTES:
	case KIND_COUNT:
	case KIND_SIZES:
		len = scnprintf(text, size, "=%llu..%llu", row->min, row->max);
		break;
	default:
		*text = '\0';
		return;
	}
	if (row->unset || row->words)
		scnprintf(text + len, size - len, " (%s)", row->unset ?: row->words[row->value]);
	else
		scnprintf(text + len, size - len, " (%u)", row->value);
}

static void describe_defaults(const struct krping_option_row *row, char *text, size_t size)
{
	const struct krping_workload *workload = krping_workloads[row->value];

	if (workload->size)
		scnprintf(text, size, " (count=%llu, size=%u)", workload->count, workload->size);
}

/* It goes to the log too, because a plain "echo help" cannot read anything back. */
void krping_help(struct krping_output *output)
{
	const struct krping_option_row *row;
	char value[96], line[224];

	for (row = krping_option_rows; row < krping_option_rows + KRPING_OPTIONS; row++) {
		describe_value(row, value, sizeof(value));
		if (row->kind == KIND_TEST)
			describe_defaults(row, value, sizeof(value));
		snprintf(line, sizeof(line), "%s%s: %s%s%s", row->name, value, row->help,
			 row->alias ? "; also spelt " : "", row->alias ?: "");
		krping_print(output, "%s\n", line);
		pr_info("%s\n", line);
	}
}
