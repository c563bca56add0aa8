/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What all layers share: options, runs, workloads and results. */
#ifndef KRPING_H
#define KRPING_H

#include <linux/bits.h>
#include <linux/cpumask.h>
#include <linux/kref.h>
#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/socket.h>
#include <linux/types.h>
#include <uapi/linux/sched/types.h>

#include "lib/cause.h"

#define KRPING_MAX_COMMAND	4096
#define KRPING_MAX_SIZE		SZ_64M
#define KRPING_MAX_THREADS	64
#define KRPING_MAX_CONNECTIONS	16384
#define KRPING_REASON_LEN	256
#define KRPING_GLOB_LEN		128

struct krping_end;
struct krping_spec;
struct net;

enum krping_role {
	KRPING_NO_ROLE,
	KRPING_SERVER,
	KRPING_CLIENT,
	KRPING_LOOPBACK,
	KRPING_STOP,
	KRPING_CLEAR,
	KRPING_HELP,
};

enum krping_test {
	KRPING_PING,
	KRPING_LAT,
	KRPING_BW,
	KRPING_FR,
	KRPING_CONN,
	KRPING_UD,
	KRPING_UD_LAT,
	KRPING_UD_BW,
	KRPING_MCAST,
	KRPING_CHECK,
	KRPING_TESTS
};

enum krping_op {
	KRPING_WRITE,
	KRPING_READ,
	KRPING_SEND,
	KRPING_WRITE_IMM,
	KRPING_FETCH_ADD,
	KRPING_CMP_SWAP,
};

enum krping_cq_mode { KRPING_CQ_ADAPTIVE, KRPING_CQ_POLL, KRPING_CQ_EVENT };
enum krping_mem_mode { KRPING_MEM_REG, KRPING_MEM_FASTREG, KRPING_MEM_DMA, KRPING_MEM_MR };

/* The rows of the option table, in the order of "help". */
enum krping_option {
	OPT_SERVER, OPT_CLIENT, OPT_LOOPBACK, OPT_STOP, OPT_CLEAR, OPT_HELP,
	OPT_PING, OPT_LAT, OPT_WLAT, OPT_RLAT, OPT_SLAT, OPT_BW, OPT_FR, OPT_CONN, OPT_UD,
	OPT_MCAST, OPT_CHECK,
	OPT_ADDR, OPT_PORT, OPT_SRC, OPT_PERSISTENT, OPT_WAIT, OPT_TIMEOUT,
	OPT_COUNT, OPT_DURATION, OPT_SIZE, OPT_OP, OPT_DUPLEX, OPT_TXDEPTH, OPT_QPS, OPT_THREADS,
	OPT_BATCH, OPT_INLINE, OPT_SRQ, OPT_CQ, OPT_POLL, OPT_VALIDATE, OPT_HISTOGRAM,
	OPT_CONNECTIONS, OPT_GROUP, OPT_MAX_LOSS_PCT, OPT_SIMPLE, OPT_HOLD, OPT_VERBOSE,
	OPT_INTERVAL,
	OPT_SERVER_INV, OPT_READ_INV, OPT_LOCAL_DMA_LKEY, OPT_MEM_MODE,
	OPT_TOS, OPT_ACK_TIMEOUT, OPT_RETRY, OPT_RNR_RETRY, OPT_RD_ATOMIC,
	KRPING_OPTIONS
};

struct krping_sizes {
	u32 min, max;
};

/* A parsed command. Flags are u32, like numbers, so that one table can set both. */
struct krping_opts {
	u64 given;		/* a bit for each krping_option that was named */
	u64 ignored;		/* those of them that have no effect */
	u64 overridden;		/* a server's own options that its client's replaced */
	enum krping_role role;
	enum krping_test test;
	struct sockaddr_storage addr, src, group;
	struct krping_sizes size;
	u64 count;		/* U64_MAX when endless */
	u32 stop_id, port, persistent, wait, timeout, duration;
	u32 op, duplex, txdepth, qps, threads, batch, max_inline, srq, cq, validate, histogram;
	u32 connections, max_loss_pct, simple, hold, verbose, interval;
	u32 server_inv, read_inv, local_dma_lkey, mem_mode;
	u32 tos, ack_timeout, retry, rnr_retry, rd_atomic;
	char glob[KRPING_GLOB_LEN];
};

static inline bool krping_given(const struct krping_opts *opts, enum krping_option option)
{
	return opts->given & BIT_ULL(option);
}

static inline bool krping_is_atomic(enum krping_op op)
{
	return op == KRPING_FETCH_ADD || op == KRPING_CMP_SWAP;
}

/* Text on its way to a reader of /proc/krping. */
struct krping_output {
	struct kref ref;
	struct mutex lock;	/* guards all below */
	char *text;
	size_t len, room, limit;
	loff_t cursor;
	int err;		/* why lines are missing */
	bool was_read;
	/* The write that "stop" ended, so that it is known if it comes again. */
	struct {
		pid_t pid;
		const char __user *from;
		size_t len;
		unsigned long when;
	} stopped;
};

/* One write to /proc/krping. It lives on until that write returns. */
struct krping_run {
	u32 id;
	struct krping_opts opts;
	struct net *net;
	cpumask_var_t cpus;
	struct krping_output *output;
	const char *stopped;	/* by what; NULL while it may go on */
	u32 report_index;	/* of the first kernel report during the run */
	bool report_published;	/* a result has had cause=kernel_report */
	struct sched_attr saved_sched_attr;	/* of the writer, if size is set */
	struct list_head node;
	struct mutex lock;	/* guards ends */
	struct list_head ends;
};

/* What a workload has to say about one size. */
struct krping_result {
	u32 size;
	u64 count;
	size_t len;
	char figures[704];	/* " key=value" pairs */
};

/**
 * struct krping_workload - one test
 * @name: as in a result's test=
 * @count: default count, 0 for endless
 * @size: default size
 * @datagrams: it runs over UD
 * @client: runs one size at the client; a failure is recorded in the end
 * @server: the same at the server
 * @classic: if it can face a classic peer, widens @spec to what that needs of
 *	the first connection
 * @alone: replaces the whole session, for a test without connections
 * @unconnected: does what it can at a client that did not get as far as the test
 */
struct krping_workload {
	const char *name;
	u64 count;
	u32 size;
	bool datagrams;
	int (*client)(struct krping_end *end);
	int (*server)(struct krping_end *end);
	void (*classic)(const struct krping_opts *opts, struct krping_spec *spec);
	int (*alone)(struct krping_end *end);
	void (*unconnected)(struct krping_end *end);
};

extern const struct krping_workload krping_ping, krping_latency, krping_bandwidth, krping_fastreg,
	krping_connect, krping_ud_exchange, krping_ud_latency, krping_ud_bandwidth,
	krping_multicast, krping_check;

/* krping.c */
extern const struct krping_workload *const krping_workloads[KRPING_TESTS];
extern bool krping_debug;
int krping_execute(char *command, size_t len, struct krping_output *output);
int krping_refuse(int err, const char *reason, struct krping_output *output);
void krping_show(struct krping_output *output);

/* roles.c */
int krping_run_role(struct krping_run *run);

/* session.c */
void krping_client_session(struct krping_end *end);
void krping_server_session(struct krping_end *end);
void krping_lone_session(struct krping_end *end);

/* command.c */
extern const char *const krping_role_names[], *const krping_op_names[], *const krping_cq_names[],
	*const krping_mem_mode_names[];
const char *krping_option_name(enum krping_option option);
int krping_parse(char *command, size_t len, struct net *net, struct krping_opts *opts,
		 char *reason);
void krping_format_params(const struct krping_opts *opts, char *text, size_t size);
int krping_adopt_params(char *text, struct krping_opts *opts, char *reason);
u64 krping_get_inapplicable_options(enum krping_test test);
bool krping_names_test(const struct krping_opts *opts);
void krping_help(struct krping_output *output);

/* output.c */
extern struct krping_output krping_no_output;
struct krping_output *krping_output_create(size_t limit);
void krping_output_put(struct krping_output *output);
__printf(2, 3) void krping_print(struct krping_output *output, const char *fmt, ...);
loff_t krping_output_seek(struct krping_output *output, loff_t offset, int whence);
ssize_t krping_output_read(struct krping_output *output, char __user *to, size_t len);

/* report.c */
void krping_figure(struct krping_end *end, const char *key, u64 value);
void krping_setting(struct krping_end *end, const char *key, const char *value);
void krping_escape(const char *text, char *escaped, size_t size);
void krping_escape_word(const char *text, char *escaped, size_t size);
void krping_report(struct krping_end *end, int err);
void krping_report_run_error(u32 id, int err, enum krping_cause cause, const char *reason,
			     struct krping_output *output);
void krping_history_show(struct krping_output *output);
void krping_history_clear(void);

/* proc_iface.c */
int krping_proc_create(void);
void krping_proc_remove(void);

#endif
