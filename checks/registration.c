// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 5: mapping, registering and invalidating. Data proves each key, by SEND or WRITE. */
#include "checks/check.h"

#define MAX_LIST	4096

enum { REACHED, ENFORCED };

static void copy_entry(struct scatterlist *to, struct scatterlist *from)
{
	sg_set_page(to, sg_page(from), from->length, from->offset);
	sg_dma_address(to) = sg_dma_address(from);
	sg_dma_len(to) = sg_dma_len(from);
}

static int try_alloc_mr(struct check *c, u32 page_count)
{
	struct ib_mr *mr = ib_alloc_mr(c->pd, IB_MR_TYPE_MEM_REG, page_count);

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	ib_dereg_mr(mr);
	return 0;
}

/* Whether two MRs of @page_count pages can exist at the same time. */
static bool can_alloc_two_mrs(struct check *c, u32 page_count)
{
	struct ib_mr *mr = ib_alloc_mr(c->pd, IB_MR_TYPE_MEM_REG, page_count);
	int err;

	if (IS_ERR(mr))
		return false;
	err = try_alloc_mr(c, page_count);
	ib_dereg_mr(mr);
	return !err;
}

static void max_pages(struct check *c)
{
	u32 limit = c->attrs->max_fast_reg_page_list_len, asked = limit + c->row->variant;
	bool has_memory = false;
	int err;

	if (limit > SZ_1M) {
		kc_skip(c, "a list of %u pages is as good as endless", limit);
		return;
	}
	err = try_alloc_mr(c, asked);
	/*
	 * siw enforces its limit with -ENOMEM. Accept that errno only if the driver has memory
	 * for twice the limit, and then refuses the same request again.
	 */
	if (err == -ENOMEM && c->row->variant == ENFORCED && limit)
		has_memory = can_alloc_two_mrs(c, limit);
	if (has_memory)
		err = try_alloc_mr(c, asked);
	if (err == -ENOMEM && !has_memory)
		kc_skip(c, "the driver found no memory for %u pages", asked);
	else if (c->row->variant == ENFORCED)
		kc_expect(c, err, "expected %u pages to be refused, saw an MR", asked);
	else
		kc_expect(c, !err, "expected an MR of %u pages, saw %pe", asked, ERR_PTR(err));
}

static void distinct_keys(struct check *c)
{
	u32 keys[16];
	int i, j;

	for (i = 0; i < ARRAY_SIZE(keys); i++) {
		keys[i] = kc_mr(c, c->pd, 1).key >> 8;
		for (j = 0; j < i; j++)
			kc_expect(c, keys[i] != keys[j], "expected a new key, saw index %#x again",
				  keys[i]);
	}
}

static void map(struct check *c)
{
	struct region r = kc_mr(c, c->pd, 4);

	kc_map(c, &r, kc_page(c, 1) + 100, 3 * PAGE_SIZE);
	kc_equal(c, "page_size", PAGE_SIZE, r.mr->page_size);
}

/* A driver may round the list up, so the MR is offered far more than it was made for. */
static void map_partial(struct check *c)
{
	struct scatterlist *sg = krping_alloc(c->end, MAX_LIST * sizeof(*sg));
	struct region r = kc_mr(c, c->pd, 2);
	struct scatterlist page;
	int i, taken;

	if (!kc_ok(c))
		return;
	krping_buf_sg(c->paged, 0, PAGE_SIZE, &page);
	sg_init_table(sg, MAX_LIST);
	for (i = 0; i < MAX_LIST; i++)
		copy_entry(&sg[i], &page);
	taken = kc_map_sg(c, &r, sg, MAX_LIST, NULL, PAGE_SIZE);
	kc_expect(c, taken >= 2 && taken < MAX_LIST,
		  "expected an MR of 2 pages to take a few of %d, saw it take %d", MAX_LIST, taken);
	kc_equal(c, "the MR's length", taken * PAGE_SIZE, r.len);
}

static void map_gap(struct check *c)
{
	struct region r = kc_mr(c, c->pd, 4);
	struct scatterlist sg[3];

	krping_buf_sg(c->paged, 0, 3 * PAGE_SIZE, sg);
	sg[1].length -= 8;
	sg_dma_len(&sg[1]) = PAGE_SIZE - 8;
	kc_equal(c, "the number of entries mapped", 2, kc_map_sg(c, &r, sg, 3, NULL, PAGE_SIZE));
	kc_equal(c, "the MR's length", 2 * PAGE_SIZE - 8, r.len);
}

/* The client sends @len bytes through its region, and the server sees which they are. */
static void send_through(struct check *c, struct work *before, struct region *r, u32 at, u32 len)
{
	struct work *w;

	if (c->server) {
		w = kc_receive(c, 0, len);
		kc_meet(c);
		kc_completes(w);
		kc_arrived(c, 0, r->offset + at, len);
		return kc_verify(c);
	}
	kc_meet(c);
	w = kc_add_via(kc_wr(c, IB_WR_SEND), r, at, len);
	kc_run(before ? kc_then(before, w) : w);
}

static struct region at_client(struct check *c, size_t offset, u32 len, int access)
{
	return c->server ? (struct region){ .offset = offset } : kc_region(c, offset, len, access);
}

static void reg_completion(struct check *c)
{
	at_client(c, kc_page(c, 0), 64, REMOTE_RW);
	if (!c->server)
		kc_equal(c, "opcode", IB_WC_REG_MR, c->wc.opcode);
}

static void source(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 1000, 0);

	send_through(c, NULL, &r, 0, 1000);
}

static void sink(struct check *c)
{
	struct region r = {};
	struct work *w;

	if (c->server)
		r = kc_region(c, kc_page(c, 1) - 300, 10000, IB_ACCESS_LOCAL_WRITE);
	w = c->server ? kc_post(kc_add_via(kc_recv_wr(c), &r, 7, 9993)) : kc_send_wr(c, 0, 9993);
	kc_meet(c);
	kc_completes(c->server ? w : kc_post(w));
	if (c->server)
		kc_arrived(c, r.offset + 7, 0, 9993);
}

static void scattered(struct check *c)
{
	u32 page, len = ARENA_PAGES * c->page;
	struct region r = at_client(c, kc_page(c, 0), len, 0);

	for (page = 1; page < ARENA_PAGES; page += 2)
		send_through(c, NULL, &r, page * c->page - 100, 200);
	send_through(c, NULL, &r, len - FLAT, FLAT);
}

static void page_offset(struct check *c)
{
	const u32 offsets[] = { 1, 511, c->page / 2, c->page - 1 };
	struct region r;
	int i;

	for (i = 0; i < ARRAY_SIZE(offsets); i++) {
		r = at_client(c, kc_page(c, i) + offsets[i], c->page + 4000, 0);
		send_through(c, NULL, &r, 0, 100);
		send_through(c, NULL, &r, c->page - 4000, 8000);
	}
}

static void contiguous(struct check *c)
{
	struct region r = at_client(c, 700, 50000, 0);

	send_through(c, NULL, &r, 0, 50000);
}

static void sg_offset(struct check *c)
{
	struct region r = { .offset = kc_page(c, 0) + 300 };
	unsigned int skip = 300;
	struct scatterlist sg[2];

	if (!c->server) {
		r = kc_mr(c, c->pd, 2);
		krping_buf_sg(c->paged, 0, 2 * PAGE_SIZE, sg);
		kc_map_sg(c, &r, sg, 2, &skip, PAGE_SIZE);
		kc_equal(c, "the MR's length", 2 * PAGE_SIZE - 300, r.len);
		kc_run(kc_reg_wr(c, &r, 0));
	}
	send_through(c, NULL, &r, 0, 5000);
}

static void page_sizes(struct check *c)
{
	u64 peers = kc_swap(c, c->attrs->page_size_cap);
	u64 sizes = c->server ? peers : c->attrs->page_size_cap;
	struct scatterlist sg;
	struct region r;
	u32 size, start = 11;

	if (!(sizes & GENMASK_ULL(ilog2(SZ_2M), ilog2(SZ_512))))
		kc_skip(c, "page_size_cap=%#llx has no page size from 512 bytes to 2 MiB", sizes);
	for (size = SZ_512; size <= SZ_2M; size *= 2) {
		if (!(sizes & size))
			continue;
		r = (struct region){ .offset = 5000 };
		if (!c->server) {
			r = kc_mr(c, c->pd, 40000 / size + 2);
			krping_buf_sg(c->flat, 5000, 40000, &sg);
			kc_map_sg(c, &r, &sg, 1, NULL, size);
			kc_equal(c, "the MR's length", 40000, r.len);
			kc_run(kc_reg_wr(c, &r, 0));
		}
		send_through(c, NULL, &r, start, 40000 - start);
		/* The next SEND has to change the receive buffer. */
		start++;
	}
}

static void high_iova(struct check *c)
{
	struct region r = { .offset = kc_page(c, 0) };

	if (!c->server) {
		r = kc_mr(c, c->pd, 2);
		kc_map(c, &r, kc_page(c, 0), 2 * PAGE_SIZE);
		/* The second page begins where 32 bits carry. */
		r.iova = 0x7654321100000000ULL - PAGE_SIZE;
		if (r.mr)
			r.mr->iova = r.iova;
		kc_run(kc_reg_wr(c, &r, 0));
	}
	send_through(c, NULL, &r, 0, SZ_8K);
}

/* All entries but the last are page 0, so only the right one gives page 1. */
static void longest_list(struct check *c)
{
	u32 i, count = min_t(u32, c->attrs->max_fast_reg_page_list_len, MAX_LIST);
	struct scatterlist *sg = krping_alloc(c->end, count * sizeof(*sg)), page;
	struct region r = {};

	if (!c->server && !count)
		kc_skip(c, "max_fast_reg_page_list_len is 0");
	if (!c->server && kc_ok(c)) {
		r = kc_mr(c, c->pd, count);
		sg_init_table(sg, count);
		for (i = 0; i < count; i++) {
			krping_buf_sg(c->paged, i == count - 1 ? c->page : 0, PAGE_SIZE, &page);
			copy_entry(&sg[i], &page);
		}
		kc_equal(c, "the number of entries mapped", count,
			 kc_map_sg(c, &r, sg, count, NULL, PAGE_SIZE));
		kc_run(kc_reg_wr(c, &r, 0));
		r.iova += (u64)(count - 1) * PAGE_SIZE;
	}
	r.offset = kc_page(c, 1);
	send_through(c, NULL, &r, 0, SZ_4K);
}

static void in_chain(struct check *c)
{
	struct region r = { .offset = kc_page(c, 0) };
	struct work *reg = NULL;

	if (!c->server) {
		r = kc_mr(c, c->pd, 1);
		kc_map(c, &r, kc_page(c, 0), 500);
		reg = kc_quiet(kc_reg_wr(c, &r, 0));
	}
	send_through(c, reg, &r, 0, 500);
}

static void other_qp(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 500, 0);

	kc_connect(c);
	send_through(c, NULL, &r, 0, 500);
}

static void invalidate(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 64, c->row->variant);

	if (c->server)
		return;
	kc_run(kc_inv_wr(c, &r));
	kc_equal(c, "opcode", IB_WC_LOCAL_INV, c->wc.opcode);
}

/* Invalidates and registers in one chain, which the caller posts. */
static struct work *renew(struct check *c, struct region *r, int access)
{
	struct work *inv = kc_quiet(kc_inv_wr(c, r));

	return kc_then(inv, kc_reg_wr(c, r, access));
}

static void without_remap(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 1) - 100, 3000, 0);
	int i;

	for (i = 0; i < 3; i++) {
		if (!c->server) {
			kc_run(kc_inv_wr(c, &r));
			kc_run(kc_reg_wr(c, &r, 0));
		}
		send_through(c, NULL, &r, i, 2000);
	}
}

static void remap(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 3 * c->page, 0);
	int i;

	for (i = 1; i < 4; i++) {
		r.offset = kc_page(c, 3 * i) + 77 * i;
		if (!c->server) {
			kc_run(kc_inv_wr(c, &r));
			kc_map(c, &r, r.offset, 2000 * i);
			kc_run(kc_reg_wr(c, &r, 0));
		}
		send_through(c, NULL, &r, 0, 2000 * i);
	}
}

/* The consumer has moved on to later keys before the device sees the first. */
static void queued_keys(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 500, REMOTE_RW);
	struct work *first = NULL;
	int i;

	for (i = 0; i < 4 && !c->server; i++)
		first = first ? kc_then(first, renew(c, &r, REMOTE_RW)) : renew(c, &r, REMOTE_RW);
	send_through(c, first, &r, 0, 500);
}

static void key_cycle(struct check *c)
{
	struct region r = at_client(c, kc_page(c, 0), 500, REMOTE_RW);
	struct work *works[DEPTH];
	int round, i;

	for (round = 0; round < 256 / DEPTH + 1; round++) {
		for (i = 0; i < DEPTH && c->server; i++)
			works[i] = kc_receive(c, i, 1);
		kc_meet(c);
		for (i = 0; i < DEPTH; i++) {
			if (c->server) {
				kc_completes(works[i]);
				kc_arrived(c, i, r.offset + round + i, 1);
				continue;
			}
			works[i] = renew(c, &r, REMOTE_RW);
			kc_run(kc_then(works[i],
				       kc_add_via(kc_wr(c, IB_WR_SEND), &r, round + i, 1)));
		}
		kc_verify(c);
	}
}

static void remote_invalidate(struct check *c)
{
	struct region r = kc_target(c, kc_page(c, 0), 500, REMOTE_RW);
	struct work *w = c->server ? kc_receive(c, 0, 64) : kc_send_wr(c, 0, 64);

	kc_meet(c);
	if (!c->server) {
		w->wr.opcode = IB_WR_SEND_WITH_INV;
		w->wr.ex.invalidate_rkey = r.key;
		return kc_run(w);
	}
	kc_completes(w);
	kc_arrived(c, 0, 0, 64);
	if (c->row->variant)
		return kc_run(kc_reg_wr(c, &r, REMOTE_RW));
	kc_expect(c, c->wc.wc_flags & IB_WC_WITH_INVALIDATE,
		  "expected IB_WC_WITH_INVALIDATE, saw flags %#x", c->wc.wc_flags);
	kc_equal(c, "invalidate_rkey", r.key, c->wc.ex.invalidate_rkey);
}

static void deregister(struct check *c)
{
	struct region other = at_client(c, kc_page(c, 1), 500, 0);
	struct region r = at_client(c, kc_page(c, 0), 500, REMOTE_RW);

	if (!c->server)
		kc_dereg(c, &r);
	send_through(c, NULL, &other, 0, 500);
}

#define MAP	"registration.map"
#define SOURCE	"registration.source"
#define INV	"registration.invalidate"

const struct check_row kc_registration_checks[] = {
	{ "registration.distinct_keys", distinct_keys, ALONE | IF_MR, NULL,
	  "Each MR has a key index of its own" },
	{ "registration.max_pages_reached", max_pages, ALONE | IF_MR, "registration.distinct_keys",
	  "An MR can have max_fast_reg_page_list_len pages", REACHED },
	{ "registration.max_pages_enforced", max_pages, ALONE | IF_MR, "registration.distinct_keys",
	  "An MR past max_fast_reg_page_list_len is refused", ENFORCED },
	{ MAP, map, ALONE | IF_MR, "registration.distinct_keys",
	  "ib_map_mr_sg takes a list that fits, and sets iova, length and page_size" },
	{ "registration.map_partial", map_partial, ALONE | IF_MR, MAP,
	  "ib_map_mr_sg stops when the MR is full, and says how far it got" },
	{ "registration.map_gap", map_gap, ALONE | IF_MR, MAP, "ib_map_mr_sg stops at a gap" },
	{ "registration.register", reg_completion, CLIENT | IF_MR, MAP,
	  "REG_MR completes, with its opcode" },
	{ SOURCE, source, CLIENT | IF_MR, "registration.register",
	  "A SEND can read through an MR's lkey, without any right" },
	{ "registration.sink", sink, SERVER | IF_MR, "registration.register",
	  "A receive can write through an MR's lkey" },
	{ "registration.scattered_pages", scattered, CLIENT | IF_MR, SOURCE,
	  "An MR joins pages that lie apart" },
	{ "registration.page_offset", page_offset, CLIENT | IF_MR, SOURCE,
	  "An MR may begin anywhere in its first page" },
	{ "registration.long_entry", contiguous, CLIENT | IF_MR, SOURCE,
	  "One entry of the list may span many pages" },
	{ "registration.sg_offset", sg_offset, CLIENT | IF_MR, SOURCE,
	  "ib_map_mr_sg begins at sg_offset" },
	{ "registration.page_sizes", page_sizes, CLIENT | IF_MR, SOURCE,
	  "Each page size in page_size_cap translates rightly" },
	{ "registration.high_iova", high_iova, CLIENT | IF_MR, SOURCE,
	  "The consumer may choose an iova of 64 bits" },
	{ "registration.longest_list", longest_list, CLIENT | IF_MR, SOURCE,
	  "The last page of the longest list translates rightly" },
	{ "registration.used_in_chain", in_chain, CLIENT | IF_MR, SOURCE,
	  "The request behind an unsignalled REG_MR may use its key" },
	{ "registration.other_qp", other_qp, CLIENT | IF_MR, SOURCE,
	  "A key is good on every QP of its PD" },
	{ INV, invalidate, CLIENT | IF_MR, "registration.register",
	  "LOCAL_INV completes, with its opcode", REMOTE_RW },
	{ "registration.invalidate_local_only", invalidate, CLIENT | IF_MR, INV,
	  "A region without remote rights can be invalidated", IB_ACCESS_LOCAL_WRITE },
	{ "registration.again_without_map", without_remap, CLIENT | IF_MR, INV,
	  "One mapping is good for many registrations" },
	{ "registration.remap", remap, CLIENT | IF_MR, INV,
	  "A new mapping replaces the pages, offset and length of the old" },
	{ "registration.queued_keys", queued_keys, CLIENT | IF_MR, INV,
	  "Queued requests use the keys in them, and not the MR's newest" },
	{ "registration.key_cycle", key_cycle, CLIENT | IF_MR, INV,
	  "All 256 values of a key's low byte work, and wrap around" },
	{ "registration.remote_invalidate", remote_invalidate, BOTH | IF_MR, SOURCE,
	  "The receive of a SEND_WITH_INV reports the key" },
	{ "registration.again_after_remote_invalidate", remote_invalidate, SERVER | IF_MR, SOURCE,
	  "A region that the peer invalidated can be registered at once", true },
	{ "registration.deregister", deregister, CLIENT | IF_MR, SOURCE,
	  "A valid MR can be deregistered, and others stay valid" },
	{}
};
