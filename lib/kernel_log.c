// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Keeps the first line of the most recent kernel reports.
 *
 * The taint flags cannot serve, since only the first report changes them. The
 * printk:console tracepoint sees every message, whatever the console log level
 * is and even if the log is cleared or overflows. A kernel without tracepoints
 * has its log buffer read instead.
 */
#include <linux/atomic.h>
#include <linux/kmsg_dump.h>
#include <linux/mutex.h>
#include <linux/string.h>
#include <linux/tracepoint.h>

#include "kernel_log.h"

#define REPORT_RING_SIZE	32
#define MIN_ADDRESS_DIGITS	8

static const char *const report_prefixes[] = {
	"WARNING: ",			/* WARN() and lockdep */
	"BUG: ",			/* also KASAN, KFENCE, KCSAN and KMSAN */
	"BUG ",				/* SLUB debugging */
	"[ BUG: ",			/* lockdep's invalid wait context */
	"kernel BUG at ",
	"UBSAN: ",
	"Oops",
	"Internal error: ",
	"general protection fault",
	"Unable to handle kernel ",
	"INFO: trying to register non-static key",
	"INFO: task ",
	"rcu: INFO: rcu_",
	"watchdog: BUG: ",
};

static struct report {
	u32 count;			/* value of report_count after this report */
	char line[KRPING_REPORT_LINE_LEN];
} reports[REPORT_RING_SIZE];

static atomic_t report_count;

static bool is_report(const char *text, size_t len)
{
	size_t prefix_len;
	int i;

	for (i = 0; i < ARRAY_SIZE(report_prefixes); i++) {
		prefix_len = strlen(report_prefixes[i]);
		if (len >= prefix_len && !memcmp(text, report_prefixes[i], prefix_len))
			return true;
	}
	return false;
}

/* Runs inside printk() in any context, including NMI, so it takes no lock. */
static void record_message(void *unused, const char *text, size_t len)
{
	struct report *report;
	u32 count;

	if (!is_report(text, len))
		return;
	count = atomic_inc_return(&report_count);
	report = &reports[(count - 1) % REPORT_RING_SIZE];
	memcpy_and_pad(report->line, sizeof(report->line) - 1, text, len, '\0');
	/* Pairs with krping_read_report(). */
	smp_store_release(&report->count, count);
}

#ifdef CONFIG_TRACEPOINTS

static struct tracepoint *console_tracepoint;

/* Linux 6.1 does not export the tracepoint. */
static void match_tracepoint(struct tracepoint *tracepoint, void *unused)
{
	if (!strcmp(tracepoint->name, "console"))
		console_tracepoint = tracepoint;
}

int krping_init_kernel_log(void)
{
	for_each_kernel_tracepoint(match_tracepoint, NULL);
	if (!console_tracepoint)
		return -ENOENT;
	return tracepoint_probe_register(console_tracepoint, record_message, NULL);
}

void krping_exit_kernel_log(void)
{
	tracepoint_probe_unregister(console_tracepoint, record_message, NULL);
	tracepoint_synchronize_unregister();
}

static void scan_log_buffer(void)
{
}

#else

static DEFINE_MUTEX(scan_lock);		/* protects log_iter and log_line */
static struct kmsg_dump_iter log_iter;
static char log_line[1024];

int krping_init_kernel_log(void)
{
	kmsg_dump_rewind(&log_iter);
	log_iter.cur_seq = log_iter.next_seq;
	return 0;
}

void krping_exit_kernel_log(void)
{
}

static void scan_log_buffer(void)
{
	const char *text;
	size_t len;

	mutex_lock(&scan_lock);
	while (kmsg_dump_get_line(&log_iter, false, log_line, sizeof(log_line) - 1, &len)) {
		log_line[len] = '\0';
		/* Skip the timestamp and the caller ID. */
		for (text = log_line; *text == '[' && strchr(text, ']'); )
			text = strchr(text, ']') + 1;
		text = skip_spaces(text);
		record_message(NULL, text, strlen(text));
	}
	mutex_unlock(&scan_lock);
}

#endif

/**
 * krping_get_report_count() - count the reports since the module was loaded
 *
 * Context: Process context.
 * Return: The count, which is also the index of the next report.
 */
u32 krping_get_report_count(void)
{
	scan_log_buffer();
	return atomic_read(&report_count);
}

/* Results are readable by all users and by the peer, so they must hold no kernel address. */
static void mask_addresses(char *line)
{
	size_t digit_count;

	while (*line) {
		digit_count = strspn(line, "0123456789abcdefABCDEF");
		if (digit_count >= MIN_ADDRESS_DIGITS)
			memset(line, '?', digit_count);
		line += digit_count ?: 1;
	}
}

/**
 * krping_read_report() - get the first line of a report
 * @index: an earlier value of krping_get_report_count()
 * @line: receives the line, or that of a later report if it has been overwritten
 *
 * Context: Process context.
 * Return: false if there has been no report since @index was read.
 */
bool krping_read_report(u32 index, char line[KRPING_REPORT_LINE_LEN])
{
	struct report *report = &reports[index % REPORT_RING_SIZE];

	scan_log_buffer();
	/* Pairs with record_message(). */
	if ((s32)(smp_load_acquire(&report->count) - index) <= 0)
		return false;
	strscpy(line, report->line, KRPING_REPORT_LINE_LEN);
	*strchrnul(line, '\n') = '\0';
	mask_addresses(line);
	return true;
}
