// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The buffer layer on a device that really maps. With swiotlb=force the device
 * sees a copy of each buffer, so a sync that is missing gives wrong data.
 */
#include <kunit/test.h>
#include <linux/dma-direct.h>
#include <linux/platform_device.h>

#include "fabric/fabric.h"
#include "lib/pattern.h"

#define LEN	(3 * PAGE_SIZE + 100)
/* A part that begins and ends inside pages. */
#define AT	(PAGE_SIZE - 128)
#define PART	(PAGE_SIZE + 1024)

struct rig {
	struct platform_device *platform;
	struct ib_device ib;
	struct ib_pd pd;
	struct krping_run run;
	struct krping_end *end;
	struct scatterlist sg[5];
	u8 seen[LEN];
};

static int set_up(struct kunit *test)
{
	struct rig *r = kunit_kzalloc(test, sizeof(*r), GFP_KERNEL);

	if (!r)
		return -ENOMEM;
	test->priv = r;
	r->platform = platform_device_register_simple("krping-test", PLATFORM_DEVID_AUTO, NULL, 0);
	if (IS_ERR(r->platform))
		return PTR_ERR(r->platform);
	r->ib.dma_device = &r->platform->dev;
	r->ib.attrs.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS;
	r->ib.attrs.max_fast_reg_page_list_len = 1024;
	mutex_init(&r->run.lock);
	r->end = krping_end_create(&r->run, false);
	if (!r->end)
		return -ENOMEM;
	r->end->discreet = true;
	r->end->device.ib = &r->ib;
	r->end->device.pd = &r->pd;
	return dma_coerce_mask_and_coherent(r->ib.dma_device, DMA_BIT_MASK(64));
}

static void tear_down(struct kunit *test)
{
	struct rig *r = test->priv;

	if (r && r->end)
		krping_end_destroy(r->end);
	if (r && !IS_ERR(r->platform))
		platform_device_unregister(r->platform);
}

/* As an adapter would: between r->seen and the addresses in the list that an MR gets. */
static void dma(struct rig *r, struct krping_buf *buf, size_t offset, size_t len, bool write)
{
	unsigned int i, entries = krping_buf_sg(buf, offset, len, r->sg);
	u8 *host = r->seen, *memory;

	for (i = 0; i < entries; host += sg_dma_len(&r->sg[i++])) {
		memory = phys_to_virt(dma_to_phys(r->ib.dma_device, sg_dma_address(&r->sg[i])));
		memcpy(write ? memory : host, write ? host : memory, sg_dma_len(&r->sg[i]));
	}
}

static struct krping_buf *create(struct kunit *test, size_t len, enum krping_buf_kind kind)
{
	struct rig *r = test->priv;
	struct krping_buf *buf = krping_buf_create(r->end, len, kind);

	KUNIT_ASSERT_NOT_NULL(test, buf);
	krping_buf_sg(buf, 0, 1, r->sg);
	if (kind != KRPING_BUF_COHERENT &&
	    dma_to_phys(r->ib.dma_device, sg_dma_address(r->sg)) == sg_phys(r->sg))
		kunit_skip(test, "needs swiotlb=force");
	return buf;
}

static void round_trip(struct kunit *test, struct krping_buf *buf)
{
	struct rig *r = test->priv;

	dma(r, buf, 0, LEN, false);
	KUNIT_EXPECT_NULL(test, memchr_inv(r->seen, 0, LEN));

	krping_fill(buf, AT, PART, 1);
	dma(r, buf, AT, PART, false);
	KUNIT_EXPECT_EQ(test, krping_pattern_match(r->seen, PART, 1), PART);

	/* What the device has put beside a part must survive the CPU's use of that part. */
	krping_pattern_fill(r->seen, LEN, 2);
	dma(r, buf, 0, LEN, true);
	krping_wipe(buf, AT, PART);
	KUNIT_EXPECT_EQ(test, krping_verify(buf, 0, AT, 2, 0), 0);
	dma(r, buf, AT, PART + 1, false);
	KUNIT_EXPECT_NULL(test, memchr_inv(r->seen, 0, PART));
	KUNIT_EXPECT_EQ(test, r->seen[PART], krping_pattern_byte(2, AT + PART));

	krping_pattern_fill(r->seen, PART, 3);
	dma(r, buf, AT, PART, true);
	KUNIT_EXPECT_EQ(test, krping_verify(buf, AT, PART, 3, 0), 0);
	r->seen[PART - 1] ^= 1;
	dma(r, buf, AT, PART, true);
	KUNIT_EXPECT_EQ(test, krping_verify(buf, AT, PART, 3, 0), -EBADMSG);
}

static void contiguous_buffer(struct kunit *test)
{
	round_trip(test, create(test, LEN, KRPING_BUF_CONTIGUOUS));
}

static void scattered_buffer(struct kunit *test)
{
	round_trip(test, create(test, LEN, KRPING_BUF_SCATTERED));
}

static void too_long_to_bounce_whole(struct kunit *test)
{
	struct krping_buf *buf = create(test, SZ_1M, KRPING_BUF_ANY);

	KUNIT_EXPECT_EQ(test, buf->kind, KRPING_BUF_SCATTERED);
	round_trip(test, buf);
}

/* wlat watches a byte, and never syncs. */
static void coherent_buffer(struct kunit *test)
{
	struct krping_buf *buf = create(test, LEN, KRPING_BUF_COHERENT);
	struct rig *r = test->priv;

	round_trip(test, buf);
	r->seen[0] = 0x81;
	dma(r, buf, LEN - 1, 1, true);
	KUNIT_EXPECT_EQ(test, READ_ONCE(((u8 *)buf->data)[LEN - 1]), 0x81);
}

static void inline_data_has_the_cpu_address(struct kunit *test)
{
	struct krping_buf *buf = create(test, LEN, KRPING_BUF_CONTIGUOUS);
	struct krping_conn *conn = kunit_kzalloc(test, sizeof(*conn), GFP_KERNEL);
	struct krping_req req;

	KUNIT_ASSERT_NOT_NULL(test, conn);
	conn->end = buf->end;
	conn->max_inline = 64;
	krping_req_init(&req, conn, IB_WR_SEND, 0);
	krping_req_data(&req, buf, 8, 64);
	KUNIT_EXPECT_EQ(test, req.sge.addr, (uintptr_t)buf->data + 8);
	krping_req_data(&req, buf, 8, 65);
	KUNIT_EXPECT_EQ(test, req.sge.addr, buf->dma + 8);
	KUNIT_EXPECT_EQ(test, req.wr.send_flags, 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(contiguous_buffer),
	KUNIT_CASE(scattered_buffer),
	KUNIT_CASE(too_long_to_bounce_whole),
	KUNIT_CASE(coherent_buffer),
	KUNIT_CASE(inline_data_has_the_cpu_address),
	{}
};

static struct kunit_suite buffer_suite = {
	.name = "krping_buffer",
	.init = set_up,
	.exit = tear_down,
	.test_cases = cases,
};

kunit_test_suite(buffer_suite);
