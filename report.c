// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Result lines, and their history. */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string_helpers.h>

#include "fabric/fabric.h"
#include "options.h"

static unsigned int history = 256;
module_param(history, uint, 0644);
MODULE_PARM_DESC(history, "Finished results that /proc/krping keeps (default: 256)");

/* The kernel log cuts lines off a little later. */
#define LINE_LEN	976
#define ESCAPED_LEN	384

struct line {
	size_t len;
	char text[LINE_LEN];
};

struct record {
	struct list_head node;
	char text[];
};

static DEFINE_MUTEX(history_lock);
static LIST_HEAD(records);
static unsigned int nr_records;

static void trim_history(unsigned int keep)
{
	struct record *oldest;

	for (; nr_records > keep; nr_records--) {
		oldest = list_first_entry(&records, struct record, node);
		list_del(&oldest->node);
		kfree(oldest);
	}
}

static void remember(const struct line *line)
{
	struct record *record = kmalloc(struct_size(record, text, line->len + 1), GFP_KERNEL);

	if (!record)
		return;
	memcpy(record->text, line->text, line->len + 1);
	mutex_lock(&history_lock);
	list_add_tail(&record->node, &records);
	nr_records++;
	trim_history(READ_ONCE(history));
	mutex_unlock(&history_lock);
}

void krping_history_show(struct krping_output *output)
{
	struct record *record;

	mutex_lock(&history_lock);
	trim_history(READ_ONCE(history));
	list_for_each_entry(record, &records, node)
		krping_print(output, "%s\n", record->text);
	mutex_unlock(&history_lock);
}

void krping_history_clear(void)
{
	mutex_lock(&history_lock);
	trim_history(0);
	mutex_unlock(&history_lock);
}

void krping_setting(struct krping_end *end, const char *key, const char *value)
{
	struct krping_result *r = &end->result;

	r->len += scnprintf(r->figures + r->len, sizeof(r->figures) - r->len, " %s=%s", key, value);
}

void krping_figure(struct krping_end *end, const char *key, u64 value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%llu", value);
	krping_setting(end, key, digits);
}

static void escape_text(const char *text, char *escaped, size_t size, const char *special)
{
	size_t len = 0;

	for (; *text && len + sizeof("\\xNN") <= size; text++)
		len += string_escape_mem(text, 1, escaped + len, size - len,
					 ESCAPE_HEX | ESCAPE_NAP | ESCAPE_APPEND, special);
	escaped[len] = '\0';
}

/* Leaves printable ASCII alone, except quotes and backslashes. The rest becomes \xNN. */
void krping_escape(const char *text, char *escaped, size_t size)
{
	escape_text(text, escaped, size, "\"\\");
}

/* For a value without quotes, which also cannot hold a blank or an equals sign. */
void krping_escape_word(const char *text, char *escaped, size_t size)
{
	escape_text(text, escaped, size, "\"\\ =");
}

static __printf(2, 3) void add(struct line *line, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	line->len += vscnprintf(line->text + line->len, LINE_LEN - line->len, fmt, args);
	va_end(args);
}

/* A text that does not fit is cut short, and keeps its closing quote. */
static void add_quoted(struct line *line, const char *key, const char *prefix, const char *text)
{
	add(line, " %s=\"%s", key, prefix);
	if (line->len + 2 < LINE_LEN) {
		krping_escape(text, line->text + line->len,
			      min_t(size_t, ESCAPED_LEN, LINE_LEN - line->len - 1));
		line->len += strlen(line->text + line->len);
	}
	add(line, "\"");
}

static const char *status_name(int err)
{
	switch (err) {
	case 0:
		return "ok";
	case -EINVAL:
	case -E2BIG:
		return "refused";
	case -EOPNOTSUPP:
		return "unsupported";
	case -EINTR:
		return "stopped";
	default:
		return "fail";
	}
}

static void publish(const struct line *line, int err, struct krping_output *output)
{
	if (!err || err == -EINTR)
		pr_info("%s\n", line->text);
	else
		pr_warn("%s\n", line->text);
	remember(line);
	krping_print(output, "%s\n", line->text);
}

/* Test harnesses written for classic krping search the log for " failed". */
static void log_failure(u32 id, int err, const char *reason)
{
	char escaped[ESCAPED_LEN];

	if (err == -EINTR)
		return;
	krping_escape(reason, escaped, sizeof(escaped));
	pr_warn("run %u failed: %s\n", id, escaped);
}

static void add_cause(struct line *line, int err, unsigned int cause)
{
	add(line, " cause=%s errno=%d", krping_get_cause_name(krping_resolve_cause(cause, err)),
	    -err);
}

/* Publishes a failure that belongs to no endpoint. */
void krping_report_run_error(u32 id, int err, enum krping_cause cause, const char *reason,
			     struct krping_output *output)
{
	struct line line = {};

	add(&line, "result id=%u status=%s", id, status_name(err));
	add_cause(&line, err, cause);
	add_quoted(&line, "reason", "", reason);
	log_failure(id, err, reason);
	publish(&line, err, output);
}

static void add_subject(struct line *line, const struct krping_end *end)
{
	const struct krping_opts *opts = &end->opts;
	const struct krping_workload *workload = krping_workloads[opts->test];

	/* A server that names no test has none until a client brings one. */
	if (!end->server || end->told_test || krping_names_test(opts)) {
		add(line, " test=%s", workload->name);
		if (opts->test == KRPING_LAT || opts->test == KRPING_BW)
			add(line, " op=%s", krping_op_names[opts->op]);
		if (opts->test == KRPING_UD_LAT || opts->test == KRPING_UD_BW)
			add(line, " op=send transport=ud");
	}
	add(line, " role=%s", krping_role_names[end->run->opts.role]);
	if (end->described)
		add(line, " dev=%s", end->device.escaped_name);
	if (end->peer.ss_family)
		add(line, " peer=%pISpc", &end->peer);
	if (end->classic)
		add(line, " protocol=classic");
}

/* With a classic peer, the options that only a peer of ours would act on. */
static u64 get_classic_ignored(const struct krping_end *end)
{
	const struct krping_opts *opts = &end->opts;
	u64 options = BIT_ULL(OPT_MAX_LOSS_PCT) | krping_get_inapplicable_options(opts->test);

	if (opts->test != KRPING_PING && opts->test != KRPING_FR)
		return options | BIT_ULL(OPT_DURATION) | BIT_ULL(OPT_VALIDATE);
	if (!end->server)
		return options | BIT_ULL(OPT_SERVER_INV) | BIT_ULL(OPT_READ_INV) |
		       BIT_ULL(OPT_LOCAL_DMA_LKEY);
	options |= BIT_ULL(OPT_DURATION) | BIT_ULL(OPT_VALIDATE) | BIT_ULL(OPT_INTERVAL) |
		   BIT_ULL(OPT_TXDEPTH) | BIT_ULL(OPT_BATCH);
	if (opts->test == KRPING_FR)
		options |= BIT_ULL(OPT_COUNT);
	if (end->result.size != opts->size.max)
		options |= BIT_ULL(OPT_SIZE);
	return options;
}

/* The given options that have no effect with this test, role, transport or peer. */
static u64 get_ignored(const struct krping_end *end)
{
	const struct krping_opts *opts = &end->opts;
	enum krping_role role = end->run->opts.role;
	u64 options = opts->ignored;

	if (role == KRPING_SERVER)
		options |= BIT_ULL(OPT_SRC) | BIT_ULL(OPT_HISTOGRAM);
	if (role == KRPING_LOOPBACK)
		options |= BIT_ULL(OPT_WAIT);
	if (opts->test == KRPING_MCAST)
		options |= BIT_ULL(OPT_PORT);
	if (opts->test == KRPING_MCAST && role == KRPING_CLIENT)
		options |= BIT_ULL(OPT_QPS) | BIT_ULL(OPT_WAIT);
	if (end->device.iwarp)
		options |= BIT_ULL(OPT_ACK_TIMEOUT) | BIT_ULL(OPT_RETRY) | BIT_ULL(OPT_RNR_RETRY);
	if (end->classic)
		options |= get_classic_ignored(end);
	return options & opts->given;
}

static u32 get_option_value(const struct krping_opts *opts, enum krping_option option)
{
	return *(const u32 *)((void *)opts + krping_option_rows[option].offset);
}

/* No workload shows these, and two runs that differ in them are not alike. */
static void add_given(struct line *line, const struct krping_opts *opts, u64 effective)
{
	static const enum krping_option shown[] = {
		OPT_DURATION, OPT_INTERVAL, OPT_SIMPLE, OPT_SERVER_INV, OPT_READ_INV,
		OPT_LOCAL_DMA_LKEY, OPT_TOS, OPT_ACK_TIMEOUT, OPT_RETRY, OPT_RNR_RETRY,
		OPT_MAX_LOSS_PCT,
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(shown); i++)
		if (effective & BIT_ULL(shown[i]))
			add(line, " %s=%u", krping_option_name(shown[i]),
			    get_option_value(opts, shown[i]));
}

/* The user's values of the settings that the module or the device may choose or lower. */
static void add_requested(struct line *line, const struct krping_opts *opts, u64 effective)
{
	static const enum krping_option adjustable[] = {
		OPT_TXDEPTH, OPT_BATCH, OPT_INLINE, OPT_RD_ATOMIC,
	};
	int i, count = 0;

	add(line, " requested=");
	for (i = 0; i < ARRAY_SIZE(adjustable); i++)
		if (effective & BIT_ULL(adjustable[i]))
			add(line, "%s%s:%u", count++ ? "," : "", krping_option_name(adjustable[i]),
			    get_option_value(opts, adjustable[i]));
	if (!count)
		add(line, "defaults");
}

static void add_ignored(struct line *line, u64 ignored)
{
	const char *separator = " ignored=";
	int i;

	for (i = 0; i < KRPING_OPTIONS; i++) {
		if (!(ignored & BIT_ULL(i)))
			continue;
		add(line, "%s%s", separator, krping_option_name(i));
		separator = ",";
	}
}

static noinline_for_stack void add_failure(struct line *line, struct krping_end *end)
{
	struct krping_failure failure;
	const char *witness = "";

	krping_get_failure(end, &failure);
	if (failure.at_server != end->server || (end->control.up && failure.err != -EINTR))
		witness = failure.at_server ? "at the server: " : "at the client: ";
	/* The suite's verdict is both ends', and each check has named its own witness. */
	if (end->discreet && end->result.len && failure.at_server == end->server)
		witness = "";
	add_cause(line, failure.err, failure.cause);
	add_quoted(line, "reason", witness, failure.reason);
	log_failure(end->run->id, failure.err, failure.reason);
	if (failure.rank == KRPING_ERROR_KERNEL)
		WRITE_ONCE(end->run->report_published, true);
}

/* The metrics of a failed run cannot be trusted, unless they are what it failed by. */
static bool has_valid_metrics(const struct krping_end *end, int err)
{
	return !err || err == -EINTR || end->opts.test == KRPING_CHECK || end->listening ||
	       end->failure.cause == KRPING_CAUSE_DATAGRAM_LOSS;
}

/* Publishes the result of one size, and empties it for the next. */
void krping_report(struct krping_end *end, int err)
{
	struct krping_result *result = &end->result;
	u64 ignored = get_ignored(end);
	struct line line = {};

	if (!krping_is_silent(end)) {
		add(&line, "result id=%u status=%s", end->run->id, status_name(err));
		add_subject(&line, end);
		if (result->size)
			add(&line, " size=%u count=%llu", result->size, result->count);
		add_given(&line, &end->opts, end->opts.given & ~ignored);
		if (result->size)
			add_requested(&line, &end->opts, end->opts.given & ~ignored);
		if (has_valid_metrics(end, err))
			add(&line, "%s", result->figures);
		add_ignored(&line, ignored | end->opts.overridden);
		if (end->described) {
			add(&line, " driver=%s mtu=%u", end->device.driver, end->device.mtu);
			add_quoted(&line, "firmware", "", end->device.firmware);
		}
		if (err)
			add_failure(&line, end);
		publish(&line, err, end->run->output);
	}
	memset(result, 0, sizeof(*result));
}
