/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The option table, which drives parsing, range checks and help. */
#ifndef KRPING_OPTIONS_H
#define KRPING_OPTIONS_H

#include "krping.h"

enum krping_option_kind {
	KIND_ROLE,
	KIND_TEST,
	KIND_FLAG,
	KIND_NUMBER,
	KIND_BYTES,
	KIND_COUNT,
	KIND_SIZES,
	KIND_WORD,
	KIND_ADDRESS,
};

/* Classic krping had it, so classic tests take it even where it has no effect. */
#define OPTION_CLASSIC	BIT(0)
/* It concerns one end, and never crosses the wire. */
#define OPTION_LOCAL	BIT(1)
/* A server's own value stands unless the client names one. */
#define OPTION_STICKY	BIT(2)

struct krping_option_row {
	const char *name, *alias;
	enum krping_option_kind kind;
	unsigned int flags;
	unsigned int tests;		/* a bit for each test that has a use for it */
	size_t offset, size;		/* of its field in krping_opts */
	u64 min, max;
	u32 value;			/* its default, or the role or test that it selects */
	const char *unset;		/* describes a default that is not @value */
	const char *const *words;
	const char *help;
};

extern const struct krping_option_row krping_option_rows[KRPING_OPTIONS];

#endif
