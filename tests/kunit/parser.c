// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Seeded properties of the command parser and the hello, and a quick fuzz of both. */
#include <kunit/test.h>
#include <linux/ctype.h>
#include <linux/prandom.h>
#include <net/net_namespace.h>

#include "fabric/fabric.h"
#include "options.h"

#define TEXT_LEN	1024

struct rig {
	struct rnd_state random;
	struct krping_opts opts, other;
	char text[TEXT_LEN], copy[2 * TEXT_LEN], reason[KRPING_REASON_LEN];
};

static u32 below(struct rig *r, u32 limit)
{
	return prandom_u32_state(&r->random) % limit;
}

static int set_up(struct kunit *test)
{
	struct rig *r = kunit_kzalloc(test, sizeof(*r), GFP_KERNEL);

	if (!r)
		return -ENOMEM;
	prandom_seed_state(&r->random, 1);
	test->priv = r;
	return 0;
}

static int parse(struct rig *r, const char *text, struct krping_opts *opts)
{
	if (text != r->copy)
		strscpy(r->copy, text, sizeof(r->copy));
	r->reason[0] = '\0';
	return krping_parse(r->copy, strlen(r->copy), &init_net, opts, r->reason);
}

static size_t random_option(struct rig *r, char *text, size_t size)
{
	const struct krping_option_row *row = &krping_option_rows[OPT_PING +
								 below(r,
								       KRPING_OPTIONS - OPT_PING)];

	if (row->kind == KIND_ADDRESS)
		return 0;
	if (row->kind <= KIND_FLAG)
		return scnprintf(text, size, ",%s", row->name);
	if (row->kind == KIND_WORD)
		return scnprintf(text, size, ",%s=%s", row->name, row->words[below(r, 3)]);
	return scnprintf(text, size, ",%s=%llu", row->name,
			 below(r, 4) ? row->min + below(r, 8) : row->max);
}

/* Into r->text and r->opts. */
static void random_valid_command(struct rig *r)
{
	size_t len;
	int i;

	do {
		len = scnprintf(r->text, TEXT_LEN, "client,addr=192.0.2.1");
		for (i = below(r, 7); i > 0; i--)
			len += random_option(r, r->text + len, TEXT_LEN - len);
	} while (parse(r, r->text, &r->opts));
}

static void spelling_changes_nothing(struct kunit *test)
{
	struct rig *r = test->priv;
	const char *from;
	char *to;
	int i;

	for (i = 0; i < 300; i++) {
		random_valid_command(r);
		for (from = r->text, to = r->copy; *from; from++) {
			if (strchr(",=", *from) && below(r, 2))
				to += sprintf(to, *from == ',' ? " ,,\t" : " = ");
			else if (*from == '_' && below(r, 2))
				*to++ = '-';
			else
				*to++ = below(r, 2) ? toupper(*from) : *from;
		}
		strscpy(to, below(r, 2) ? "\r\n" : "", 3);
		KUNIT_ASSERT_EQ_MSG(test, parse(r, r->copy, &r->other), 0, "%s", r->text);
		KUNIT_ASSERT_EQ_MSG(test, memcmp(&r->opts, &r->other, sizeof(r->opts)), 0, "%s",
				    r->text);
	}
}

static void server_adopts_what_client_has(struct kunit *test)
{
	const struct krping_option_row *row;
	struct rig *r = test->priv;
	int i;

	for (i = 0; i < 300; i++) {
		random_valid_command(r);
		KUNIT_ASSERT_EQ(test, parse(r, "server,addr=192.0.2.1,ud,persistent", &r->other),
				0);
		krping_format_params(&r->opts, r->copy, KRPING_CONTROL_SIZE);
		KUNIT_ASSERT_EQ_MSG(test, krping_adopt_params(r->copy, &r->other, r->reason), 0,
				    "%s: %s", r->text, r->reason);
		KUNIT_ASSERT_EQ_MSG(test, r->other.test, r->opts.test, "%s", r->text);
		for (row = krping_option_rows; row < krping_option_rows + KRPING_OPTIONS; row++)
			if (!(row->flags & OPTION_LOCAL))
				KUNIT_ASSERT_EQ_MSG(test, memcmp((void *)&r->opts + row->offset,
								 (void *)&r->other + row->offset,
								 row->size),
						    0, "%s of %s", row->name, r->text);
	}
}

static void expect_in_range(struct kunit *test, const struct krping_opts *opts)
{
	const struct krping_option_row *row;
	u32 value;

	KUNIT_ASSERT_LE(test, opts->size.min, opts->size.max);
	KUNIT_ASSERT_LE(test, opts->size.max, KRPING_MAX_SIZE);
	KUNIT_ASSERT_TRUE(test, opts->threads && opts->threads <= opts->qps && opts->count);
	for (row = krping_option_rows; row < krping_option_rows + KRPING_OPTIONS; row++) {
		if (row->kind != KIND_NUMBER || !krping_given(opts, row - krping_option_rows))
			continue;
		value = *(u32 *)((void *)opts + row->offset);
		KUNIT_ASSERT_TRUE_MSG(test, value >= row->min && value <= row->max, "%s",
				      row->name);
	}
}

static void damaged_commands_are_refused_or_sane(struct kunit *test)
{
	static const char likely[] = ",=.%-_ 0x9kKmMgG:\n\xff";
	struct rig *r = test->priv;
	int i, j, refused = 0;

	for (i = 0; i < 3000; i++) {
		random_valid_command(r);
		for (j = below(r, 3); j >= 0; j--)
			r->text[below(r, strlen(r->text) ?: 1)] =
				below(r, 2) ? likely[below(r, sizeof(likely))] : below(r, 256);
		if (parse(r, r->text, &r->opts)) {
			KUNIT_ASSERT_NE_MSG(test, r->reason[0], 0, "%s", r->text);
			refused++;
		} else if (r->opts.role) {
			expect_in_range(test, &r->opts);
		}
		parse(r, "server,addr=192.0.2.1", &r->other);
		if (!krping_adopt_params(r->text + min_t(size_t, strlen(r->text), 21), &r->other,
					 r->reason))
			expect_in_range(test, &r->other);
	}
	KUNIT_EXPECT_GT(test, refused, 1000);
}

/* Each is in an allocation of its own length, so that KASAN sees a read past it. */
static void hello_of_any_length(struct kunit *test)
{
	const __be32 magic = cpu_to_be32(KRPING_MAGIC);
	struct rig *r = test->priv;
	struct krping_hello hello;
	size_t len;
	u8 *data;

	KUNIT_EXPECT_FALSE(test, krping_read_hello(NULL, 56, &hello));
	for (len = 1; len < 256; len++) {
		data = kunit_kzalloc(test, len, GFP_KERNEL);
		KUNIT_ASSERT_NOT_NULL(test, data);
		KUNIT_EXPECT_FALSE(test, krping_read_hello(data, len, &hello));
		prandom_bytes_state(&r->random, data, len);
		memcpy(data, &magic, min(len, sizeof(magic)));
		KUNIT_EXPECT_EQ(test, krping_read_hello(data, len, &hello), len >= sizeof(magic));
		if (len < sizeof(hello))
			KUNIT_EXPECT_EQ(test, be16_to_cpu(hello.version), 0);
		else
			KUNIT_EXPECT_EQ(test, memcmp(data, &hello, sizeof(hello)), 0);
	}
}

static void escaped_text_is_one_quiet_line(struct kunit *test)
{
	struct rig *r = test->priv;
	const char *c;
	size_t size;

	for (size = 1; size < 300; size++) {
		prandom_bytes_state(&r->random, r->text, 100);
		krping_escape(r->text, r->copy, size);
		KUNIT_ASSERT_LT(test, strlen(r->copy), size);
		for (c = r->copy; *c; c++)
			KUNIT_ASSERT_TRUE(test, *c >= ' ' && *c <= '~' && *c != '"');
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(spelling_changes_nothing),
	KUNIT_CASE(server_adopts_what_client_has),
	KUNIT_CASE(damaged_commands_are_refused_or_sane),
	KUNIT_CASE(hello_of_any_length),
	KUNIT_CASE(escaped_text_is_one_quiet_line),
	{}
};

static struct kunit_suite parser_suite = {
	.name = "krping_parser",
	.init = set_up,
	.test_cases = cases,
};

kunit_test_suite(parser_suite);
