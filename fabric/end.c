// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* An end's life, and the device that it runs on. */
#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "fabric/fabric.h"

/* With its first scope open. It records no failure, having nowhere to. */
struct krping_end *krping_end_create(struct krping_run *run, bool server)
{
	struct krping_end *end;

	if (!krping_reserve(sizeof(*end)))
		return NULL;
	end = kvzalloc(sizeof(*end), GFP_KERNEL);
	if (!end) {
		krping_unreserve(sizeof(*end));
		return NULL;
	}
	end->run = run;
	end->opts = run->opts;
	end->server = server;
	/* An earlier report does not fail the later clients of a persistent server. */
	end->report_index = run->opts.persistent ? krping_get_report_count() : run->report_index;
	end->log_polled = jiffies;
	spin_lock_init(&end->lock);
	INIT_LIST_HEAD(&end->node);
	INIT_LIST_HEAD(&end->stirred);
	INIT_LIST_HEAD(&end->sibling);
	INIT_LIST_HEAD(&end->requests);
	krping_lane_init(&end->lane, end, 0);
	krping_enter(end);
	return end;
}

/* From now on it has a line in /proc/krping, and "stop" wakes it. */
void krping_end_show(struct krping_end *end)
{
	mutex_lock(&end->run->lock);
	list_add_tail(&end->node, &end->run->ends);
	mutex_unlock(&end->run->lock);
}

void krping_end_hide(struct krping_end *end)
{
	mutex_lock(&end->run->lock);
	list_del_init(&end->node);
	mutex_unlock(&end->run->lock);
}

/* Destroys every RDMA object of @end, whose result remains. It may be called again. */
void krping_release_resources(struct krping_end *end)
{
	unsigned int i;

	krping_detach(end);
	/* A QP may still be at work on the memory of a scope inside its own. */
	for (i = end->depth; i; i--)
		krping_destroy_qps(end, i);
	while (end->depth)
		krping_leave(end);
}

void krping_end_destroy(struct krping_end *end)
{
	unsigned int i;

	krping_release_resources(end);
	krping_end_hide(end);
	for (i = 1; i < KRPING_MAX_THREADS; i++)
		kfree(end->lanes[i]);
	kvfree(end);
	krping_unreserve(sizeof(*end));
}

void krping_stop_run(struct krping_run *run, const char *by)
{
	struct krping_end *end;

	cmpxchg(&run->stopped, NULL, by);
	mutex_lock(&run->lock);
	list_for_each_entry(end, &run->ends, node)
		krping_kick(&end->lane);
	mutex_unlock(&run->lock);
}

/* On Ethernet, ib_query_port() takes the RTNL, and warns of links that have no speed. */
static u32 path_mtu(const struct krping_device *device, const struct rdma_cm_id *id)
{
	const struct ib_gid_attr *gid = id->route.addr.dev_addr.sgid_attr;
	struct ib_port_attr port;
	struct net_device *ndev;
	u32 mtu = 0;

	if (rdma_protocol_ib(device->ib, device->port) || !gid)
		return ib_query_port(device->ib, device->port, &port) ?
		       0 : max(ib_mtu_enum_to_int(port.active_mtu), 0);
	rcu_read_lock();
	ndev = rdma_read_gid_attr_ndev_rcu(gid);
	if (!IS_ERR(ndev))
		mtu = READ_ONCE(ndev->mtu);
	rcu_read_unlock();
	return device->iwarp ? mtu : max(ib_mtu_enum_to_int(iboe_get_mtu(mtu)), 0);
}

static const char *transport_name(const struct krping_device *device)
{
	if (device->iwarp)
		return "iWARP";
	return rdma_protocol_roce(device->ib, device->port) ? "RoCE" : "InfiniBand";
}

static void describe(struct krping_end *end, struct rdma_cm_id *id)
{
	struct krping_device *device = &end->device;
	char firmware[2 * IB_FW_VERSION_NAME_MAX];

	strscpy(device->name, dev_name(&id->device->dev), sizeof(device->name));
	krping_escape_word(device->name, device->escaped_name, sizeof(device->escaped_name));
	strscpy(device->driver, module_name(id->device->ops.owner), sizeof(device->driver));
	ib_get_device_fw_str(id->device, device->firmware);
	device->mtu = path_mtu(device, id);
	/* Readers of /proc/krping use the name once they see this. */
	smp_store_release(&end->described, true);

	krping_escape(device->firmware, firmware, sizeof(firmware));
	if (!krping_is_silent(end))
		pr_info("run %u: %s port %u, driver %s, firmware \"%s\", %s, MTU %u\n",
			end->run->id, device->escaped_name, device->port, device->driver, firmware,
			transport_name(device), device->mtu);
}

static void release_device(void *object)
{
	struct krping_device *device = *(struct krping_device **)object;

	if (device->pd)
		ib_dealloc_pd(device->pd);
	device->pd = NULL;
	device->ib = NULL;
}

/* The first id chooses the device. It outlives the PD, so a removal waits for both. */
int krping_use_device(struct krping_end *end, struct rdma_cm_id *id)
{
	struct krping_device *device = &end->device, **handle;

	if (device->ib && device->ib != id->device)
		return krping_fail(end, -EOPNOTSUPP,
				   "the run began on %s, but a connection is on %s",
				   device->name, dev_name(&id->device->dev));
	if (device->ib)
		return 0;
	handle = krping_acquire(end, sizeof(*handle), release_device);
	if (!handle)
		return -ENOMEM;
	*handle = device;
	device->ib = id->device;
	device->port = id->port_num;
	device->iwarp = rdma_protocol_iwarp(id->device, id->port_num);
	if (!end->described || strcmp(device->name, dev_name(&id->device->dev)))
		describe(end, id);
	device->pd = krping_create(end, ib_alloc_pd, device->ib, 0);
	return device->pd ? 0 : krping_errno(end);
}
