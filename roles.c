// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The three roles: who listens, who connects, and in which thread. */
#include <linux/slab.h>

#include "fabric/fabric.h"

/* Another program may hold the free port that rdma_cm picks, where iWARP shares TCP's. */
#define PORT_TRIES	8

struct guest {
	struct krping_thread thread;
	struct list_head node;
	int err;
};

/* The clients of a persistent server. */
struct client_list {
	struct list_head sessions;
	u64 count, failed_count;
};

struct host {
	struct krping_thread thread;
	struct krping_listener *listener;
};

static struct krping_end *create_end(struct krping_run *run, bool server)
{
	struct krping_end *end = krping_end_create(run, server);

	if (!end)
		krping_report_run_error(run->id, -ENOMEM, KRPING_CAUSE_MEMORY_LIMIT,
					"out of memory, or past max_memory_mb", run->output);
	return end;
}

/* Tears @end down and frees it, and publishes its result if it passed. Returns its errno. */
static int destroy_end(struct krping_end *end)
{
	int err = krping_errno(end);

	krping_release_resources(end);
	if (end->pass_pending) {
		/* The teardown flushes QPs and disconnects, which are no failures. */
		krping_forgive(end);
		err = krping_check_kernel_log(end, end->report_index);
		krping_report(end, err);
	}
	krping_end_destroy(end);
	return err;
}

static int serve(struct krping_end *end)
{
	krping_end_show(end);
	krping_server_session(end);
	return destroy_end(end);
}

/* It may return a client and a failure together. */
static struct krping_end *await_client(struct krping_end *door, struct krping_listener *listener)
{
	struct krping_end *end = NULL;
	u32 wait = door->run->opts.role == KRPING_SERVER ? door->opts.wait : 0;
	int err;

	err = krping_wait_ms(&door->lane, (end = krping_take_client(listener)),
			     KRPING_FOREVER | KRPING_UNTIMED, wait * MSEC_PER_SEC, NULL);
	if (err == -ETIME)
		krping_fail_cause(door, KRPING_CAUSE_NO_CLIENT, "waited %u s for a client", wait);
	return end;
}

static int serve_one(struct krping_end *door, struct krping_listener *listener)
{
	struct krping_end *end = await_client(door, listener);
	int err = krping_errno(door);

	krping_end_hide(door);
	if (end)
		err = serve(end);
	else
		krping_report(door, err);
	krping_listener_close(listener);
	return err;
}

static void serve_guest(struct krping_thread *thread)
{
	container_of(thread, struct guest, thread)->err = serve(thread->end);
}

static void admit(struct krping_end *door, struct krping_end *end, struct client_list *clients)
{
	struct guest *guest = kzalloc(sizeof(*guest), GFP_KERNEL);

	clients->count++;
	if (guest) {
		guest->thread.fn = serve_guest;
		guest->thread.waiter = &door->lane;
		if (!krping_thread_start(&guest->thread, end)) {
			list_add_tail(&guest->node, &clients->sessions);
			return;
		}
		kfree(guest);
	}
	krping_report(end, krping_fail(end, -ENOMEM, "out of memory for a client"));
	krping_end_destroy(end);
	clients->failed_count++;
}

/* A session that ends because the server stops, or is invalid or unsupported, did not fail. */
static bool is_failure(int err)
{
	return err && err != -EINTR && err != -EINVAL && err != -EOPNOTSUPP;
}

static void reap(struct client_list *clients, bool all)
{
	struct guest *guest, *next;

	list_for_each_entry_safe(guest, next, &clients->sessions, node) {
		if (!all && !READ_ONCE(guest->thread.finished))
			continue;
		krping_thread_join(&guest->thread);
		clients->failed_count += is_failure(guest->err);
		list_del(&guest->node);
		kfree(guest);
	}
}

static struct krping_end *next_guest(struct krping_listener *listener, struct client_list *clients)
{
	reap(clients, false);
	return krping_take_client(listener);
}

static int report_clients(struct krping_end *listener_end, const struct client_list *clients)
{
	krping_figure(listener_end, "clients", clients->count);
	if (clients->failed_count)
		krping_figure(listener_end, "failed_clients", clients->failed_count);
	if (clients->failed_count && krping_errno(listener_end) != -ENODEV) {
		krping_forgive(listener_end);
		krping_fail_cause(listener_end, KRPING_CAUSE_CLIENT_FAILED,
				  "%llu of %llu clients failed", clients->failed_count,
				  clients->count);
	}
	krping_check_kernel_log(listener_end, listener_end->report_index);
	krping_report(listener_end, krping_errno(listener_end));
	return krping_errno(listener_end);
}

/* "wait" is for the first client. After that, only a stop or the device's removal ends it. */
static int serve_many(struct krping_end *door, struct krping_listener *listener)
{
	struct krping_end *end = await_client(door, listener);
	struct client_list clients = { .sessions = LIST_HEAD_INIT(clients.sessions) };
	u64 rejected_count;

	while (end) {
		admit(door, end, &clients);
		end = NULL;
		if (!krping_breathe(&door->lane))
			krping_wait(&door->lane, (end = next_guest(listener, &clients)),
				    KRPING_FOREVER | KRPING_UNTIMED, NULL);
	}
	krping_listener_close(listener);
	reap(&clients, true);
	rejected_count = krping_get_rejected_count(listener);
	clients.count += rejected_count;
	clients.failed_count += rejected_count;
	return report_clients(door, &clients);
}

static int run_server(struct krping_run *run)
{
	struct krping_end *door = create_end(run, true);
	struct krping_listener *listener;
	int err;

	if (!door)
		return -ENOMEM;
	door->listening = true;
	listener = krping_listen(door);
	if (listener) {
		krping_end_show(door);
		err = run->opts.persistent ? serve_many(door, listener) : serve_one(door, listener);
	} else {
		err = krping_errno(door);
		krping_report(door, err);
	}
	krping_end_destroy(door);
	return err;
}

static int run_end(struct krping_run *run, void (*session)(struct krping_end *end))
{
	struct krping_end *end = create_end(run, run->opts.role == KRPING_SERVER);

	if (!end)
		return -ENOMEM;
	krping_end_show(end);
	session(end);
	return destroy_end(end);
}

static void serve_loopback(struct krping_thread *thread)
{
	serve_one(thread->end, container_of(thread, struct host, thread)->listener);
}

static struct krping_listener *listen_for_self(struct krping_end *door)
{
	struct krping_listener *listener;
	int tries = PORT_TRIES;

	if (krping_given(&door->opts, OPT_PORT))
		return krping_listen(door);
	door->opts.port = 0;
	for (;;) {
		listener = krping_listen(door);
		if (krping_errno(door) != -EADDRINUSE || !--tries)
			return listener;
		krping_forgive(door);
	}
}

/* The writer listens, since a software driver makes its sockets in the caller's namespace. */
static int start_host(struct host *host, struct krping_end *door)
{
	door->listening = true;
	door->discreet = true;
	host->listener = listen_for_self(door);
	if (!host->listener)
		return krping_errno(door);
	krping_end_show(door);
	host->thread.fn = serve_loopback;
	if (!krping_thread_start(&host->thread, door))
		return 0;
	krping_listener_close(host->listener);
	return krping_errno(door);
}

static int run_loopback(struct krping_run *run)
{
	struct krping_end *door, *end;
	struct krping_failure failure;
	struct host host = {};
	int err;

	door = create_end(run, true);
	end = door ? create_end(run, false) : NULL;
	if (!end) {
		err = -ENOMEM;
	} else if (start_host(&host, door)) {
		krping_get_failure(door, &failure);
		failure.at_server = false;
		krping_report(end, krping_record(end, &failure));
		err = destroy_end(end);
	} else {
		end->opts.port = door->opts.port;
		krping_end_show(end);
		krping_client_session(end);
		/* The verdict stands, so the server need not wait for anything. */
		krping_stop_run(run, "the end of the run");
		/* The result covers the server's teardown too. */
		krping_release_resources(end);
		krping_thread_join(&host.thread);
		err = destroy_end(end);
	}
	if (door)
		krping_end_destroy(door);
	return err;
}

int krping_run_role(struct krping_run *run)
{
	if (krping_workloads[run->opts.test]->alone)
		return run_end(run, krping_lone_session);
	if (run->opts.role == KRPING_SERVER)
		return run_server(run);
	if (run->opts.role == KRPING_LOOPBACK)
		return run_loopback(run);
	return run_end(run, krping_client_session);
}
