// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/errno.h>

#include "cause.h"

static const struct {
	const char *name;
	int err;
} causes[KRPING_CAUSE_COUNT] = {
	[KRPING_CAUSE_DEVICE_ERROR] = { "device_error", -EIO },
	[KRPING_CAUSE_NO_INTERRUPT] = { "no_interrupt", -EIO },
	[KRPING_CAUSE_RETRY_EXCEEDED] = { "retry_exceeded", -EIO },
	[KRPING_CAUSE_CHECK_FAILED] = { "check_failed", -EIO },
	[KRPING_CAUSE_KERNEL_REPORT] = { "kernel_report", -EIO },
	[KRPING_CAUSE_DATAGRAM_LOSS] = { "datagram_loss", -EIO },
	[KRPING_CAUSE_CLIENT_FAILED] = { "client_failed", -EIO },
	[KRPING_CAUSE_INVALID_COMMAND] = { "invalid_command", -EINVAL },
	[KRPING_CAUSE_UNSUPPORTED] = { "unsupported", -EOPNOTSUPP },
	[KRPING_CAUSE_STOPPED] = { "stopped", -EINTR },
	[KRPING_CAUSE_NO_DEVICE] = { "no_device", -ENODEV },
	[KRPING_CAUSE_DEVICE_REMOVED] = { "device_removed", -ENODEV },
	[KRPING_CAUSE_ADDRESS_IN_USE] = { "address_in_use", -EADDRINUSE },
	[KRPING_CAUSE_CONNECTION_REFUSED] = { "connection_refused", -ECONNREFUSED },
	[KRPING_CAUSE_SERVER_BUSY] = { "server_busy", -ECONNREFUSED },
	[KRPING_CAUSE_UNREACHABLE] = { "unreachable", -EHOSTUNREACH },
	[KRPING_CAUSE_TIMEOUT] = { "timeout", -ETIMEDOUT },
	[KRPING_CAUSE_NO_CLIENT] = { "no_client", -ETIMEDOUT },
	[KRPING_CAUSE_NO_SERVER] = { "no_server", -ETIMEDOUT },
	[KRPING_CAUSE_PEER_DISCONNECTED] = { "peer_disconnected", -ECONNRESET },
	[KRPING_CAUSE_DATA_MISMATCH] = { "data_mismatch", -EBADMSG },
	[KRPING_CAUSE_PROTOCOL_ERROR] = { "protocol_error", -EPROTO },
	[KRPING_CAUSE_OUT_OF_MEMORY] = { "out_of_memory", -ENOMEM },
	[KRPING_CAUSE_MEMORY_LIMIT] = { "memory_limit", -ENOMEM },
	[KRPING_CAUSE_DRIVER_OUT_OF_MEMORY] = { "driver_out_of_memory", -ENOMEM },
};

int krping_get_cause_errno(enum krping_cause cause)
{
	return causes[cause].err;
}

/**
 * krping_resolve_cause() - get the cause to report with an errno
 * @cause: the recorded cause; any value, since it may come from the peer
 * @err: the negative errno
 *
 * Return: @cause if it belongs to @err, otherwise the default cause of @err.
 */
enum krping_cause krping_resolve_cause(unsigned int cause, int err)
{
	if (err == -E2BIG)
		return KRPING_CAUSE_INVALID_COMMAND;
	if (cause && cause < KRPING_CAUSE_COUNT && causes[cause].err == err)
		return cause;
	for (cause = KRPING_CAUSE_DEFAULT + 1; cause < KRPING_CAUSE_COUNT; cause++)
		if (causes[cause].err == err)
			return cause;
	return KRPING_CAUSE_DEVICE_ERROR;
}

const char *krping_get_cause_name(enum krping_cause cause)
{
	return causes[cause].name;
}
