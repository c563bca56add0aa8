/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The round of rping and classic krping, which ping and fr both speak. */
#ifndef KRPING_RPING_H
#define KRPING_RPING_H

#include "fabric/fabric.h"

/* The start of a text, which holds its number. */
#define KRPING_TEXT_HEAD	64
/* No text has this byte. */
#define KRPING_NOT_TEXT		0xff

struct krping_rping {
	struct krping_spec spec;
	struct krping_conn *conn;
	struct krping_buf *outbox;
	struct krping_req send;
	u64 rounds;
	bool has_message;
	struct krping_advert message;
	bool key_invalidated;		/* by that message */
	u32 key;
};

void krping_rping_classic(const struct krping_opts *opts, struct krping_spec *spec);
int krping_rping_open(struct krping_end *end, struct krping_rping *rping);
int krping_rping_prove_events(struct krping_rping *rping);
int krping_rping_renew(struct krping_chain *chain, struct krping_mr *mr);
int krping_rping_offer(struct krping_rping *rping, struct krping_chain *chain,
		       struct krping_mr *mr, size_t offset, u32 len, const char *what);
int krping_rping_close(struct krping_rping *rping);
int krping_rping_serve(struct krping_end *end);
void krping_blank_text(struct krping_buf *buf, size_t len);
void krping_log_text(struct krping_buf *buf, size_t len);

#endif
