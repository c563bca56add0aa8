// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* check: runs the rows of every group at both ends, and reports them as KTAP. */
#include <linux/glob.h>

#include "checks/check.h"

#define SPIN_NS		(3 * NSEC_PER_MSEC)
#define LENGTHY_SECONDS	60

static const struct check_row *const groups[] = {
	kc_device_checks, kc_connection_checks, kc_send_checks, kc_notify_checks,
	kc_registration_checks, kc_rdma_checks, kc_protection_checks, kc_teardown_checks,
	kc_datagram_checks,
};

enum grade { PASSED, FAULTY, SKIPPED, BLOCKED, GRADES };

struct suite {
	struct krping_end *end;
	u32 page, mtu;
	u32 count, done, grades[GRADES];
	u32 report_index;	/* of the first kernel report that no check has failed by */
	const char *first_faulty;
	struct entry {
		const struct check_row *row;
		enum grade grade;
	} entries[];
};

static __printf(2, 3) void say(struct krping_end *end, const char *fmt, ...)
{
	struct va_format vaf = { .fmt = fmt };
	char line[2 * KRPING_REASON_LEN];
	va_list args;

	if (krping_is_silent(end))
		return;
	va_start(args, fmt);
	vaf.va = &args;
	snprintf(line, sizeof(line), "%pV", &vaf);
	va_end(args);
	pr_info("%s\n", line);
	krping_print(end->run->output, "%s\n", line);
}

/* A group's bare name selects all of it. */
static bool is_selected(const struct krping_end *end, const struct check_row *row)
{
	size_t len = str_has_prefix(row->name, end->opts.glob);

	return glob_match(end->opts.glob, row->name) || (len && row->name[len] == '.');
}

static struct suite *plan(struct krping_end *end)
{
	const struct check_row *row;
	unsigned int group, all = 0;
	struct suite *s;

	for (group = 0; group < ARRAY_SIZE(groups); group++)
		for (row = groups[group]; row->name; row++)
			all++;
	s = krping_alloc(end, struct_size(s, entries, all));
	if (!s)
		return NULL;
	s->end = end;
	s->report_index = krping_get_report_count();
	s->page = PAGE_SIZE;
	s->mtu = end->device.mtu;
	for (group = 0; group < ARRAY_SIZE(groups); group++)
		for (row = groups[group]; row->name; row++)
			if (is_selected(end, row))
				s->entries[s->count++].row = row;
	return s;
}

/* The ends run in step, so they must have the same checks. */
static int agree(struct suite *s)
{
	u64 facts[] = { s->count, PAGE_SIZE, s->mtu }, digest;
	const char *name;
	u32 i;

	for (i = 0; i < s->count; i++)
		for (name = s->entries[i].row->name; *name; name++)
			facts[0] = facts[0] * 31 + *name;
	digest = facts[0];
	if (krping_swap(s->end, facts, ARRAY_SIZE(facts)))
		return krping_errno(s->end);
	if (facts[0] != digest)
		return krping_fail(s->end, -EOPNOTSUPP,
				   "the peer has other checks; load the same release at both ends");
	if (!is_power_of_2(facts[1]) || facts[1] > SZ_256K)
		return krping_fail(s->end, -EPROTO, "the peer has pages of %llu bytes", facts[1]);
	s->page = max_t(u32, s->page, facts[1]);
	s->mtu = clamp_t(u64, min_t(u64, s->mtu, facts[2]), 256, SZ_16K);
	return 0;
}

/* The faulty check that stands in the way of @row, if any. */
static const char *obstacle(const struct suite *s, const struct check_row *row)
{
	const struct entry *e;

	for (e = s->entries + s->done; row->needs && e-- > s->entries; ) {
		if (strcmp(e->row->name, row->needs))
			continue;
		if (e->grade != BLOCKED)
			return e->grade == FAULTY ? e->row->name : NULL;
		row = e->row;
	}
	return NULL;
}

static void check_claims(struct check *c, unsigned int flags)
{
	const char *name = c->end->device.name;

	if (flags & IF_IB && c->iwarp)
		kc_skip(c, "iWARP has no such rule");
	if (flags & IF_MR && !(c->attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS))
		kc_skip(c, "%s does not claim fast registration", name);
	if (flags & IF_SRQ && !c->attrs->max_srq)
		kc_skip(c, "%s claims no SRQs", name);
	if ((flags & IF_ATOMIC) == IF_ATOMIC && c->attrs->atomic_cap == IB_ATOMIC_NONE)
		kc_skip(c, "%s does not claim atomics", name);
}

static void run_row(struct suite *s, const struct check_row *row)
{
	bool alone = (row->flags & ALONE) == ALONE;
	struct krping_end *end = s->end;
	struct check *c;

	if (alone && end->server)
		return;
	c = krping_alloc(end, sizeof(*c));
	if (!c)
		return;
	c->end = end;
	c->row = row;
	c->server = end->server;
	c->iwarp = end->device.iwarp;
	c->device = end->device.ib;
	c->attrs = &c->device->attrs;
	c->pd = end->device.pd;
	c->page = s->page;
	c->mtu = s->mtu;
	check_claims(c, row->flags);
	kc_arena(c);
	if (!alone && !(row->flags & OWN))
		kc_connect(c);
	if (kc_ok(c))
		row->run(c);
	if (!alone)
		kc_meet(c);
	kc_verify(c);
}

static void grade(struct suite *s, enum grade grade)
{
	if (grade == FAULTY && !s->first_faulty)
		s->first_faulty = s->entries[s->done].row->name;
	s->entries[s->done++].grade = grade;
	s->grades[grade]++;
}

static void announce(struct suite *s, const struct check_row *row)
{
	static const char *const judged[] = {
		[CLIENT] = "the client", [SERVER] = "the server", [BOTH] = "both ends",
	};

	say(s->end, "# %s judges %s", row->name, judged[row->flags & BOTH]);
}

static void report_blocked(struct suite *s, const char *by)
{
	say(s->end, "ok %u %s # SKIP its prerequisite %s did not pass", s->done + 1,
	    s->entries[s->done].row->name, by);
	grade(s, BLOCKED);
}

static bool is_faulty(const struct krping_failure *outcome)
{
	return outcome->err && outcome->err != KRPING_SKIP;
}

static void print_failure(struct suite *s, const struct krping_failure *outcome, bool with_rule)
{
	char reason[KRPING_REASON_LEN + 64];

	if (!is_faulty(outcome))
		return;
	krping_escape(outcome->reason, reason, sizeof(reason));
	if (with_rule)
		say(s->end, "#   rule: %s", s->entries[s->done].row->rule);
	say(s->end, "#   at the %s: %s", outcome->at_server ? "server" : "client", reason);
}

static void report(struct suite *s, const struct krping_failure *outcome)
{
	const struct check_row *row = s->entries[s->done].row;
	char reason[KRPING_REASON_LEN + 64];

	if (is_faulty(outcome)) {
		say(s->end, "not ok %u %s", s->done + 1, row->name);
		grade(s, FAULTY);
	} else if (outcome->err) {
		krping_escape(outcome->reason, reason, sizeof(reason));
		say(s->end, "ok %u %s # SKIP %s", s->done + 1, row->name, reason);
		grade(s, SKIPPED);
	} else {
		say(s->end, "ok %u %s", s->done + 1, row->name);
		grade(s, PASSED);
	}
}

/* That we run out of memory says nothing about the driver. */
static bool ends_suite(const struct krping_failure *outcome)
{
	return outcome->err == -ENOMEM || outcome->err == -EINTR || outcome->err == -ENODEV;
}

/* Gets the outcome of both endpoints. Returns an errno only if the suite cannot continue. */
static int exchange_outcome(struct suite *s, struct krping_failure *outcome)
{
	struct krping_end *end = s->end;

	krping_check_kernel_log(end, s->report_index);
	if (krping_swap_outcomes(end, outcome))
		return krping_errno(end);
	/* A peer on this machine may have seen the report first. */
	if (outcome->rank == KRPING_ERROR_KERNEL)
		s->report_index = krping_get_report_count();
	if (!ends_suite(outcome))
		return 0;
	if (outcome->at_server != end->server && outcome->err != -ENOMEM)
		outcome->err = -ECONNRESET;
	return krping_record(end, outcome);
}

/* A kernel report while the check's objects are destroyed also fails it. */
static int tear_down_check(struct suite *s, unsigned int depth, struct krping_failure *outcome)
{
	struct krping_failure teardown;
	int err;

	while (s->end->depth > depth)
		krping_leave(s->end);
	err = exchange_outcome(s, &teardown);
	if (err || !is_faulty(&teardown))
		return err;
	print_failure(s, &teardown, !is_faulty(outcome));
	*outcome = teardown;
	return 0;
}

static int run_next(struct suite *s)
{
	const struct check_row *row = s->entries[s->done].row;
	const char *blocked_by = obstacle(s, row);
	struct krping_end *end = s->end;
	unsigned int depth = end->depth;
	struct krping_failure outcome;
	int err;

	if (blocked_by) {
		report_blocked(s, blocked_by);
		return 0;
	}
	announce(s, row);
	krping_enter(end);
	krping_begin_check(end);
	end->control.grace = row->flags & LENGTHY ? LENGTHY_SECONDS : 0;
	run_row(s, row);
	err = exchange_outcome(s, &outcome);
	if (err)
		return err;
	end->control.grace = 0;
	/* Before the teardown, which a broken driver may never finish. */
	print_failure(s, &outcome, true);
	if (!(end->opts.hold && is_faulty(&outcome)))
		err = tear_down_check(s, depth, &outcome);
	if (!err || is_faulty(&outcome))
		report(s, &outcome);
	return err;
}

static int judge(struct suite *s)
{
	struct krping_end *end = s->end;

	krping_figure(end, "checks", s->count);
	krping_figure(end, "passed", s->grades[PASSED]);
	krping_figure(end, "faulty", s->grades[FAULTY]);
	krping_figure(end, "skipped", s->grades[SKIPPED] + s->grades[BLOCKED]);
	if (s->done < s->count)
		say(end, "Bail out!");
	if (krping_errno(end) == KRPING_SKIP) {
		krping_forgive(end);
		return krping_fail(end, -ECONNRESET, "the peer went away during a check");
	}
	/* The peer's verdict on a whole suite may be here already, and is the same as ours. */
	if (krping_errno(end) && s->done < s->count)
		return krping_errno(end);
	if (s->first_faulty)
		return krping_fail_cause(end, KRPING_CAUSE_CHECK_FAILED,
					 "%u of %u checks failed, and the first is %s",
					 s->grades[FAULTY], s->count, s->first_faulty);
	if (!s->count)
		return krping_fail(end, -EINVAL, "check=%s matches no check", end->opts.glob);
	if (!s->grades[PASSED])
		return krping_fail(end, -EOPNOTSUPP, "no check applies to %s", end->device.name);
	return krping_errno(end);
}

static void begin(struct suite *s)
{
	s->end->discreet = true;
	s->end->lane.spin_ns = SPIN_NS;
	say(s->end, "KTAP version 1");
	say(s->end, "1..%u", s->count);
}

static int run_suite(struct krping_end *end)
{
	struct suite *s = plan(end);

	if (!s || agree(s))
		return krping_errno(end);
	begin(s);
	/* "hold" keeps what the first faulty check left, so that one is the last. */
	while (s->done < s->count && !(end->opts.hold && s->first_faulty))
		if (run_next(s))
			break;
	return judge(s);
}

static void run_alone(struct suite *s, const struct check_row *row, struct krping_failure *outcome)
{
	krping_enter(s->end);
	run_row(s, row);
	krping_leave(s->end);
	if (krping_check_kernel_log(s->end, s->report_index))
		s->report_index = krping_get_report_count();
	krping_get_failure(s->end, outcome);
	krping_forgive(s->end);
}

/* A driver that cannot connect or send yet still learns what its device checks say. */
static void run_unconnected(struct krping_end *end)
{
	struct krping_failure cause, outcome;
	const char *blocker = NULL;
	struct suite *s;

	krping_get_failure(end, &cause);
	if (!end->device.pd ||
	    (cause.err != -EIO && cause.err != -ETIMEDOUT && cause.err != -EBADMSG))
		return;
	/* The first connection is to be neither heard nor blamed meanwhile. */
	krping_swap_verdicts(end);
	krping_get_failure(end, &cause);
	end->control.up = false;
	end->first->finished = true;
	krping_forgive(end);
	s = plan(end);
	if (s)
		begin(s);
	while (s && s->done < s->count && !krping_breathe(&end->lane)) {
		const struct check_row *row = s->entries[s->done].row;

		if (blocker) {
			report_blocked(s, blocker);
			continue;
		}
		announce(s, row);
		outcome = cause;
		if ((row->flags & ALONE) == ALONE)
			run_alone(s, row, &outcome);
		else
			blocker = row->name;
		print_failure(s, &outcome, true);
		report(s, &outcome);
	}
	krping_record(end, &cause);
	if (s)
		judge(s);
}

const struct krping_workload krping_check = {
	.name = "check",
	.client = run_suite,
	.server = run_suite,
	.unconnected = run_unconnected,
};
