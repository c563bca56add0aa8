// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory for the device: allocation, mapping, and the syncs around each use by the CPU. */
#include <linux/dma-mapping.h>
#include <linux/highmem.h>
#include <linux/vmalloc.h>

#include "fabric/fabric.h"
#include "lib/pattern.h"

/* Sinks are wiped and sources are read back, so every buffer goes both ways. */
#define DIRECTION	DMA_BIDIRECTIONAL

static struct ib_device *device_of(const struct krping_buf *buf)
{
	return buf->end->device.ib;
}

static void release_buf(void *object)
{
	struct krping_buf *buf = object;
	size_t len = PAGE_ALIGN(buf->len);

	if (!buf->data)
		return;
	if (buf->kind == KRPING_BUF_COHERENT) {
		dma_free_coherent(device_of(buf)->dma_device, len, buf->data, buf->dma);
	} else if (buf->kind == KRPING_BUF_CONTIGUOUS) {
		ib_dma_unmap_single(device_of(buf), buf->dma, len, DIRECTION);
		free_pages_exact(buf->data, len);
	} else {
		while (buf->mapped_pages--)
			ib_dma_unmap_page(device_of(buf), buf->page_dma[buf->mapped_pages],
					  PAGE_SIZE, DIRECTION);
		vfree(buf->data);
	}
}

static bool alloc_coherent(struct krping_buf *buf, size_t len)
{
	dma_addr_t dma;

	buf->data = dma_alloc_coherent(device_of(buf)->dma_device, len, &dma,
				       GFP_KERNEL | __GFP_NOWARN);
	if (!buf->data)
		return false;
	buf->dma = dma;
	return true;
}

static int map_contiguous(struct krping_buf *buf, void *data, size_t len)
{
	buf->dma = ib_dma_map_single(device_of(buf), data, len, DIRECTION);
	return ib_dma_mapping_error(device_of(buf), buf->dma);
}

/* The page allocator's largest block, or the largest DMA mapping if that is smaller. */
static size_t get_max_contiguous_len(struct ib_device *device)
{
	if (ib_uses_virt_dma(device))
		return KMALLOC_MAX_SIZE;
	return min_t(size_t, KMALLOC_MAX_SIZE, dma_max_mapping_size(device->dma_device));
}

static bool alloc_contiguous(struct krping_buf *buf, size_t len)
{
	struct ib_device *device = device_of(buf);
	void *data;

	if (len > get_max_contiguous_len(device))
		return false;
	data = alloc_pages_exact(len, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
	if (!data)
		return false;
	if (krping_try(map_contiguous(buf, data, len))) {
		free_pages_exact(data, len);
		return false;
	}
	buf->kind = KRPING_BUF_CONTIGUOUS;
	buf->data = data;
	return true;
}

/* Neighbours are never in order, so a driver that ignores the page list is found out. */
static void *map_scattered_pages(unsigned int count)
{
	struct page **pages = kvcalloc(count, sizeof(*pages), GFP_KERNEL | __GFP_NOWARN);
	void *data = NULL;
	unsigned int n;

	if (!pages)
		return NULL;
	for (n = 0; n < count; n++) {
		pages[n] = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
		if (!pages[n])
			break;
		if (n && page_to_pfn(pages[n]) == page_to_pfn(pages[n - 1]) + 1)
			swap(pages[n], pages[n - 1]);
	}
	if (n == count)
		data = vmap(pages, count, VM_MAP | VM_MAP_PUT_PAGES, PAGE_KERNEL);
	if (data)
		return data;
	while (n--)
		__free_page(pages[n]);
	kvfree(pages);
	return NULL;
}

/* Mapped page by page, so that a part can be synced or registered alone. */
static bool alloc_scattered(struct krping_buf *buf, size_t len)
{
	size_t at;
	u64 dma;

	buf->kind = KRPING_BUF_SCATTERED;
	buf->data = map_scattered_pages(len / PAGE_SIZE);
	if (!buf->data)
		return false;
	for (at = 0; at < len; at += PAGE_SIZE) {
		if (krping_inject_fault())
			return false;
		dma = ib_dma_map_page(device_of(buf), vmalloc_to_page(buf->data + at), 0, PAGE_SIZE,
				      DIRECTION);
		if (ib_dma_mapping_error(device_of(buf), dma))
			return false;
		buf->page_dma[buf->mapped_pages++] = dma;
	}
	return true;
}

static bool allocate(struct krping_buf *buf, size_t len, enum krping_buf_kind kind)
{
	buf->kind = kind;
	/* A software device writes with the CPU, so to it all memory is coherent. */
	if (kind == KRPING_BUF_COHERENT && !ib_uses_virt_dma(device_of(buf)))
		return alloc_coherent(buf, len);
	if (kind != KRPING_BUF_SCATTERED && alloc_contiguous(buf, len))
		return true;
	/* Scattered pages stand in for contiguous ones only if an MR can join them. */
	if (kind == KRPING_BUF_CONTIGUOUS ||
	    (kind != KRPING_BUF_SCATTERED && krping_mr_fits(buf->end, len)))
		return false;
	return alloc_scattered(buf, len);
}

/* A scattered buffer has no lkey until krping_buf_register(). */
struct krping_buf *krping_buf_create(struct krping_end *end, size_t len, enum krping_buf_kind kind)
{
	size_t pages = len / PAGE_SIZE + !!(len % PAGE_SIZE);
	struct krping_buf *buf;

	if (krping_charge(end, (u64)pages * PAGE_SIZE))
		return NULL;
	if (kind == KRPING_BUF_CONTIGUOUS && len > get_max_contiguous_len(end->device.ib)) {
		krping_fail(end, -EOPNOTSUPP,
			    "size needs %zu contiguous bytes, and the limit with %s is %zu", len,
			    end->device.name, get_max_contiguous_len(end->device.ib));
		return NULL;
	}
	buf = krping_acquire(end, sizeof(*buf) + pages * sizeof(u64), release_buf);
	if (!buf)
		return NULL;
	buf->end = end;
	buf->len = len;
	buf->page_dma = (u64 *)(buf + 1);
	if (!allocate(buf, pages * PAGE_SIZE, kind)) {
		krping_fail(end, -ENOMEM, "cannot allocate and map a buffer of %zu bytes", len);
		return NULL;
	}
	buf->addr = buf->dma;
	buf->lkey = end->device.pd->local_dma_lkey;
	return buf;
}

static u64 dma_at(const struct krping_buf *buf, size_t offset)
{
	if (buf->kind == KRPING_BUF_SCATTERED)
		return buf->page_dma[offset / PAGE_SIZE] + offset % PAGE_SIZE;
	return buf->dma + offset;
}

/* How many of @len bytes at @offset lie together for the device. */
static size_t run_at(const struct krping_buf *buf, size_t offset, size_t len)
{
	if (buf->kind == KRPING_BUF_SCATTERED)
		return min_t(size_t, len, PAGE_SIZE - offset % PAGE_SIZE);
	return len;
}

static void sync(struct krping_buf *buf, size_t offset, size_t len, bool for_cpu)
{
	struct ib_device *device = device_of(buf);
	size_t run;

	if (ib_uses_virt_dma(device) || buf->kind == KRPING_BUF_COHERENT)
		return;
	for (; len; offset += run, len -= run) {
		run = run_at(buf, offset, len);
		if (for_cpu)
			ib_dma_sync_single_for_cpu(device, dma_at(buf, offset), run, DIRECTION);
		else
			ib_dma_sync_single_for_device(device, dma_at(buf, offset), run, DIRECTION);
	}
}

/* Gives the CPU these bytes, until krping_buf_close(). */
void *krping_buf_open(struct krping_buf *buf, size_t offset, size_t len)
{
	sync(buf, offset, len, true);
	if (buf->kind == KRPING_BUF_SCATTERED)
		invalidate_kernel_vmap_range(buf->data + offset, len);
	return buf->data + offset;
}

void krping_buf_close(struct krping_buf *buf, size_t offset, size_t len)
{
	if (buf->kind == KRPING_BUF_SCATTERED)
		flush_kernel_vmap_range(buf->data + offset, len);
	sync(buf, offset, len, false);
}

void krping_buf_write(struct krping_buf *buf, size_t offset, const void *from, size_t len)
{
	memcpy(krping_buf_open(buf, offset, len), from, len);
	krping_buf_close(buf, offset, len);
}

void krping_buf_read(struct krping_buf *buf, size_t offset, void *to, size_t len)
{
	memcpy(to, krping_buf_open(buf, offset, len), len);
	krping_buf_close(buf, offset, len);
}

void krping_fill(struct krping_buf *buf, size_t offset, size_t len, u64 seed)
{
	krping_pattern_fill(krping_buf_open(buf, offset, len), len, seed);
	krping_buf_close(buf, offset, len);
}

/* No pattern has a zero byte, so what was wiped fails until all of it is written. */
void krping_wipe(struct krping_buf *buf, size_t offset, size_t len)
{
	memset(krping_buf_open(buf, offset, len), 0, len);
	krping_buf_close(buf, offset, len);
}

int krping_bad_data(struct krping_end *end, u64 round, size_t offset, u8 expected, u8 found)
{
	return krping_fail(end, -EBADMSG,
			   "wrong data in round %llu at offset %zu: expected 0x%02x, found 0x%02x",
			   round, offset, expected, found);
}

int krping_verify(struct krping_buf *buf, size_t offset, size_t len, u64 seed, u64 round)
{
	const u8 *data = krping_buf_open(buf, offset, len);
	size_t at = krping_pattern_match(data, len, seed);
	int err = 0;

	if (at < len)
		err = krping_bad_data(buf->end, round, at, krping_pattern_byte(seed, at), data[at]);
	krping_buf_close(buf, offset, len);
	return err;
}

/* Describes mapped bytes as a list, which needs an entry for each page. Returns its length. */
unsigned int krping_buf_sg(struct krping_buf *buf, size_t offset, size_t len,
			   struct scatterlist *sg)
{
	unsigned int i, n = 1;
	size_t run;

	if (buf->kind == KRPING_BUF_SCATTERED)
		n = DIV_ROUND_UP(offset % PAGE_SIZE + len, PAGE_SIZE);
	sg_init_table(sg, n);
	for (i = 0; i < n; i++, offset += run, len -= run) {
		void *data = buf->data + offset;

		run = run_at(buf, offset, len);
		sg_set_page(&sg[i],
			    is_vmalloc_addr(data) ? vmalloc_to_page(data) : virt_to_page(data),
			    run, offset % PAGE_SIZE);
		sg_dma_address(&sg[i]) = dma_at(buf, offset);
		sg_dma_len(&sg[i]) = run;
	}
	return n;
}
