// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What UD needs beyond connections: address handles and multicast groups. */
#include <rdma/ib_sa.h>
#include <rdma/rdma_cm_ib.h>

#include "fabric/fabric.h"

int krping_needs_datagrams(struct krping_end *end, struct rdma_cm_id *id)
{
	if (rdma_protocol_iwarp(id->device, id->port_num))
		return krping_fail(end, -EOPNOTSUPP, "%s is iWARP, which has no datagrams",
				   dev_name(&id->device->dev));
	return 0;
}

/* A driver may drop a longer one and still report success. */
int krping_datagram_fits(struct krping_end *end, u32 size)
{
	if (size > end->device.mtu)
		return krping_fail(end, -EOPNOTSUPP, "size=%u is over the MTU of %s, %u bytes",
				   size,
				   end->device.name, end->device.mtu);
	return 0;
}

static void release_ah(void *object)
{
	struct ib_ah *ah = *(struct ib_ah **)object;

	if (ah)
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* Aims @conn at the service or group that rdma_cm has resolved. */
int krping_address_peer(struct krping_conn *conn)
{
	struct krping_end *end = conn->end;
	struct ib_ah **ah = krping_acquire(end, sizeof(*ah), release_ah);

	if (ah)
		*ah = krping_create(end, rdma_create_ah, end->device.pd, &conn->ah_attr,
				    RDMA_CREATE_AH_SLEEPABLE);
	conn->ah = ah ? *ah : NULL;
	return conn->ah ? 0 : krping_errno(end);
}

/* Aims @conn at the sender of the datagram at @offset. */
int krping_address_sender(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			  struct ib_wc *wc)
{
	struct krping_end *end = conn->end;
	struct ib_ah **ah = krping_acquire(end, sizeof(*ah), release_ah);
	struct ib_grh grh;

	krping_buf_read(buf, offset, &grh, sizeof(grh));
	if (ah)
		*ah = krping_create(end, ib_create_ah_from_wc, end->device.pd, wc, &grh,
				    conn->id->port_num);
	conn->ah = ah ? *ah : NULL;
	conn->peer_qpn = wc->src_qp;
	conn->qkey = RDMA_UDP_QKEY;
	return conn->ah ? 0 : krping_errno(end);
}

/* Reads the sender's GID from the network header of the datagram at @offset. */
void krping_get_source_gid(struct krping_conn *conn, struct krping_buf *buf, size_t offset,
			   const struct ib_wc *wc, union ib_gid *gid)
{
	const struct krping_device *device = &conn->end->device;
	enum rdma_network_type type = RDMA_NETWORK_IB;
	union rdma_network_hdr header;
	union ib_gid destination;

	krping_buf_read(buf, offset, &header, sizeof(header));
	if (wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE)
		type = wc->network_hdr_type;
	else if (rdma_protocol_roce(device->ib, device->port) &&
		 ib_get_rdma_header_version(&header) == 4)
		type = RDMA_NETWORK_IPV4;
	if (ib_get_gids_from_rdma_hdr(&header, type, gid, &destination))
		memset(gid, 0, sizeof(*gid));
}

/**
 * krping_create_unicast_ah() - address the sender of a multicast datagram
 * @conn: a member of the group, whose path attributes are used
 * @gid: the sender's GID
 * @lid: the sender's LID, on InfiniBand
 *
 * ib_create_ah_from_wc() cannot do this, since it looks the datagram's
 * destination up in the port's GID table.
 *
 * Return: The AH, or NULL. A sender that unicast does not reach is not recorded
 * as a failure.
 */
struct ib_ah *krping_create_unicast_ah(struct krping_conn *conn, union ib_gid *gid, u32 lid)
{
	struct ib_ah **handle = krping_acquire(conn->end, sizeof(*handle), release_ah);
	struct rdma_ah_attr attr;
	struct ib_ah *ah;

	if (!handle)
		return NULL;
	rdma_copy_ah_attr(&attr, &conn->ah_attr);
	rdma_ah_set_dgid_raw(&attr, gid);
	rdma_ah_set_dlid(&attr, lid);
	/* Unlike rdma_create_ah(), it resolves the MAC address on RoCE. */
	ah = rdma_create_user_ah(conn->end->device.pd, &attr, NULL);
	rdma_destroy_ah_attr(&attr);
	if (!IS_ERR(ah))
		*handle = ah;
	return *handle;
}

/* A SEND_WITH_IMM to where @conn is aimed. */
void krping_req_datagram(struct krping_req *req, struct krping_conn *conn, int flags)
{
	krping_req_init(req, conn, IB_WR_SEND_WITH_IMM, flags);
	req->ud.ah = conn->ah;
	req->ud.remote_qpn = conn->peer_qpn;
	req->ud.remote_qkey = conn->qkey;
	req->ud.port_num = conn->id->port_num;
}

static int make_ready(struct krping_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT };
	struct krping_end *end = conn->end;
	int mask;

	if (krping_call(end, rdma_init_qp_attr, conn->id, &attr, &mask))
		return krping_errno(end);
	attr.qkey = conn->qkey;
	if (krping_call(end, ib_modify_qp, conn->qp, &attr, mask))
		return krping_errno(end);
	attr.qp_state = IB_QPS_RTR;
	if (krping_call(end, ib_modify_qp, conn->qp, &attr, IB_QP_STATE))
		return krping_errno(end);
	attr.qp_state = IB_QPS_RTS;
	attr.sq_psn = 0;
	return krping_call(end, ib_modify_qp, conn->qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

static int join_group(struct krping_conn *conn, struct sockaddr_storage *group)
{
	struct krping_end *end = conn->end;
	int err = krping_try(rdma_join_multicast(conn->id, (struct sockaddr *)group,
						 BIT(FULLMEMBER_JOIN), conn));

	if (err == -ENOTSUPP)
		return krping_fail(end, -EOPNOTSUPP, "rdma_cm cannot join %pISc on %s", group,
				   end->device.name);
	if (err)
		return krping_verb_failed(end, err, "rdma_join_multicast");
	err = krping_wait(&end->lane, krping_saw(conn, RDMA_CM_EVENT_MULTICAST_JOIN) ||
			  krping_saw(conn, RDMA_CM_EVENT_MULTICAST_ERROR), KRPING_UNTIMED,
			  "the group to be joined");
	if (!err && !krping_saw(conn, RDMA_CM_EVENT_MULTICAST_JOIN))
		return krping_verb_failed(end, READ_ONCE(conn->status) ?: -EIO,
					  "joining the group");
	return err;
}

/* A QP that can send to @group, and receives from it once attached. Its id's end leaves it. */
struct krping_conn *krping_join(struct krping_end *end, const struct krping_spec *spec,
				struct sockaddr_storage *local, struct sockaddr_storage *group)
{
	struct krping_conn *conn = krping_conn_create(end, spec);

	if (!conn || krping_bind(end, conn->id, local))
		return NULL;
	if (!conn->id->device) {
		krping_fail(end, -ENODEV, "no RDMA device has the address %pISc", local);
		return NULL;
	}
	if (krping_given(&end->opts, OPT_TOS))
		rdma_set_service_type(conn->id, end->opts.tos);
	conn->sharers = end->opts.qps;
	if (krping_use_device(end, conn->id) || krping_needs_datagrams(end, conn->id) ||
	    join_group(conn, group) || krping_conn_create_qp(conn) || make_ready(conn) ||
	    krping_address_peer(conn))
		return NULL;
	return conn;
}

int krping_attach(struct krping_conn *conn, bool attach)
{
	union ib_gid gid = rdma_ah_read_grh(&conn->ah_attr)->dgid;
	u16 lid = rdma_ah_get_dlid(&conn->ah_attr);
	int err;

	if (attach == conn->attached)
		return 0;
	/* No fault is injected into a detach: a QP that is attached cannot be destroyed. */
	err = attach ? krping_try(ib_attach_mcast(conn->qp, &gid, lid)) :
		       ib_detach_mcast(conn->qp, &gid, lid);
	if (err)
		return krping_verb_failed(conn->end, err,
					  attach ? "ib_attach_mcast" : "ib_detach_mcast");
	conn->attached = attach;
	return 0;
}
