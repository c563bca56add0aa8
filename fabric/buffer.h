/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Memory for the device, and keys to it. Only this layer maps and syncs. */
#ifndef KRPING_BUFFER_H
#define KRPING_BUFFER_H

#include "fabric/queue.h"

/* Peers see this, plus an offset, in place of a kernel address. */
#define KRPING_IOVA	0x100000000ULL

enum krping_buf_kind {
	KRPING_BUF_ANY,		/* contiguous if that can be had */
	KRPING_BUF_CONTIGUOUS,	/* needs no MR for local use */
	KRPING_BUF_SCATTERED,
	KRPING_BUF_COHERENT,	/* the CPU may watch it while the device writes */
};

/* Whole zeroed pages, which belong to the device between uses. */
struct krping_buf {
	struct krping_end *end;
	enum krping_buf_kind kind;
	void *data;
	size_t len;
	u64 dma;			/* unless scattered */
	u64 *page_dma;			/* if scattered */
	unsigned int mapped_pages;
	u64 addr;			/* of its first byte, under the keys */
	u32 lkey, rkey;
};

struct krping_mr {
	struct ib_mr *ib;
	bool valid;			/* once all posted requests have run */
	struct krping_req reg, inv;
	unsigned int max_pages;
	int entries;
	struct scatterlist sg[];
};

/* Messages this far apart share no cache line, on any machine. */
static inline size_t krping_stride(size_t size)
{
	return ALIGN(size, 128);
}

/* buffer.c */
struct krping_buf *krping_buf_create(struct krping_end *end, size_t len, enum krping_buf_kind kind);
void *krping_buf_open(struct krping_buf *buf, size_t offset, size_t len);
void krping_buf_close(struct krping_buf *buf, size_t offset, size_t len);
void krping_buf_write(struct krping_buf *buf, size_t offset, const void *from, size_t len);
void krping_buf_read(struct krping_buf *buf, size_t offset, void *to, size_t len);
void krping_fill(struct krping_buf *buf, size_t offset, size_t len, u64 seed);
void krping_wipe(struct krping_buf *buf, size_t offset, size_t len);
int krping_verify(struct krping_buf *buf, size_t offset, size_t len, u64 seed, u64 round);
int krping_bad_data(struct krping_end *end, u64 round, size_t offset, u8 expected, u8 found);
unsigned int krping_buf_sg(struct krping_buf *buf, size_t offset, size_t len,
			   struct scatterlist *sg);

/* keys.c */
u64 krping_mr_limit(const struct krping_end *end);
int krping_mr_fits(struct krping_end *end, u64 len);
int krping_sink_access(const struct krping_end *end);
struct krping_mr *krping_mr_create(struct krping_conn *conn, size_t len, int access);
int krping_mr_map(struct krping_mr *mr, struct krping_buf *buf, size_t offset, size_t len);
void krping_link_register(struct krping_chain *chain, struct krping_mr *mr);
int krping_link_register_again(struct krping_chain *chain, struct krping_mr *mr);
void krping_link_invalidate(struct krping_chain *chain, struct krping_mr *mr);
void krping_buf_use_key(struct krping_buf *buf, const struct krping_mr *mr);
int krping_buf_register(struct krping_conn *conn, struct krping_buf *buf, int access);

#endif
