/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What crosses the wire between two ends. docs/protocol.md has the rules. */
#ifndef KRPING_WIRE_H
#define KRPING_WIRE_H

#include <linux/types.h>

#define KRPING_MAGIC		0x6b727067	/* "krpg" */
#define KRPING_VERSION		2

/* The private data of connect and accept. */
struct krping_hello {
	__be32 magic;
	__be16 version;
	__be16 reserved;
	__be32 index;
	__be32 qpn;
	__be64 token;		/* 0 opens a run */
};

/* The private data of a reject. */
struct krping_refusal {
	__be32 magic;
	__be16 version;
	__u8 code;
	__u8 cause;
	char reason[120];
};

#define KRPING_CONTROL_SIZE	1024
#define KRPING_CONTROL_SLOTS	20
#define KRPING_NOTE_VALUES	96
#define KRPING_NOTE_SLOTS	4

enum krping_message_type {
	KRPING_MSG_PARAMS = 1,
	KRPING_MSG_BEAT,
	KRPING_MSG_NOTE,
	KRPING_MSG_OUTCOME,
	KRPING_MSG_VERDICT,
};

#define KRPING_AT_SERVER	1
#define KRPING_ONLY_SYMPTOM	2

struct krping_header {
	__be32 number;		/* of messages sent before this one */
	__be32 received;	/* messages taken, which frees their credits */
	__be16 length;		/* with this header */
	__sum16 checksum;
	__u8 type;
	__u8 code;		/* a verdict's errno, as a place in a table */
	__u8 flags;
	__u8 cause;		/* enum krping_cause */
};

struct krping_message {
	struct krping_header header;
	union {
		__be64 values[KRPING_NOTE_VALUES];
		char text[KRPING_CONTROL_SIZE - sizeof(struct krping_header)];
	};
};

/* Every SEND of rping and classic krping. */
struct krping_advert {
	__be64 addr;
	__be32 rkey;
	__be32 length;
};

/*
 * The immediate data of a multicast datagram starts with its type. In DATA, the
 * length and the low bits of the sequence number follow. The other types have
 * no payload, and give the low bits of the number of DATA datagrams sent.
 */
#define KRPING_MCAST_TYPE_MASK		0xe0000000U
#define KRPING_MCAST_LENGTH_MASK	0x1fff0000U
#define KRPING_MCAST_SEQUENCE_MASK	0x0000ffffU
#define KRPING_MCAST_SENT_MASK		0x1fffffffU

enum krping_mcast_type {
	KRPING_MCAST_FOREIGN,		/* mckey sends its 24-bit QP number */
	KRPING_MCAST_DATA,
	KRPING_MCAST_PROBE,
	KRPING_MCAST_END,
	KRPING_MCAST_ABORT,
};

enum krping_mcast_state {
	KRPING_MCAST_RECEIVING,
	KRPING_MCAST_COMPLETE,
	KRPING_MCAST_STOPPED,
	KRPING_MCAST_FAILED,
};

/* From a receiver to the sender, by unicast. The counts are the lowest of its QPs. */
struct krping_mcast_ack {
	__be32 magic;
	__be32 receiver_id;
	__be64 position;	/* datagrams received or known to be missing */
	__be64 received;
	__u8 state;
	__u8 max_loss_pct;
	__u8 reserved[6];
};

#endif
