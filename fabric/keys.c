// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory regions: mapping, registering and invalidating. */
#include "fabric/trace.h"

/* What a driver keeps for an MR, and for each of its pages, roughly. */
#define MR_BYTES	1024
#define MR_PAGE_BYTES	24

/* The most bytes that one key covers, from the start of a page. */
u64 krping_mr_limit(const struct krping_end *end)
{
	const struct ib_device_attr *attrs = &end->device.ib->attrs;

	if (!(attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS))
		return 0;
	return (u64)attrs->max_fast_reg_page_list_len * PAGE_SIZE;
}

int krping_mr_fits(struct krping_end *end, u64 len)
{
	if (!krping_mr_limit(end))
		return krping_fail(end, -EOPNOTSUPP, "%s has no fast registration",
				   end->device.name);
	if (len > krping_mr_limit(end))
		return krping_fail(end, -EOPNOTSUPP,
				   "size is past the %llu bytes that one MR of %s covers",
				   krping_mr_limit(end), end->device.name);
	return 0;
}

/* On iWARP the response to a READ arrives as a write by the peer. */
int krping_sink_access(const struct krping_end *end)
{
	return IB_ACCESS_LOCAL_WRITE | (end->device.iwarp ? IB_ACCESS_REMOTE_WRITE : 0);
}

static void release_mr(void *object)
{
	struct krping_mr *mr = object;

	if (mr->ib)
		ib_dereg_mr(mr->ib);
}

/* For up to @len bytes from the start of a page. Its requests go to @conn. */
struct krping_mr *krping_mr_create(struct krping_conn *conn, size_t len, int access)
{
	unsigned int pages = DIV_ROUND_UP(len, PAGE_SIZE);
	struct krping_end *end = conn->end;
	struct krping_mr *mr;

	if (krping_mr_fits(end, len) || krping_charge(end, MR_BYTES + pages * MR_PAGE_BYTES))
		return NULL;
	mr = krping_acquire(end, struct_size(mr, sg, pages), release_mr);
	if (!mr)
		return NULL;
	mr->max_pages = pages;
	mr->ib = krping_create(end, ib_alloc_mr, end->device.pd, IB_MR_TYPE_MEM_REG, pages);
	if (!mr->ib)
		return NULL;
	krping_req_init(&mr->inv, conn, IB_WR_LOCAL_INV, 0);
	krping_req_init(&mr->reg, conn, IB_WR_REG_MR, 0);
	mr->reg.reg.mr = mr->ib;
	mr->reg.reg.access = access;
	return mr;
}

static int map_list(struct krping_mr *mr)
{
	struct krping_end *end = mr->reg.conn->end;
	int mapped = krping_try(ib_map_mr_sg(mr->ib, mr->sg, mr->entries, NULL, PAGE_SIZE));

	if (mapped < 0)
		return krping_verb_failed(end, mapped, "ib_map_mr_sg");
	if (mapped != mr->entries || mr->ib->length != mr->reg.sge.length)
		return krping_fail(end, -EIO,
				   "ib_map_mr_sg took %d of %d entries, and %llu of %u bytes",
				   mapped, mr->entries, mr->ib->length, mr->reg.sge.length);
	mr->ib->iova = KRPING_IOVA + mr->sg->offset;
	return 0;
}

/* Only while it is invalid and has no request in flight. */
int krping_mr_map(struct krping_mr *mr, struct krping_buf *buf, size_t offset, size_t len)
{
	mr->entries = krping_buf_sg(buf, offset, len, mr->sg);
	mr->reg.sge.length = len;
	return map_list(mr);
}

/* Under a fresh key. */
void krping_link_register(struct krping_chain *chain, struct krping_mr *mr)
{
	ib_update_fast_reg_key(mr->ib, ib_inc_rkey(mr->ib->rkey));
	mr->reg.reg.key = mr->ib->rkey;
	mr->valid = true;
	krping_link(chain, &mr->reg);
	trace_krping_register(mr);
}

/*
 * For the same bytes, while nothing uses them. They are mapped anew, since
 * cxgb4 turns a long page list around in place each time that it is posted.
 */
int krping_link_register_again(struct krping_chain *chain, struct krping_mr *mr)
{
	int err = map_list(mr);

	if (!err)
		krping_link_register(chain, mr);
	return err;
}

void krping_link_invalidate(struct krping_chain *chain, struct krping_mr *mr)
{
	mr->inv.wr.ex.invalidate_rkey = mr->ib->rkey;
	mr->valid = false;
	krping_link(chain, &mr->inv);
}

/* @mr covers @buf from its start. */
void krping_buf_use_key(struct krping_buf *buf, const struct krping_mr *mr)
{
	buf->addr = mr->ib->iova;
	buf->lkey = mr->ib->lkey;
	buf->rkey = mr->ib->rkey;
}

/* Makes @buf usable with @access for good, with an MR only if it takes one. */
int krping_buf_register(struct krping_conn *conn, struct krping_buf *buf, int access)
{
	struct krping_chain chain = {};
	struct krping_mr *mr;

	if (buf->kind != KRPING_BUF_SCATTERED && !(access & ~IB_ACCESS_LOCAL_WRITE))
		return 0;
	mr = krping_mr_create(conn, buf->len, access);
	if (!mr || krping_mr_map(mr, buf, 0, buf->len))
		return krping_errno(conn->end);
	mr->reg.wr.send_flags |= IB_SEND_SIGNALED;
	krping_link_register(&chain, mr);
	krping_buf_use_key(buf, mr);
	return krping_post_wait(chain.first, "a REG_MR to complete");
}
