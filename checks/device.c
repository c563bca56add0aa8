// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Group 1: the device's attributes, and the limits that it advertises. */
#include <rdma/ib_cache.h>

#include "checks/check.h"

#define positive(c, limit) \
	kc_expect(c, (limit) > 0, "expected %s above 0, saw %lld", strrchr(#limit, '>') + 1, \
		  (long long)(limit))

enum { REACHED, ENFORCED };

static void attributes(struct check *c)
{
	positive(c, c->attrs->max_qp);
	positive(c, c->attrs->max_qp_wr);
	positive(c, c->attrs->max_send_sge);
	positive(c, c->attrs->max_recv_sge);
	positive(c, c->attrs->max_cq);
	positive(c, c->attrs->max_cqe);
	positive(c, c->attrs->max_pd);
	kc_expect(c, c->device->num_comp_vectors > 0, "expected a completion vector, saw none");
}

static void registration_attributes(struct check *c)
{
	positive(c, c->attrs->max_mr);
	positive(c, c->attrs->max_mr_size);
	positive(c, c->attrs->max_fast_reg_page_list_len);
	kc_expect(c, c->attrs->page_size_cap & (2 * PAGE_SIZE - 1),
		  "expected a page size of up to %lu in page_size_cap, saw %#llx", PAGE_SIZE,
		  c->attrs->page_size_cap);
}

static void read_attributes(struct check *c)
{
	positive(c, c->attrs->max_qp_rd_atom);
	positive(c, c->attrs->max_qp_init_rd_atom);
	positive(c, c->attrs->max_sge_rd);
	kc_expect(c, c->attrs->max_sge_rd <= c->attrs->max_send_sge,
		  "expected max_sge_rd within max_send_sge, %d, saw %d", c->attrs->max_send_sge,
		  c->attrs->max_sge_rd);
}

static void srq_attributes(struct check *c)
{
	positive(c, c->attrs->max_srq_wr);
	positive(c, c->attrs->max_srq_sge);
}

static void active_port(struct check *c)
{
	struct ib_port_attr attr = {};

	kc_call(c, ib_query_port, c->device, c->end->device.port, &attr);
	kc_equal(c, "the port's state", IB_PORT_ACTIVE, attr.state);
	/* iWARP's packets are not bound by InfiniBand's sizes. */
	kc_expect(c, c->iwarp ||
		  (attr.active_mtu >= IB_MTU_256 && attr.active_mtu <= attr.max_mtu &&
				  attr.max_mtu <= IB_MTU_4096),
		  "expected active_mtu within max_mtu, saw codes %d and %d",
		  attr.active_mtu, attr.max_mtu);
	kc_expect(c, attr.gid_tbl_len > 0, "expected a GID table, saw one of %d", attr.gid_tbl_len);
	kc_expect(c, attr.max_msg_sz, "expected max_msg_sz above 0, saw 0");
}

static void gid(struct check *c)
{
	union ib_gid gid = {};

	kc_call(c, rdma_query_gid, c->device, c->end->device.port, 0, &gid);
	kc_expect(c, !rdma_is_zero_gid(&gid), "expected GID 0 to be set, saw zeros");
}

static void many_pds(struct check *c)
{
	int i, pd_count = min(16, c->attrs->max_pd / 2);

	if (pd_count < 2)
		kc_skip(c, "max_pd=%d is too low to allocate several PDs", c->attrs->max_pd);
	for (i = 0; i < pd_count; i++)
		kc_pd(c);
}

static void cq_sizes(struct check *c)
{
	static const u32 sizes[] = { 1, 2, 3, 63, 64, 65, 1000 };
	struct check_cq *cq;
	int i;

	for (i = 0; i < ARRAY_SIZE(sizes) && sizes[i] <= c->attrs->max_cqe; i++) {
		cq = kc_cq(c, sizes[i]);
		kc_expect(c, cq->ib->cqe >= sizes[i], "expected at least %u entries, saw %d",
			  sizes[i], cq->ib->cqe);
	}
}

static void empty_cq(struct check *c)
{
	struct check_cq *cq = kc_cq(c, 4);

	kc_equal(c, "the result of ib_poll_cq", 0, ib_poll_cq(cq->ib, 1, &c->wc));
}

static int try_cq(struct check *c, u32 entries, u32 vector)
{
	struct ib_cq_init_attr attr = { .cqe = entries, .comp_vector = vector };
	struct ib_cq *cq = ib_create_cq(c->device, NULL, NULL, NULL, &attr);

	if (!IS_ERR(cq))
		ib_destroy_cq(cq);
	return PTR_ERR_OR_ZERO(cq);
}

static void vectors(struct check *c)
{
	int i, err;

	for (i = 0; i < c->device->num_comp_vectors && !krping_breathe(&c->end->lane); i++) {
		err = try_cq(c, 4, i);
		kc_expect(c, !err, "expected a CQ on vector %d, saw %pe", i, ERR_PTR(err));
	}
}

/* What the row asks for: the limit itself, or one more. 0 if that is more than we may take. */
static u32 amount(struct check *c, u32 limit, size_t bytes_each)
{
	u64 bytes = (u64)limit * bytes_each;

	if (!limit && c->row->variant == REACHED) {
		kc_skip(c, "the limit is 0");
		return 0;
	}
	if (bytes < SIZE_MAX && krping_reserve(bytes)) {
		krping_unreserve(bytes);
		return kc_ok(c) ? limit + c->row->variant : 0;
	}
	kc_skip(c, "a limit of %u takes more than max_memory_mb", limit);
	return 0;
}

static void judge_limit(struct check *c, const char *what, u32 asked, int err)
{
	if (err == -ENOMEM) {
		c->enomem_attribute = what;
		c->enomem_value = asked;
	} else if (c->row->variant == ENFORCED) {
		kc_expect(c, err, "expected %s=%u to be refused, saw it succeed", what, asked);
	} else {
		kc_expect(c, !err, "expected %s=%u to succeed, saw %pe", what, asked, ERR_PTR(err));
	}
}

/* -ENOMEM proves no limit. Call this after the last request, so that a skip hides no failure. */
static void skip_on_enomem(struct check *c)
{
	if (c->enomem_attribute)
		kc_skip(c, "the driver found no memory for %s=%u", c->enomem_attribute,
			c->enomem_value);
}

/* A refusal proves a limit only if the same verb accepts a request within that limit. */
static bool needs_valid_request(const struct check *c)
{
	return c->row->variant == ENFORCED && kc_ok(c);
}

static void max_cqe(struct check *c)
{
	u32 asked = amount(c, c->attrs->max_cqe, 128);

	if (asked)
		judge_limit(c, "cqe", asked, try_cq(c, asked, 0));
	skip_on_enomem(c);
	if (needs_valid_request(c))
		kc_cq(c, 4);
}

static struct ib_qp_init_attr small_qp(struct check *c)
{
	struct check_cq *cq = kc_cq(c, 16);

	return (struct ib_qp_init_attr){
		.send_cq = cq ? cq->ib : NULL,
		.recv_cq = cq ? cq->ib : NULL,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
}

static void new_qp(struct check *c)
{
	struct ib_qp_init_attr attr = small_qp(c);

	c->qp = kc_qp(c, &attr);
}

static void try_cap(struct check *c, const char *what, size_t field, u32 limit)
{
	struct ib_qp_init_attr attr = small_qp(c);
	u32 asked = amount(c, limit, 512);
	struct ib_qp *qp;

	if (!asked)
		return;
	*(u32 *)((void *)&attr.cap + field) = asked;
	qp = ib_create_qp(c->pd, &attr);
	if (!IS_ERR(qp))
		ib_destroy_qp(qp);
	judge_limit(c, what, asked, PTR_ERR_OR_ZERO(qp));
}

#define try_field(c, field, limit)	try_cap(c, #field, offsetof(struct ib_qp_cap, field), limit)

static void max_qp_wr(struct check *c)
{
	try_field(c, max_send_wr, c->attrs->max_qp_wr);
	try_field(c, max_recv_wr, c->attrs->max_qp_wr);
	skip_on_enomem(c);
	if (needs_valid_request(c))
		new_qp(c);
}

static void max_sge(struct check *c)
{
	try_field(c, max_send_sge, c->attrs->max_send_sge);
	try_field(c, max_recv_sge, c->attrs->max_recv_sge);
	skip_on_enomem(c);
	if (needs_valid_request(c))
		new_qp(c);
}

static int try_create_srq(struct check *c, u32 max_wr, u32 max_sge)
{
	struct ib_srq_init_attr attr = { .attr = { .max_wr = max_wr, .max_sge = max_sge } };
	struct ib_srq *srq = ib_create_srq(c->pd, &attr);

	if (!IS_ERR(srq))
		ib_destroy_srq(srq);
	return PTR_ERR_OR_ZERO(srq);
}

static void try_srq(struct check *c, const char *what, u32 asked, u32 max_wr, u32 max_sge)
{
	if (asked)
		judge_limit(c, what, asked, try_create_srq(c, max_wr, max_sge));
}

static void max_srq(struct check *c)
{
	u32 asked = amount(c, c->attrs->max_srq_wr, 128);
	int err;

	try_srq(c, "max_wr", asked, asked, 1);
	asked = amount(c, c->attrs->max_srq_sge, 128);
	try_srq(c, "max_sge", asked, 4, asked);
	skip_on_enomem(c);
	if (!needs_valid_request(c))
		return;
	err = try_create_srq(c, 4, 1);
	kc_expect(c, !err, "expected an SRQ with max_wr=4 and max_sge=1, saw %pe", ERR_PTR(err));
}

static void qp_capabilities(struct check *c)
{
	struct ib_qp_init_attr attr = small_qp(c);
	struct ib_qp_cap asked = {
		.max_send_wr = 13,
		.max_recv_wr = 11,
		.max_send_sge = min(2, c->attrs->max_send_sge),
		.max_recv_sge = min(2, c->attrs->max_recv_sge),
	};

	attr.cap = asked;
	kc_qp(c, &attr);
	kc_expect(c, attr.cap.max_send_wr >= asked.max_send_wr &&
		  attr.cap.max_recv_wr >= asked.max_recv_wr,
		  "expected queues of at least 13 and 11, saw %u and %u", attr.cap.max_send_wr,
		  attr.cap.max_recv_wr);
	kc_expect(c, attr.cap.max_send_sge >= asked.max_send_sge &&
		  attr.cap.max_recv_sge >= asked.max_recv_sge,
		  "expected at least %u and %u SGEs, saw %u and %u", asked.max_send_sge,
		  asked.max_recv_sge, attr.cap.max_send_sge, attr.cap.max_recv_sge);
}

static void qp_numbers(struct check *c)
{
	const struct ib_qp_init_attr small = small_qp(c);
	struct ib_qp_init_attr attr;
	struct ib_qp *qps[16];
	int i, j;

	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		attr = small;
		qps[i] = kc_qp(c, &attr);
		kc_expect(c, c->iwarp || (qps[i]->qp_num > 1 && qps[i]->qp_num < BIT(24)),
			  "expected a number of 24 bits above 1, saw %u", qps[i]->qp_num);
		for (j = 0; j < i; j++)
			kc_expect(c, qps[i]->qp_num != qps[j]->qp_num,
				  "expected a new number, saw %u again", qps[i]->qp_num);
	}
}

static void qp_reset(struct check *c)
{
	struct ib_qp_attr attr;

	new_qp(c);
	kc_query(c, c->qp, &attr);
	kc_equal(c, "qp_state", IB_QPS_RESET, attr.qp_state);
}

static void qp_transition(struct check *c)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS };
	int err;

	new_qp(c);
	if (!kc_ok(c))
		return;
	err = ib_modify_qp(c->qp, &attr, IB_QP_STATE);
	if (err == -ENOMEM)
		kc_skip(c, "the driver found no memory for ib_modify_qp");
	kc_expect(c, err, "expected the move from RESET to RTS to be refused, saw it succeed");
}

const struct check_row kc_device_checks[] = {
	{ "device.attributes", attributes, ALONE, NULL,
	  "The limits that every consumer sizes its queues by are set" },
	{ "device.registration_attributes", registration_attributes, ALONE | IF_MR, NULL,
	  "A device with fast registration gives its limits and page sizes" },
	{ "device.read_attributes", read_attributes, ALONE, NULL,
	  "The limits of READ are set, and agree with those of the send queue" },
	{ "device.srq_attributes", srq_attributes, ALONE | IF_SRQ, NULL,
	  "A device with SRQs gives their limits" },
	{ "device.port", active_port, ALONE, NULL,
	  "The port in use is active, with a valid MTU and GIDs" },
	{ "device.gid", gid, ALONE, NULL, "The port's first GID is set" },
	{ "device.pds", many_pds, ALONE, NULL, "Several PDs can exist at once" },
	{ "device.cq_size", cq_sizes, ALONE, NULL, "A CQ has at least the entries asked for" },
	{ "device.cq_empty", empty_cq, ALONE, NULL, "A new CQ is empty" },
	{ "device.comp_vectors", vectors, ALONE, NULL, "Each completion vector takes a CQ" },
	{ "device.qp_capabilities", qp_capabilities, ALONE, NULL,
	  "A QP reports at least the capabilities asked for" },
	{ "device.qp_numbers", qp_numbers, ALONE, NULL, "Each QP has a number of its own" },
	{ "device.qp_starts_in_reset", qp_reset, ALONE | IF_IB, NULL, "A new QP is in RESET" },
	{ "device.qp_bad_transition", qp_transition, ALONE | IF_IB, NULL,
	  "A QP cannot skip a state" },
	{ "device.max_cqe_reached", max_cqe, ALONE | LENGTHY, NULL,
	  "A CQ can have max_cqe entries", REACHED },
	{ "device.max_cqe_enforced", max_cqe, ALONE | LENGTHY, NULL,
	  "A CQ past max_cqe is refused", ENFORCED },
	{ "device.max_qp_wr_reached", max_qp_wr, ALONE | LENGTHY, NULL,
	  "Each queue of a QP can have max_qp_wr entries", REACHED },
	{ "device.max_qp_wr_enforced", max_qp_wr, ALONE | LENGTHY, NULL,
	  "A queue past max_qp_wr is refused", ENFORCED },
	{ "device.max_sge_reached", max_sge, ALONE, NULL,
	  "A QP can have max_send_sge and max_recv_sge", REACHED },
	{ "device.max_sge_enforced", max_sge, ALONE, NULL,
	  "A QP past max_send_sge or max_recv_sge is refused", ENFORCED },
	{ "device.max_srq_reached", max_srq, ALONE | IF_SRQ | LENGTHY, "device.srq_attributes",
	  "An SRQ can have max_srq_wr entries and max_srq_sge", REACHED },
	{ "device.max_srq_enforced", max_srq, ALONE | IF_SRQ | LENGTHY, "device.srq_attributes",
	  "An SRQ past max_srq_wr or max_srq_sge is refused", ENFORCED },
	{}
};
