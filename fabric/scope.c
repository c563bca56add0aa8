// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Nested scopes that own all that an end creates. */
#include <linux/slab.h>

#include "fabric/fabric.h"

struct resource_head {
	struct list_head node;
	void (*release)(void *object);
	u8 object[] __aligned(8);
};

/* Zeroed memory. @release sees it before it is freed, however little of it was set up. */
void *krping_acquire(struct krping_end *end, size_t size, void (*release)(void *object))
{
	struct resource_head *head;

	size = struct_size(head, object, size);
	if (krping_charge(end, size <= KMALLOC_MAX_SIZE ? kmalloc_size_roundup(size) : size))
		return NULL;
	head = kvzalloc(size, GFP_KERNEL | __GFP_NOWARN);
	if (!head) {
		krping_fail(end, -ENOMEM, "out of memory for %zu bytes", size);
		return NULL;
	}
	head->release = release;
	list_add(&head->node, &krping_scope(end)->resources);
	return head->object;
}

/* After a failure, leave the scope open: "hold" keeps it, and the end's destruction closes it. */
void krping_enter(struct krping_end *end)
{
	struct krping_scope *scope = &end->scopes[end->depth++];

	INIT_LIST_HEAD(&scope->conns);
	INIT_LIST_HEAD(&scope->resources);
	scope->charged = 0;
}

/* QPs go first, so that nothing reaches freed memory. Ids go last: they pin the device. */
void krping_leave(struct krping_end *end)
{
	struct krping_scope *scope = krping_scope(end);
	struct resource_head *head, *older;
	struct krping_conn *conn, *next;

	krping_refuse_requests(end);
	krping_destroy_qps(end, end->depth);
	list_for_each_entry_safe(head, older, &scope->resources, node) {
		if (head->release)
			head->release(head->object);
		kvfree(head);
		krping_tend_control(end, false);
		cond_resched();
	}
	list_for_each_entry_safe(conn, next, &scope->conns, node) {
		krping_conn_free(conn);
		krping_tend_control(end, false);
		cond_resched();
	}
	krping_unreserve(scope->charged);
	end->depth--;
}
