// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* An end's one failure: the first of the highest rank. */
#include "fabric/fabric.h"

/* Errno values differ between architectures, so the wire carries a place in this table. */
static const int wire_errnos[] = {
	0, EIO, EOPNOTSUPP, ENODEV, ECONNREFUSED, EHOSTUNREACH, ETIMEDOUT, ECONNRESET, EBADMSG,
	EPROTO, ENOMEM, EINTR, -KRPING_SKIP,
};

u8 krping_errno_to_wire(int err)
{
	u8 code;

	for (code = 0; code < ARRAY_SIZE(wire_errnos); code++)
		if (wire_errnos[code] == -err)
			return code;
	return krping_errno_to_wire(-EIO);
}

int krping_errno_from_wire(u8 code)
{
	return code < ARRAY_SIZE(wire_errnos) ? -wire_errnos[code] : -EPROTO;
}

/* At once, since a broken driver may never let the run get as far as its result. */
static void log_cause(struct krping_end *end, const struct krping_failure *failure)
{
	char text[KRPING_REASON_LEN + 64];

	if (end->discreet || failure->err == -EINTR)
		return;
	krping_escape(failure->reason, text, sizeof(text));
	pr_warn("run %u, %s: %s\n", end->run->id, end->server ? "server" : "client", text);
}

/* Returns the errno that stands afterwards. */
int krping_record(struct krping_end *end, const struct krping_failure *failure)
{
	struct krping_failure *kept = &end->failure;
	unsigned long flags;
	bool replaces;
	int err;

	spin_lock_irqsave(&end->lock, flags);
	replaces = failure->rank > kept->rank;
	if (replaces) {
		kept->at_server = failure->at_server;
		kept->cause = failure->cause;
		strscpy(kept->reason, failure->reason, sizeof(kept->reason));
		WRITE_ONCE(kept->err, failure->err);
		/* A lane that sees the rank returns the errno. */
		smp_store_release(&kept->rank, failure->rank);
	}
	err = kept->err;
	spin_unlock_irqrestore(&end->lock, flags);

	if (replaces && failure->rank >= KRPING_ERROR_LOCAL)
		log_cause(end, failure);
	if (replaces)
		krping_kick_all(end);
	return err;
}

int krping_set_error(struct krping_end *end, enum krping_rank rank, int err,
		     enum krping_cause cause, const char *fmt, ...)
{
	struct krping_failure failure = {
		.rank = rank, .err = err, .cause = cause, .at_server = end->server,
	};
	va_list args;

	va_start(args, fmt);
	vsnprintf(failure.reason, sizeof(failure.reason), fmt, args);
	va_end(args);
	return krping_record(end, &failure);
}

/* Describes the kernel report with this @index in @failure. Returns false if there is none. */
bool krping_get_kernel_report(u32 index, struct krping_failure *failure)
{
	char line[KRPING_REPORT_LINE_LEN];

	if (!krping_read_report(index, line))
		return false;
	failure->rank = KRPING_ERROR_KERNEL;
	failure->err = -EIO;
	failure->cause = KRPING_CAUSE_KERNEL_REPORT;
	snprintf(failure->reason, sizeof(failure->reason), "the kernel logged '%s'", line);
	return true;
}

/**
 * krping_check_kernel_log() - fail an endpoint if the kernel has logged a report
 * @end: the endpoint; the reason of an earlier failure is appended to the report
 * @index: an earlier value of krping_get_report_count()
 *
 * Context: Process context.
 * Return: -EIO if there has been a report since @index was read, otherwise 0.
 */
int krping_check_kernel_log(struct krping_end *end, u32 index)
{
	struct krping_failure report, earlier;

	if (likely(!krping_get_kernel_report(index, &report)))
		return 0;
	report.at_server = end->server;
	krping_get_failure(end, &earlier);
	if (earlier.err && earlier.err != KRPING_SKIP &&
	    earlier.cause != KRPING_CAUSE_KERNEL_REPORT) {
		strlcat(report.reason, "; ", sizeof(report.reason));
		strlcat(report.reason, earlier.reason, sizeof(report.reason));
	}
	return krping_record(end, &report);
}

/* A driver's EINVAL must not look like a refused command. */
int krping_verb_failed(struct krping_end *end, int err, const char *verb)
{
	/* To a check, a refusal of what the device claims is a fault, whatever its errno. */
	bool telling = err == -ENODEV ||
		       (!end->control.checking && (err == -ENOMEM || err == -EOPNOTSUPP));

	if (!err)
		return krping_fail(end, -EIO, "%s returned NULL", verb);
	return krping_set_error(end, KRPING_ERROR_LOCAL, telling ? err : -EIO,
				err == -ENOMEM ? KRPING_CAUSE_DRIVER_OUT_OF_MEMORY :
						 KRPING_CAUSE_DEFAULT,
				"%s returned %pe", verb, ERR_PTR(err));
}

void krping_get_failure(struct krping_end *end, struct krping_failure *failure)
{
	spin_lock_irq(&end->lock);
	*failure = end->failure;
	spin_unlock_irq(&end->lock);
}

/* Only while no other lane runs. */
void krping_forgive(struct krping_end *end)
{
	spin_lock_irq(&end->lock);
	end->failure.rank = KRPING_ERROR_NONE;
	end->failure.err = 0;
	end->failure.cause = KRPING_CAUSE_DEFAULT;
	end->failure.reason[0] = '\0';
	spin_unlock_irq(&end->lock);
}

/* Removal and "stop" reach two ends at different times, and explain what came of that. */
int krping_settle(struct krping_end *end)
{
	const char *stopped = READ_ONCE(end->run->stopped);
	int err = krping_errno(end);

	if (krping_check_kernel_log(end, end->report_index))
		return krping_errno(end);
	if (err && err != -ENODEV && READ_ONCE(end->removed)) {
		krping_forgive(end);
		return krping_fail_cause(end, KRPING_CAUSE_DEVICE_REMOVED,
					 "the device was removed");
	}
	if (err == -ECONNRESET && stopped)
		return krping_fail(end, -EINTR, "stopped by %s", stopped);
	return err;
}
