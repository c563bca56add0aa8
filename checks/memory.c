// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The arena, what it is expected to hold, and regions of it. */
#include "checks/check.h"
#include "lib/pattern.h"

static size_t arena_size(const struct check *c)
{
	return kc_page(c, ARENA_PAGES);
}

/* Turns @offset in the arena into one in the buffer that is returned. */
static struct krping_buf *locate(struct check *c, size_t *offset)
{
	if (*offset < FLAT)
		return c->flat;
	*offset -= FLAT;
	return c->paged;
}

void kc_arena(struct check *c)
{
	if (!kc_ok(c))
		return;
	c->expected = krping_alloc(c->end, arena_size(c));
	c->flat = krping_buf_create(c->end, FLAT, KRPING_BUF_CONTIGUOUS);
	c->paged = krping_buf_create(c->end, arena_size(c) - FLAT, KRPING_BUF_SCATTERED);
	if (!c->expected || !c->flat || !c->paged)
		return;
	krping_pattern_fill(c->expected, arena_size(c), krping_pattern_seed(c->server, 0));
	krping_buf_write(c->flat, 0, c->expected, FLAT);
	krping_buf_write(c->paged, 0, c->expected + FLAT, c->paged->len);
}

static void expect_pattern(struct check *c, size_t offset, bool of_server, size_t from, size_t len)
{
	u64 seed = krping_pattern_seed(of_server, 0);

	if (!kc_ok(c) || WARN_ON_ONCE(offset + len > arena_size(c)))
		return;
	while (len--)
		c->expected[offset++] = krping_pattern_byte(seed, from++);
}

/* These bytes are to hold what the peer's arena began with at @peers_offset. */
void kc_arrived(struct check *c, size_t offset, size_t peers_offset, size_t len)
{
	expect_pattern(c, offset, !c->server, peers_offset, len);
}

/* The same for bytes of our own that have been to the peer and back. */
void kc_returned(struct check *c, size_t offset, size_t own_offset, size_t len)
{
	expect_pattern(c, offset, c->server, own_offset, len);
}

void kc_holds(struct check *c, size_t offset, const void *data, size_t len)
{
	if (kc_ok(c))
		memcpy(c->expected + offset, data, len);
}

void kc_store(struct check *c, size_t offset, const void *data, size_t len)
{
	struct krping_buf *buf;

	if (!kc_ok(c))
		return;
	kc_holds(c, offset, data, len);
	buf = locate(c, &offset);
	krping_buf_write(buf, offset, data, len);
}

/* Whatever these bytes hold now is right. */
void kc_any(struct check *c, size_t offset, size_t len)
{
	struct krping_buf *buf;
	size_t at = offset;

	if (!kc_ok(c))
		return;
	buf = locate(c, &at);
	krping_buf_read(buf, at, c->expected + offset, len);
}

static void verify_part(struct check *c, struct krping_buf *buf, size_t base)
{
	const u8 *data = krping_buf_open(buf, 0, buf->len), *expected = c->expected + base;
	u64 seed = krping_pattern_seed(c->server, 0);
	size_t at, first = 0, wrong = 0;

	if (memcmp(data, expected, buf->len))
		for (at = buf->len; at--; )
			if (data[at] != expected[at]) {
				first = at;
				wrong++;
			}
	if (wrong)
		krping_fail(c->end, -EBADMSG,
			    "expected the byte at offset %zu to %s 0x%02x, saw 0x%02x; %zu in all differ",
			    base + first,
			    expected[first] == krping_pattern_byte(seed, base + first) ? "stay" :
			    "become",
			    expected[first], data[first], wrong);
	krping_buf_close(buf, 0, buf->len);
}

/* Only while the device is not writing. Every check ends with this. */
void kc_verify(struct check *c)
{
	if (kc_ok(c))
		verify_part(c, c->flat, 0);
	if (kc_ok(c))
		verify_part(c, c->paged, FLAT);
}

static void release_mr(void *object)
{
	struct ib_mr *mr = *(struct ib_mr **)object;

	if (mr)
		ib_dereg_mr(mr);
}

struct region kc_mr(struct check *c, struct ib_pd *pd, u32 pages)
{
	struct region r = {};

	if (kc_ok(c))
		r.handle = krping_acquire(c->end, sizeof(*r.handle), release_mr);
	if (!r.handle)
		return r;
	r.mr = krping_create(c->end, ib_alloc_mr, pd, IB_MR_TYPE_MEM_REG, pages);
	*r.handle = r.mr;
	if (r.mr) {
		r.key = r.mr->rkey;
		r.lkey = r.mr->lkey;
	}
	return r;
}

/* Returns how many entries were taken. */
int kc_map_sg(struct check *c, struct region *r, struct scatterlist *sg, int entries,
	      unsigned int *sg_offset, u32 page_size)
{
	u64 start = sg_dma_address(sg) + (sg_offset ? *sg_offset : 0);
	int taken;

	if (!kc_ok(c))
		return 0;
	taken = krping_try(ib_map_mr_sg(r->mr, sg, entries, sg_offset, page_size));
	kc_expect(c, taken > 0, "expected ib_map_mr_sg to take entries, saw it return %d", taken);
	/* Neither is shown, since they may be kernel addresses. */
	kc_expect(c, r->mr->iova == start,
		  "expected iova to be the first byte's address, saw another");
	r->iova = KRPING_IOVA + (start & (page_size - 1));
	r->len = r->mr->length;
	r->mr->iova = r->iova;
	return taken;
}

void kc_map(struct check *c, struct region *r, size_t offset, u32 len)
{
	struct scatterlist *sg;
	struct krping_buf *buf;
	int entries;

	r->offset = offset;
	sg = kc_ok(c) ? krping_alloc(c->end, (len / PAGE_SIZE + 2) * sizeof(*sg)) : NULL;
	if (!sg)
		return;
	buf = locate(c, &offset);
	entries = krping_buf_sg(buf, offset, len, sg);
	kc_equal(c, "the number of entries mapped", entries,
		 kc_map_sg(c, r, sg, entries, NULL, PAGE_SIZE));
	kc_equal(c, "the MR's length", len, r->len);
}

/* Gives the region its next key. */
struct work *kc_reg_wr(struct check *c, struct region *r, int access)
{
	struct work *w = kc_wr(c, IB_WR_REG_MR);

	if (!kc_ok(c))
		return w;
	ib_update_fast_reg_key(r->mr, ib_inc_rkey(r->mr->rkey));
	r->key = r->mr->rkey;
	r->lkey = r->mr->lkey;
	w->reg.mr = r->mr;
	w->reg.key = r->key;
	w->reg.access = access;
	return w;
}

struct work *kc_inv_wr(struct check *c, const struct region *r)
{
	struct work *w = kc_wr(c, IB_WR_LOCAL_INV);

	w->wr.ex.invalidate_rkey = r->key;
	return w;
}

/* Registered and ready, at this end. */
struct region kc_region(struct check *c, size_t offset, u32 len, int access)
{
	struct region r = kc_mr(c, c->pd, DIV_ROUND_UP(offset % PAGE_SIZE + len, PAGE_SIZE));

	kc_map(c, &r, offset, len);
	kc_run(kc_reg_wr(c, &r, access));
	return r;
}

/* The client learns the server's key and address. */
void kc_share(struct check *c, struct region *r)
{
	u64 facts[] = { c->server ? r->iova : 0, c->server ? r->key : 0 };

	if (!kc_ok(c) || krping_swap(c->end, facts, ARRAY_SIZE(facts)) || c->server)
		return;
	r->iova = facts[0];
	r->key = facts[1];
}

/* A region at the server, which both ends know. */
struct region kc_target(struct check *c, size_t offset, u32 len, int access)
{
	struct region r = { .offset = offset, .len = len };

	if (c->server)
		r = kc_region(c, offset, len, access);
	kc_share(c, &r);
	return r;
}

void kc_dereg(struct check *c, struct region *r)
{
	int err;

	if (!kc_ok(c))
		return;
	*r->handle = NULL;
	err = ib_dereg_mr(r->mr);
	kc_expect(c, !err, "expected ib_dereg_mr to succeed, saw %pe", ERR_PTR(err));
}
