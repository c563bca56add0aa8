// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Group 7: accesses that must be denied. Each is aimed inside the arena, so a
 * driver that lets one through changes nothing but bytes that are compared.
 */
#include "checks/check.h"

#define OP_WRITE	IB_WR_RDMA_WRITE
#define OP_READ	IB_WR_RDMA_READ
#define OP_ATOMIC	IB_WR_ATOMIC_FETCH_AND_ADD

#define LEN	1000
#define ALL	(REMOTE_RW | IB_ACCESS_REMOTE_ATOMIC)

static size_t place(const struct check *c)
{
	return kc_page(c, 1) + 512;
}

static int rights(const struct check *c)
{
	return c->row->variant == OP_ATOMIC ? ALL : REMOTE_RW;
}

static struct work *access_wr(struct check *c, const struct region *r, s64 at, u32 len)
{
	struct work *w;

	if (c->row->variant != OP_ATOMIC)
		return kc_rdma_wr(c, c->row->variant, 64, len, r, at);
	w = kc_atomic_wr(c, OP_ATOMIC, 64, r, at);
	w->atomic.compare_add = 1;
	return w;
}

/* iWARP completes a WRITE before the peer has seen it. The SEND behind it must not arrive. */
static void denied(struct check *c, const struct region *r, s64 at, u32 len)
{
	bool by_send = c->iwarp && c->row->variant == OP_WRITE;
	struct work *w = NULL;

	if (c->server && by_send)
		w = kc_receive(c, 0, 1);
	kc_meet(c);
	if (c->server) {
		if (w)
			kc_ends(w);
		kc_expect(c, !w || c->wc.status,
			  "expected the WRITE to end the connection, saw the SEND behind it arrive");
		return;
	}
	w = access_wr(c, r, at, len);
	if (by_send)
		kc_post(kc_then(w, kc_send_wr(c, 0, 0)));
	else
		kc_breaks(kc_post(w), IB_WC_REM_ACCESS_ERR);
}

static struct region target(struct check *c)
{
	return kc_target(c, place(c), LEN, rights(c));
}

/* A driver that caches a key must drop it, so the key is used once while it is good. */
static struct region used_target(struct check *c)
{
	struct region r = target(c);

	if (c->server)
		kc_arrived(c, r.offset + 500, 500, 8);
	else
		kc_run(kc_rdma_wr(c, OP_WRITE, 500, 8, &r, 500));
	kc_message(c, 0, 0, 0);
	return r;
}

static void no_right(struct check *c)
{
	int right = c->row->variant == OP_READ ? IB_ACCESS_REMOTE_READ :
		    c->row->variant == OP_WRITE ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_ATOMIC;
	struct region r = kc_target(c, place(c), LEN, rights(c) & ~right);

	denied(c, &r, 0, 64);
}

static void right_withdrawn(struct check *c)
{
	struct region r = used_target(c);

	if (c->server) {
		kc_run(kc_inv_wr(c, &r));
		kc_run(kc_reg_wr(c, &r, IB_ACCESS_LOCAL_WRITE));
	}
	kc_share(c, &r);
	denied(c, &r, 0, 64);
}

static void past_end(struct check *c)
{
	struct region r = target(c);

	denied(c, &r, c->row->variant == OP_ATOMIC ? LEN : LEN - 63, 64);
}

static void before_start(struct check *c)
{
	struct region r = target(c);

	denied(c, &r, -1, 64);
}

static void high_bits(struct check *c)
{
	struct region r = target(c);

	denied(c, &r, BIT_ULL(32), 64);
}

static void wraps(struct check *c)
{
	struct region r = target(c);

	denied(c, &r, -r.iova - 32, 64);
}

static void shrunk(struct check *c)
{
	struct region r = used_target(c);

	if (c->server) {
		kc_run(kc_inv_wr(c, &r));
		kc_map(c, &r, place(c), 100);
		kc_run(kc_reg_wr(c, &r, REMOTE_RW));
	}
	kc_share(c, &r);
	denied(c, &r, 200, 64);
}

static void invalidated(struct check *c)
{
	struct region r = used_target(c);

	if (c->server)
		kc_run(kc_inv_wr(c, &r));
	denied(c, &r, 0, 64);
}

static struct work *send_invalidate(struct check *c, u32 key)
{
	struct work *w = c->server ? kc_receive(c, 0, 1) : kc_wr(c, IB_WR_SEND_WITH_INV);

	kc_meet(c);
	if (c->server)
		return w;
	w->wr.ex.invalidate_rkey = key;
	return kc_post(w);
}

static void invalidated_by_peer(struct check *c)
{
	struct region r = used_target(c);

	kc_completes(send_invalidate(c, r.key));
	denied(c, &r, 0, 64);
}

static void stale_key(struct check *c)
{
	struct region r = used_target(c);

	if (c->server) {
		kc_run(kc_inv_wr(c, &r));
		kc_run(kc_reg_wr(c, &r, REMOTE_RW));
	}
	denied(c, &r, 0, 64);
}

static void unregistered(struct check *c)
{
	struct region r = {};

	if (c->server) {
		r = kc_mr(c, c->pd, 1);
		kc_map(c, &r, place(c), LEN);
	}
	kc_share(c, &r);
	denied(c, &r, 0, 64);
}

static void deregistered(struct check *c)
{
	struct region r = used_target(c);

	if (c->server)
		kc_dereg(c, &r);
	denied(c, &r, 0, 64);
}

/* Registers a region at @owner through a QP of a second PD, and returns to the first QP. */
static struct region foreign_region(struct check *c, bool owner)
{
	struct check_cq *scq = c->scq, *rcq = c->rcq;
	struct ib_qp *qp = c->qp;
	struct ib_pd *pd = c->pd;
	struct region r = {};

	c->pd = kc_pd(c);
	kc_connect(c);
	if (owner)
		r = kc_region(c, place(c), LEN, REMOTE_RW);
	c->pd = pd;
	c->qp = qp;
	c->scq = scq;
	c->rcq = rcq;
	return r;
}

static void other_pd(struct check *c)
{
	struct region r = foreign_region(c, c->server);

	kc_share(c, &r);
	denied(c, &r, 0, 64);
}

/* Returns whether @w was posted. -ENOMEM means a full queue, and is no denial of the access. */
static bool post_invalid_wr(struct work *w)
{
	int err = kc_try_post(w, NULL);

	if (err == -ENOMEM)
		kc_skip(w->check, "the driver found no memory for the WR");
	return !err;
}

static void misaligned(struct check *c)
{
	struct region r = target(c);
	struct work *w = access_wr(c, &r, 4, 8);

	if (!c->server && post_invalid_wr(w))
		kc_ends_in(w, IB_WC_REM_INV_REQ_ERR);
}

/* The SEND may be acknowledged before the key is looked at, so only the receiver can tell. */
static void invalidate_other_pd(struct check *c)
{
	struct region r = foreign_region(c, c->server);
	struct work *w;

	kc_share(c, &r);
	w = send_invalidate(c, r.key);
	if (c->server)
		kc_breaks(w, ANY_REFUSAL);
}

/* The client's SEND must not get as far as the server's receive. */
static void send_denied(struct check *c, const struct region *r, s64 at)
{
	struct work *w = c->server ? kc_receive(c, 0, 64) :
				     kc_add_via(kc_wr(c, IB_WR_SEND), r, at, 64);

	kc_meet(c);
	if (!c->server && post_invalid_wr(w))
		kc_breaks(w, ANY_REFUSAL);
}

static struct region at_client(struct check *c, int access)
{
	return c->server ? (struct region){} : kc_region(c, place(c), LEN, access);
}

static void lkey_past_end(struct check *c)
{
	struct region r = at_client(c, 0);

	send_denied(c, &r, LEN - 63);
}

static void lkey_invalidated(struct check *c)
{
	struct region r = at_client(c, 0);

	if (!c->server)
		kc_run(kc_inv_wr(c, &r));
	send_denied(c, &r, 0);
}

static void lkey_stale(struct check *c)
{
	struct region r = at_client(c, 0), old = r;

	if (!c->server) {
		kc_run(kc_inv_wr(c, &r));
		kc_run(kc_reg_wr(c, &r, 0));
	}
	send_denied(c, &old, 0);
}

static void lkey_other_pd(struct check *c)
{
	struct region r = foreign_region(c, !c->server);

	send_denied(c, &r, 0);
}

/* The variant is the region's rights. With them, the receive reaches one byte too far. */
static void receive_denied(struct check *c)
{
	s64 at = c->row->variant ? LEN - 63 : 0;
	struct region r;
	struct work *w;

	if (!c->server) {
		kc_meet(c);
		kc_post(kc_send_wr(c, 0, 64));
		return;
	}
	r = kc_region(c, place(c), LEN, c->row->variant);
	w = kc_post(kc_add_via(kc_recv_wr(c), &r, at, 64));
	kc_meet(c);
	kc_breaks(w, ANY_REFUSAL);
	/* What lies inside a writable region may have been filled. */
	if (c->row->variant)
		kc_any(c, r.offset + at, 63);
}

static void read_sink_read_only(struct check *c)
{
	struct region r = target(c), sink = at_client(c, 0);
	struct work *w = kc_add_via(kc_wr(c, OP_READ), &sink, 0, 64);

	w->rdma.remote_addr = r.iova;
	w->rdma.rkey = r.key;
	if (!c->server && post_invalid_wr(w))
		kc_breaks(w, ANY_REFUSAL);
}

static void register_valid(struct check *c)
{
	struct region r = at_client(c, REMOTE_RW);

	if (!c->server)
		kc_breaks(kc_post(kc_reg_wr(c, &r, REMOTE_RW)), ANY_REFUSAL);
}

#define W	"rdma.write"
#define R	"rdma.read"
#define SOURCE	"registration.source"
#define GUARD	(SERVER | IF_MR)

const struct check_row kc_protection_checks[] = {
	{ "protection.write_no_right", no_right, GUARD, W,
	  "A WRITE without its right is denied", OP_WRITE },
	{ "protection.read_no_right", no_right, GUARD, R,
	  "A READ without its right is denied", OP_READ },
	{ "protection.write_right_withdrawn", right_withdrawn, GUARD, W,
	  "A WRITE whose right a new registration dropped is denied", OP_WRITE },
	{ "protection.read_right_withdrawn", right_withdrawn, GUARD, R,
	  "A READ whose right a new registration dropped is denied", OP_READ },
	{ "protection.write_past_end", past_end, GUARD, W,
	  "A WRITE that ends one byte past its region is denied", OP_WRITE },
	{ "protection.read_past_end", past_end, GUARD, R,
	  "A READ that ends one byte past its region is denied", OP_READ },
	{ "protection.write_before_start", before_start, GUARD, W,
	  "A WRITE that begins one byte before its region is denied", OP_WRITE },
	{ "protection.read_before_start", before_start, GUARD, R,
	  "A READ that begins one byte before its region is denied", OP_READ },
	{ "protection.write_high_address_bits", high_bits, GUARD, W,
	  "A WRITE 4 GiB away from its region is denied", OP_WRITE },
	{ "protection.read_high_address_bits", high_bits, GUARD, R,
	  "A READ 4 GiB away from its region is denied", OP_READ },
	{ "protection.write_address_wraps", wraps, GUARD, W,
	  "A WRITE whose end wraps around to 0 is denied", OP_WRITE },
	{ "protection.read_address_wraps", wraps, GUARD, R,
	  "A READ whose end wraps around to 0 is denied", OP_READ },
	{ "protection.write_shrunk_region", shrunk, GUARD, W,
	  "A WRITE to bytes that a new mapping dropped is denied", OP_WRITE },
	{ "protection.read_shrunk_region", shrunk, GUARD, R,
	  "A READ to bytes that a new mapping dropped is denied", OP_READ },
	{ "protection.write_invalidated", invalidated, GUARD, W,
	  "A WRITE after LOCAL_INV is denied", OP_WRITE },
	{ "protection.read_invalidated", invalidated, GUARD, R,
	  "A READ after LOCAL_INV is denied", OP_READ },
	{ "protection.write_invalidated_by_peer", invalidated_by_peer, GUARD, W,
	  "A WRITE after SEND_WITH_INV is denied", OP_WRITE },
	{ "protection.read_invalidated_by_peer", invalidated_by_peer, GUARD, R,
	  "A READ after SEND_WITH_INV is denied", OP_READ },
	{ "protection.write_stale_key", stale_key, GUARD, W,
	  "A WRITE with the region's previous key is denied", OP_WRITE },
	{ "protection.read_stale_key", stale_key, GUARD, R,
	  "A READ with the region's previous key is denied", OP_READ },
	{ "protection.write_unregistered", unregistered, GUARD, W,
	  "A WRITE to a region that is only mapped is denied", OP_WRITE },
	{ "protection.read_unregistered", unregistered, GUARD, R,
	  "A READ to a region that is only mapped is denied", OP_READ },
	{ "protection.write_deregistered", deregistered, GUARD, W,
	  "A WRITE after ib_dereg_mr is denied", OP_WRITE },
	{ "protection.read_deregistered", deregistered, GUARD, R,
	  "A READ after ib_dereg_mr is denied", OP_READ },
	{ "protection.write_other_pd", other_pd, GUARD, W,
	  "A WRITE with a key of another PD is denied", OP_WRITE },
	{ "protection.read_other_pd", other_pd, GUARD, R,
	  "A READ with a key of another PD is denied", OP_READ },
	{ "protection.atomic_no_right", no_right, SERVER | IF_ATOMIC, "rdma.atomic_fetch_add",
	  "An atomic without its right is denied", OP_ATOMIC },
	{ "protection.atomic_past_end", past_end, SERVER | IF_ATOMIC, "rdma.atomic_fetch_add",
	  "An atomic just past its region is denied", OP_ATOMIC },
	{ "protection.atomic_misaligned", misaligned, SERVER | IF_ATOMIC, "rdma.atomic_fetch_add",
	  "An atomic that is not aligned to 8 bytes is denied", OP_ATOMIC },
	{ "protection.invalidate_other_pd", invalidate_other_pd, GUARD,
	  "registration.remote_invalidate", "A peer cannot invalidate a key of another PD" },
	{ "protection.lkey_past_end", lkey_past_end, CLIENT | IF_MR, SOURCE,
	  "A SEND that reads one byte past its region is denied" },
	{ "protection.lkey_invalidated", lkey_invalidated, CLIENT | IF_MR, SOURCE,
	  "A SEND from an invalidated region is denied" },
	{ "protection.lkey_stale", lkey_stale, CLIENT | IF_MR, SOURCE,
	  "A SEND with the region's previous lkey is denied" },
	{ "protection.lkey_other_pd", lkey_other_pd, CLIENT | IF_MR, SOURCE,
	  "A SEND with an lkey of another PD is denied" },
	{ "protection.receive_read_only", receive_denied, GUARD, "registration.sink",
	  "A receive into a region without LOCAL_WRITE is denied", 0 },
	{ "protection.receive_past_end", receive_denied, GUARD, "registration.sink",
	  "A receive does not write past its region", IB_ACCESS_LOCAL_WRITE },
	{ "protection.read_sink_read_only", read_sink_read_only, CLIENT | IF_MR, R,
	  "A READ into a region without LOCAL_WRITE is denied" },
	{ "protection.register_valid", register_valid, CLIENT | IF_MR, "registration.register",
	  "A region that is valid cannot be registered again" },
	{}
};
