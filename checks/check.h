/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The kit that checks are written with. docs/bring-up.md shows how to add one.
 *
 * A check's function runs at both ends, and asks c->server which one it is at.
 * After its first failure every call of the kit does nothing, so it reads
 * straight through, with no tests of its own.
 */
#ifndef KRPING_CHECK_H
#define KRPING_CHECK_H

#include "fabric/fabric.h"

/* The end whose device a check judges. */
#define CLIENT		BIT(0)
#define SERVER		BIT(1)
#define BOTH		(CLIENT | SERVER)
/* It runs at the client alone, without a connection. */
#define ALONE		(BIT(2) | CLIENT)
/* It sets c->shape, and calls kc_connect() itself. */
#define OWN		BIT(3)
/* It is skipped unless both devices have these. */
#define IF_IB		BIT(4)		/* InfiniBand or RoCE */
#define IF_MR		BIT(5)
#define IF_SRQ		BIT(6)
#define IF_ATOMIC	(BIT(7) | IF_MR)
/* One of its verbs may take longer than the timeout, and no heartbeat goes out meanwhile. */
#define LENGTHY		BIT(8)

struct check;

struct check_row {
	const char *name;
	void (*run)(struct check *c);
	unsigned int flags;
	const char *needs;	/* an earlier check, whose failure would explain this one's */
	const char *rule;
	int variant;		/* for functions that serve several rows */
};

/* Each list ends with an empty row. */
extern const struct check_row kc_device_checks[], kc_connection_checks[], kc_send_checks[],
	kc_notify_checks[], kc_registration_checks[], kc_rdma_checks[], kc_protection_checks[],
	kc_teardown_checks[], kc_datagram_checks[];

/*
 * Each end has one arena, which starts out with a pattern that the other end
 * knows. Its first FLAT bytes are contiguous, and need no MR; scattered pages
 * follow. A check says what is to change, and all else must stay as it was.
 */
#define FLAT		SZ_64K
#define ARENA_PAGES	16

#define DEPTH		32
#define MAX_SGES	32
#define MAX_WORKS	(4 * DEPTH)

#define REMOTE_RW	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

/* For kc_breaks(): any status but success. */
#define ANY_REFUSAL	IB_WC_SUCCESS

struct check_cq {
	struct check *check;
	struct ib_cq *ib;
	atomic_t events, strangers;	/* calls of the handler, and those for another CQ */
	unsigned long async;
	bool managed;			/* by ib_alloc_cq() */
};

struct work {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
		struct ib_reg_wr reg;
		struct ib_ud_wr ud;
		struct ib_recv_wr recv;
	};
	struct ib_sge sge[MAX_SGES + 1];
	struct check *check;
	struct ib_qp *qp;
	struct check_cq *cq;
	bool is_receive;
	/* For a managed CQ. */
	struct ib_cqe cqe;
	struct ib_wc wc;
	bool done;
};

/* Bytes of an arena under a key. At the other end it has no MR. */
struct region {
	struct ib_mr *mr;
	struct ib_mr **handle;
	size_t offset;
	u32 len, key, lkey;
	u64 iova;
};

/* Zeros give the usual. */
struct shape {
	u32 depth, sges, max_inline, cq_entries, rd_atomic, rw_contexts;
	bool signal_all, srq, same_cqs, no_rnr_retry, managed;
	enum ib_poll_context context;
	int (*tune)(struct krping_conn *conn, struct rdma_conn_param *param);
};

struct check {
	struct krping_end *end;
	const struct check_row *row;
	bool server, iwarp;
	struct ib_device *device;
	const struct ib_device_attr *attrs;
	struct ib_pd *pd;
	u32 page;			/* the larger of the two ends' page sizes */
	u32 mtu;			/* the smaller of their MTUs */

	struct shape shape;
	struct krping_spec spec;
	struct krping_conn *conn;	/* the newest connection, with these */
	struct ib_qp *qp;
	struct ib_qp_cap cap;
	struct check_cq *scq, *rcq;
	struct ib_srq *srq;
	unsigned long srq_events;

	struct krping_buf *flat, *paged;
	u8 *expected;
	struct region read_sink;	/* the flat part, where READs need an MR */

	const char *enomem_attribute;	/* of a limit request that returned -ENOMEM */
	u32 enomem_value;

	struct ib_wc wc;		/* the last completion */
	u8 private_data[KRPING_PRIVATE_LEN];
	u32 works_used;
	struct work works[MAX_WORKS];
};

static inline bool kc_ok(const struct check *c)
{
	return !krping_errno(c->end);
}

/* The offset in the arena of scattered page @n. */
static inline size_t kc_page(const struct check *c, unsigned int n)
{
	return FLAT + (size_t)n * c->page;
}

/* kit.c: verdicts, waiting and connections */
#define kc_fail(c, ...)		krping_fail((c)->end, -EIO, __VA_ARGS__)
#define kc_skip(c, ...)		krping_fail((c)->end, KRPING_SKIP, __VA_ARGS__)
#define kc_expect(c, cond, ...)	do { if (kc_ok(c) && !(cond)) kc_fail(c, __VA_ARGS__); } while (0)
#define kc_equal(c, what, expected, seen) \
	do { if (kc_ok(c)) __kc_equal(c, what, expected, seen); } while (0)
#define kc_call(c, ...)		do { if (kc_ok(c)) krping_call((c)->end, __VA_ARGS__); } while (0)

#define kc_await(c, cond, what) do {						\
	if (kc_ok(c) && krping_wait_ms(&(c)->end->lane, cond,			\
				       KRPING_UNTIMED | KRPING_FOREVER,		\
				       kc_patience_ms(c), NULL) == -ETIME)	\
		kc_fail(c, "expected %s, saw none in %u ms", what, kc_patience_ms(c));\
} while (0)

void __kc_equal(struct check *c, const char *what, u64 expected, u64 seen);
unsigned int kc_patience_ms(const struct check *c);
void kc_meet(struct check *c);
void kc_pause(struct check *c);
u64 kc_swap(struct check *c, u64 value);
u32 kc_least(struct check *c, u32 value);
struct check_cq *kc_cq(struct check *c, u32 entries);
struct ib_pd *kc_pd(struct check *c);
struct ib_qp *kc_qp(struct check *c, struct ib_qp_init_attr *attr);
void kc_dial(struct check *c);
void kc_connect(struct check *c);
void kc_set_state(struct check *c, enum ib_qp_state state);
void kc_query(struct check *c, struct ib_qp *qp, struct ib_qp_attr *attr);

/* memory.c: the arena and regions */
void kc_arena(struct check *c);
void kc_arrived(struct check *c, size_t offset, size_t peers_offset, size_t len);
void kc_returned(struct check *c, size_t offset, size_t own_offset, size_t len);
void kc_holds(struct check *c, size_t offset, const void *data, size_t len);
void kc_store(struct check *c, size_t offset, const void *data, size_t len);
void kc_any(struct check *c, size_t offset, size_t len);
void kc_verify(struct check *c);
struct region kc_mr(struct check *c, struct ib_pd *pd, u32 pages);
int kc_map_sg(struct check *c, struct region *r, struct scatterlist *sg, int entries,
	      unsigned int *sg_offset, u32 page_size);
void kc_map(struct check *c, struct region *r, size_t offset, u32 len);
struct work *kc_reg_wr(struct check *c, struct region *r, int access);
struct work *kc_inv_wr(struct check *c, const struct region *r);
struct region kc_region(struct check *c, size_t offset, u32 len, int access);
void kc_share(struct check *c, struct region *r);
struct region kc_target(struct check *c, size_t offset, u32 len, int access);
void kc_dereg(struct check *c, struct region *r);

/* work.c: requests and completions */
struct work *kc_wr(struct check *c, enum ib_wr_opcode opcode);
struct work *kc_add(struct work *w, size_t offset, u32 len);
struct work *kc_add_via(struct work *w, const struct region *r, s64 at, u32 len);
struct work *kc_inline(struct work *w);
struct work *kc_quiet(struct work *w);
struct work *kc_then(struct work *first, struct work *next);
struct work *kc_send_wr(struct check *c, size_t offset, u32 len);
struct work *kc_recv_wr(struct check *c);
struct work *kc_rdma_wr(struct check *c, enum ib_wr_opcode opcode, size_t offset, u32 len,
			const struct region *target, s64 at);
struct work *kc_atomic_wr(struct check *c, enum ib_wr_opcode opcode, size_t offset,
			  const struct region *target, s64 at);
int kc_try_post(struct work *w, const void **bad);
struct work *kc_post(struct work *w);
struct work *kc_receive(struct check *c, size_t offset, u32 len);
void kc_ends(struct work *w);
void kc_ends_in(struct work *w, enum ib_wc_status status);
void kc_completes(struct work *w);
void kc_breaks(struct work *w, enum ib_wc_status on_ib);
void kc_run(struct work *w);
void kc_nothing_on(struct check *c, struct check_cq *cq);
void kc_message(struct check *c, size_t from, size_t to, u32 len);
u32 kc_edge_length(const struct check *c, unsigned int i);

#endif
