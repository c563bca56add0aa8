/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One end of a run: its device, its threads, what it owns, and its failure. */
#ifndef KRPING_END_H
#define KRPING_END_H

#include <linux/completion.h>
#include <linux/wait.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "krping.h"
#include "fabric/fault.h"
#include "fabric/wire.h"
#include "lib/kernel_log.h"

#define KRPING_POLL_BATCH	32
#define KRPING_MAX_SCOPES	4

/* Several things go wrong together. A higher rank explains a lower one, and replaces it. */
enum krping_rank {
	KRPING_ERROR_NONE,
	KRPING_ERROR_SECONDARY,	/* a flush or a disconnect */
	KRPING_ERROR_REMOTE,	/* what the peer reported */
	KRPING_ERROR_LOCAL,
	KRPING_ERROR_KERNEL,	/* a report in this machine's kernel log */
};

/* The errno of a check that does not apply. It never reaches a writer. */
#define KRPING_SKIP	(-ENODATA)

struct krping_failure {
	enum krping_rank rank;
	int err;
	unsigned int cause;	/* for krping_resolve_cause() */
	bool at_server;
	char reason[KRPING_REASON_LEN];
};

enum { KRPING_SENT, KRPING_RECEIVED, KRPING_WRITTEN, KRPING_FETCHED, KRPING_KINDS };

struct krping_traffic {
	u64 bytes, messages;
};

/* The time that one kind of verb takes, from a sample of its calls. */
struct krping_cost {
	unsigned int countdown;
	u64 ns, samples;
};

/* One thread's share of an end. Others only kick it and read its counters. */
struct krping_lane {
	struct krping_end *end;
	unsigned int index;
	wait_queue_head_t wq;
	int kicked;
	struct list_head cqs;
	unsigned long progress;		/* jiffies */
	u64 spin_ns;			/* how long cq=adaptive spins before it sleeps */
	unsigned long ops;		/* finished so far; it may wrap */
	u64 cpu_ns;
	struct krping_cost post, poll;
	struct {
		atomic64_t bytes, messages;
	} traffic[KRPING_KINDS];
	struct ib_wc wcs[KRPING_POLL_BATCH];
};

struct krping_scope {
	struct list_head conns, resources;
	size_t charged;
};

struct krping_device {
	struct ib_device *ib;
	struct ib_pd *pd;
	u32 port, mtu;
	bool iwarp;
	char name[IB_DEVICE_NAME_MAX], driver[32], firmware[IB_FW_VERSION_NAME_MAX];
	char escaped_name[4 * IB_DEVICE_NAME_MAX];
};

struct krping_note {
	unsigned int len;
	u64 values[KRPING_NOTE_VALUES];
};

struct krping_control {
	bool up, closing;
	bool lost, mourned;		/* the connection broke, and a wait has been told */
	bool garbled;			/* nothing more from the peer is believed */
	bool news;			/* a wait may have something to look at */
	bool agreed;			/* the parameters are settled */
	bool peer_passed;
	bool checking;			/* a check is under way */
	bool discarding;		/* notes, until the peer's outcome */
	bool has_params, has_verdict, has_outcome;
	u32 sent, acked, received, announced;
	u32 notes_in, notes_out;
	unsigned long heard, spoke, polled, interval;	/* jiffies */
	unsigned int grace;		/* seconds of silence that are allowed on top of timeout */
	struct krping_buf *outbox;
	struct krping_req *sends;
	char *params;
	struct krping_note notes[KRPING_NOTE_SLOTS];
	struct krping_failure outcome, early_outcome;
};

struct krping_meter {
	bool running;
	u64 start_ns, elapsed_ns;
	u64 expiry;			/* jiffies_64 */
	unsigned long next_second, ops;
	u64 second_ns, slowest, fastest;
};

struct krping_thread {
	struct task_struct *task;
	struct krping_end *end;
	void (*fn)(struct krping_thread *thread);
	struct krping_lane *waiter;	/* is kicked when it has finished */
	bool finished;
	struct completion done;
};

struct krping_end {
	struct krping_run *run;
	struct list_head node;		/* in the run */
	struct krping_opts opts;	/* those in effect */
	bool server, classic, listening, described;
	bool told_test, came_by_datagram;	/* by a server's client */
	bool first_taken;		/* by a workload, for a classic peer */
	bool removed;			/* the device is going away */
	bool discreet;			/* the workload reports failures itself */
	bool pass_pending;		/* the result is published after the teardown */
	u32 report_index;		/* of the first kernel report that concerns it */
	unsigned long log_polled;	/* jiffies */
	struct krping_device device;
	struct sockaddr_storage peer;
	struct krping_conn *first;	/* for control messages, or all with a classic peer */
	struct krping_control control;
	struct krping_meter meter;
	struct krping_result result;

	struct krping_scope scopes[KRPING_MAX_SCOPES];
	unsigned int depth;
	unsigned int connecting, disconnecting;

	spinlock_t lock;		/* guards the next two, from any context */
	struct krping_failure failure;
	struct list_head stirred;	/* connections with events */

	/* A server's part. The listener's lock guards all but the last. */
	struct list_head sibling, requests;
	u64 token;
	unsigned int expected;
	struct krping_hello reply;	/* to that token's request for datagrams */
	struct krping_listener *listener;

	struct krping_lane lane;
	struct krping_lane *lanes[KRPING_MAX_THREADS];
};

/* end.c */
struct krping_end *krping_end_create(struct krping_run *run, bool server);
void krping_end_show(struct krping_end *end);
void krping_end_hide(struct krping_end *end);
void krping_release_resources(struct krping_end *end);
void krping_end_destroy(struct krping_end *end);
int krping_use_device(struct krping_end *end, struct rdma_cm_id *id);
void krping_stop_run(struct krping_run *run, const char *by);

/* Loopback gives one result, and it is the client's. */
static inline bool krping_is_silent(const struct krping_end *end)
{
	return end->server && end->run->opts.role == KRPING_LOOPBACK;
}

/* priority.c */
void krping_lower_priority(struct krping_run *run);
void krping_restore_priority(struct krping_run *run);

/* memory.c */
bool krping_reserve(size_t bytes);
void krping_unreserve(size_t bytes);
int krping_charge(struct krping_end *end, u64 bytes);
u64 krping_estimate_queue_bytes(u32 entry_count, u32 entry_bytes);

/* scope.c */
void *krping_acquire(struct krping_end *end, size_t size, void (*release)(void *object));
void krping_enter(struct krping_end *end);
void krping_leave(struct krping_end *end);

static inline void *krping_alloc(struct krping_end *end, size_t size)
{
	return krping_acquire(end, size, NULL);
}

static inline struct krping_scope *krping_scope(struct krping_end *end)
{
	return &end->scopes[end->depth - 1];
}

/* failure.c */
int krping_record(struct krping_end *end, const struct krping_failure *failure);
__printf(5, 6) int krping_set_error(struct krping_end *end, enum krping_rank rank, int err,
				    enum krping_cause cause, const char *fmt, ...);
bool krping_get_kernel_report(u32 index, struct krping_failure *failure);
int krping_check_kernel_log(struct krping_end *end, u32 index);
int krping_verb_failed(struct krping_end *end, int err, const char *verb);
void krping_get_failure(struct krping_end *end, struct krping_failure *failure);
void krping_forgive(struct krping_end *end);
int krping_settle(struct krping_end *end);
u8 krping_errno_to_wire(int err);
int krping_errno_from_wire(u8 code);

#define krping_fail_as(end, rank, err, ...) \
	krping_set_error(end, rank, err, KRPING_CAUSE_DEFAULT, __VA_ARGS__)
#define krping_fail_cause(end, cause, ...) \
	krping_set_error(end, KRPING_ERROR_LOCAL, krping_get_cause_errno(cause), cause, __VA_ARGS__)
#define krping_fail(end, ...)		krping_fail_as(end, KRPING_ERROR_LOCAL, __VA_ARGS__)
#define krping_suspect(end, ...)	krping_fail_as(end, KRPING_ERROR_SECONDARY, __VA_ARGS__)

static inline int krping_errno(const struct krping_end *end)
{
	return READ_ONCE(end->failure.err);
}

/* threads.c */
#define KRPING_THREAD_BYTES	(THREAD_SIZE + sizeof(struct task_struct))

void krping_lane_init(struct krping_lane *lane, struct krping_end *end, unsigned int index);
int krping_thread_start(struct krping_thread *thread, struct krping_end *end);
void krping_thread_join(struct krping_thread *thread);
int krping_parallel(struct krping_end *end, int (*fn)(struct krping_lane *lane, void *context),
		    void *context, bool timed);

static inline struct krping_lane *krping_lane_at(struct krping_end *end, unsigned int index)
{
	/* Pairs with krping_lane_init(). */
	return index < KRPING_MAX_THREADS ? smp_load_acquire(&end->lanes[index]) : NULL;
}

#define krping_for_each_lane(end, i, lane)	for (i = 0; (lane = krping_lane_at(end, i)); i++)

#endif
