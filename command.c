// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From a command's text to its options, for typed commands and a client's alike. */
#include <linux/ctype.h>
#include <linux/inet.h>
#include <linux/netdevice.h>
#include <linux/string_helpers.h>
#include <net/ipv6.h>

#include "options.h"

#define TEST_OPTIONS	GENMASK_ULL(OPT_CHECK, OPT_PING)
#define LAT_SHORTHANDS	GENMASK_ULL(OPT_SLAT, OPT_WLAT)

struct parser {
	struct krping_opts *opts;
	struct net *net;	/* NULL for a peer's text */
	const struct krping_option_row *role, *test;
	u32 addr_port;		/* from addr=ADDRESS:PORT, or 0 */
	char *reason;
};

#define for_each_row(row) \
	for (row = krping_option_rows; row < krping_option_rows + KRPING_OPTIONS; row++)

static enum krping_option id_of(const struct krping_option_row *row)
{
	return row - krping_option_rows;
}

static void *field_of(const struct krping_opts *opts, const struct krping_option_row *row)
{
	return (void *)opts + row->offset;
}

static __printf(2, 3) int refuse(struct parser *p, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(p->reason, KRPING_REASON_LEN, fmt, args);
	va_end(args);
	return -EINVAL;
}

static char *normalize(char *word)
{
	word = strim(word);
	string_lower(word, word);
	strreplace(word, '-', '_');
	return word;
}

static unsigned int take_suffix(char *text)
{
	static const char suffixes[] = "kmg";
	size_t len = strlen(text);
	const char *suffix = len > 1 ? strchr(suffixes, tolower(text[len - 1])) : NULL;

	if (!suffix)
		return 0;
	text[len - 1] = '\0';
	return 10 * (suffix - suffixes + 1);
}

static int parse_number(struct parser *p, const struct krping_option_row *row, char *text, u64 *n)
{
	bool bytes = row->kind == KIND_BYTES || row->kind == KIND_SIZES;
	unsigned int shift = 0;
	char typed[32];

	text = strim(text);
	strscpy(typed, text, sizeof(typed));
	if (bytes)
		shift = take_suffix(text);
	if (kstrtou64(strim(text), 0, n) || *n > row->max >> shift || *n << shift < row->min)
		return refuse(p, "%s takes a number from %llu to %llu%s, not '%s'", row->name,
			      row->min, row->max, bytes ? ", where K, M and G multiply" : "",
			      typed);
	*n <<= shift;
	return 0;
}

static int parse_u32(struct parser *p, const struct krping_option_row *row, char *text, u32 *field)
{
	u64 n;

	if (parse_number(p, row, text, &n))
		return -EINVAL;
	*field = n;
	return 0;
}

static int parse_sizes(struct parser *p, const struct krping_option_row *row, char *text)
{
	struct krping_sizes *size = &p->opts->size;
	char *dots = strstr(text, "..");

	if (dots)
		*dots = '\0';
	if (parse_u32(p, row, text, &size->min))
		return -EINVAL;
	size->max = size->min;
	if (dots && parse_u32(p, row, dots + 2, &size->max))
		return -EINVAL;
	if (size->max < size->min)
		return refuse(p, "size runs backwards, from %u to %u", size->min, size->max);
	return 0;
}

static int parse_word(struct parser *p, const struct krping_option_row *row, char *text)
{
	int i = match_string(row->words, -1, normalize(text));
	size_t len;

	if (i >= 0) {
		*(u32 *)field_of(p->opts, row) = i;
		return 0;
	}
	len = scnprintf(p->reason, KRPING_REASON_LEN, "%s cannot be '%.32s'; it is one of",
			row->name, text);
	for (i = 0; row->words[i]; i++)
		len += scnprintf(p->reason + len, KRPING_REASON_LEN - len, " %s", row->words[i]);
	return -EINVAL;
}

static u32 interface_index(struct net *net, const char *name)
{
	struct net_device *dev;
	u32 index;

	rcu_read_lock();
	dev = dev_get_by_name_rcu(net, name);
	if (!dev && !kstrtou32(name, 10, &index))
		dev = dev_get_by_index_rcu(net, index);
	index = dev ? dev->ifindex : 0;
	rcu_read_unlock();
	return index;
}

/* Splits "IPV4:PORT" and "[IPV6]:PORT". Returns the port's text, or NULL if there is none. */
static char *split_port(char **address)
{
	char *text = *address, *bracket = strchr(text, ']'), *colon = strchr(text, ':');

	if (*text == '[' && bracket && (!bracket[1] || bracket[1] == ':')) {
		*address = text + 1;
		*bracket = '\0';
		return bracket[1] ? bracket + 2 : NULL;
	}
	if (!colon || strchr(colon + 1, ':'))
		return NULL;
	*colon = '\0';
	return colon + 1;
}

/* in4_pton() and in6_pton() accept text after the address, which is refused here. */
static bool parse_ip_address(const char *text, struct sockaddr_storage *addr)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)addr;
	struct sockaddr_in *in4 = (struct sockaddr_in *)addr;
	const char *rest;

	memset(addr, 0, sizeof(*addr));
	if (strchr(text, ':')) {
		addr->ss_family = AF_INET6;
		return in6_pton(text, -1, in6->sin6_addr.s6_addr, -1, &rest) && !*rest;
	}
	addr->ss_family = AF_INET;
	return in4_pton(text, -1, (u8 *)&in4->sin_addr, -1, &rest) && !*rest;
}

static int parse_address(struct parser *p, const struct krping_option_row *row, char *interface)
{
	struct sockaddr_storage *addr = field_of(p->opts, row);
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)addr;
	char *port = split_port(&interface);
	char *text = strim(strsep(&interface, "%"));
	u32 index = 0;

	if (!parse_ip_address(text, addr))
		return refuse(p, "%s takes an IPv4 or IPv6 address, not '%.64s'", row->name, text);
	if (id_of(row) == OPT_ADDR) {
		p->addr_port = 0;
		if (port && parse_u32(p, &krping_option_rows[OPT_PORT], port, &p->addr_port))
			return -EINVAL;
	} else if (port) {
		return refuse(p, "%s takes an address without a port, not ':%.32s'", row->name,
			      port);
	}
	if (interface) {
		interface = strim(interface);
		index = interface_index(p->net, interface);
		if (!index)
			return refuse(p, "%s names the interface '%.32s', which does not exist",
				      row->name, interface);
	}
	if (addr->ss_family != AF_INET6 || !(ipv6_addr_type(&in6->sin6_addr) & IPV6_ADDR_LINKLOCAL))
		return 0;
	if (!index && id_of(row) != OPT_GROUP)
		return refuse(p, "%s is link-local, so it needs %%interface", row->name);
	in6->sin6_scope_id = index;
	return 0;
}

/* A hyphen stands for an underscore in a name, but for a range inside brackets. */
static int parse_glob(struct parser *p, const char *text)
{
	bool in_brackets = false;
	char *c;

	if (strscpy(p->opts->glob, text, KRPING_GLOB_LEN) < 0)
		return refuse(p, "check takes up to %d characters", KRPING_GLOB_LEN - 1);
	for (c = p->opts->glob; *c; c++) {
		if (*c == '[' || *c == ']')
			in_brackets = *c == '[';
		*c = *c == '-' && !in_brackets ? '_' : tolower(*c);
	}
	return 0;
}

static int parse_value(struct parser *p, const struct krping_option_row *row, char *value)
{
	if (!value || !*value)
		return refuse(p, "%s needs a value", row->name);
	switch (row->kind) {
	case KIND_COUNT:
		return parse_number(p, row, value, field_of(p->opts, row));
	case KIND_SIZES:
		return parse_sizes(p, row, value);
	case KIND_WORD:
		return parse_word(p, row, value);
	case KIND_ADDRESS:
		return parse_address(p, row, value);
	case KIND_ROLE:
		return parse_u32(p, row, value, &p->opts->stop_id);
	case KIND_TEST:
		return parse_glob(p, value);
	default:
		return parse_u32(p, row, value, field_of(p->opts, row));
	}
}

static int choose_test(struct parser *p, const struct krping_option_row *row)
{
	u64 shorthands = (p->opts->given | BIT_ULL(id_of(row))) & LAT_SHORTHANDS;

	/* Beside another test it is a transport, which settle_test() sorts out. */
	if (id_of(row) == OPT_UD)
		return 0;
	if (p->test && (p->test->value != row->value || hweight64(shorthands) > 1))
		return refuse(p, "%s and %s are two tests", p->test->name, row->name);
	if (!p->test || id_of(row) != OPT_LAT)
		p->test = row;
	return 0;
}

static int parse_bare(struct parser *p, const struct krping_option_row *row)
{
	if (row->kind == KIND_TEST)
		return choose_test(p, row);
	if (row->kind == KIND_ROLE) {
		if (p->role && p->role != row)
			return refuse(p, "%s and %s are two roles", p->role->name, row->name);
		p->role = row;
	} else if (id_of(row) == OPT_POLL) {
		p->opts->cq = KRPING_CQ_POLL;
		p->opts->given |= BIT_ULL(OPT_CQ);
	} else {
		*(u32 *)field_of(p->opts, row) = 1;
	}
	return 0;
}

static int parse_row(struct parser *p, const struct krping_option_row *row, char *value)
{
	if (!p->net && row->flags & OPTION_LOCAL)
		return refuse(p, "%s is not for a client to set", row->name);
	if (row->kind > KIND_FLAG)
		return parse_value(p, row, value);
	if (parse_bare(p, row))
		return -EINVAL;
	if (id_of(row) == OPT_STOP)
		p->opts->stop_id = 0;
	else if (id_of(row) == OPT_CHECK)
		strscpy(p->opts->glob, "*", KRPING_GLOB_LEN);
	else if (value)
		return refuse(p, "%s takes no value", row->name);
	return value ? parse_value(p, row, value) : 0;
}

static int parse_option(struct parser *p, char *value)
{
	char *name = normalize(strsep(&value, "="));
	const struct krping_option_row *row;

	if (!*name && !value)
		return 0;
	for_each_row(row) {
		if (strcmp(name, row->name) && (!row->alias || strcmp(name, row->alias)))
			continue;
		if (parse_row(p, row, value ? strim(value) : NULL))
			return -EINVAL;
		p->opts->given |= BIT_ULL(id_of(row));
		return 0;
	}
	return refuse(p, "unknown option '%.64s'; %s", name,
		      strpbrk(name, " \t") ? "commas separate options" : "'help' lists them all");
}

static int parse_options(struct parser *p, char *text)
{
	const struct krping_option_row *row;
	char *option;

	memset(p->opts, 0, sizeof(*p->opts));
	for_each_row(row)
		if (row->kind == KIND_NUMBER || row->kind == KIND_WORD)
			*(u32 *)field_of(p->opts, row) = row->value;
	while ((option = strsep(&text, ",")))
		if (parse_option(p, option))
			return -EINVAL;
	return 0;
}

bool krping_names_test(const struct krping_opts *opts)
{
	return opts->given & TEST_OPTIONS;
}

static int imply_op(struct parser *p, enum krping_op op, const char *by)
{
	if (krping_given(p->opts, OPT_OP) && p->opts->op != op)
		return refuse(p, "%s means op=%s, not op=%s", by, krping_op_names[op],
			      krping_op_names[p->opts->op]);
	p->opts->op = op;
	p->opts->given |= BIT_ULL(OPT_OP);
	return 0;
}

static int settle_test(struct parser *p)
{
	struct krping_opts *opts = p->opts;

	opts->test = p->test ? p->test->value : KRPING_PING;
	if (opts->given & LAT_SHORTHANDS &&
	    imply_op(p, KRPING_WRITE + id_of(p->test) - OPT_WLAT, p->test->name))
		return -EINVAL;
	if (!krping_given(opts, OPT_UD))
		return 0;
	if (!p->test) {
		opts->test = KRPING_UD;
		return 0;
	}
	if (opts->test != KRPING_LAT && opts->test != KRPING_BW)
		return refuse(p, "ud and %s are two tests", p->test->name);
	opts->test = opts->test == KRPING_LAT ? KRPING_UD_LAT : KRPING_UD_BW;
	return imply_op(p, KRPING_SEND, "ud");
}

static bool is_classic_test(const struct krping_opts *opts)
{
	if (opts->test == KRPING_LAT)
		return opts->op == KRPING_WRITE || opts->op == KRPING_READ;
	return opts->test == KRPING_PING || opts->test == KRPING_BW || opts->test == KRPING_FR;
}

static void ignore(struct krping_opts *opts, enum krping_option option)
{
	const struct krping_option_row *row = &krping_option_rows[option];

	if (!krping_given(opts, option))
		return;
	opts->ignored |= BIT_ULL(option);
	*(u32 *)field_of(opts, row) = row->value;
}

/* Returns a bit for each option that @test has no use for. */
u64 krping_get_inapplicable_options(enum krping_test test)
{
	const struct krping_option_row *row;
	u64 options = 0;

	for_each_row(row)
		if (!(row->tests & BIT(test)))
			options |= BIT_ULL(id_of(row));
	return options;
}

static int check_uses(struct parser *p)
{
	struct krping_opts *opts = p->opts;
	const struct krping_option_row *row;

	for_each_row(row) {
		if (!krping_given(opts, id_of(row)) || row->tests & BIT(opts->test))
			continue;
		if (!(row->flags & OPTION_CLASSIC) || !is_classic_test(opts))
			return refuse(p, "%s%s has no use for %s",
				      krping_workloads[opts->test]->name,
				      opts->test == KRPING_UD_LAT || opts->test == KRPING_UD_BW ?
				      " over ud" : "", row->name);
		ignore(opts, id_of(row));
	}
	/* These post no receives. */
	if (opts->op == KRPING_READ || krping_is_atomic(opts->op) ||
	    (opts->test == KRPING_LAT && opts->op == KRPING_WRITE && !opts->validate))
		ignore(opts, OPT_SRQ);
	/* These send no data. */
	if (opts->op == KRPING_READ || krping_is_atomic(opts->op))
		ignore(opts, OPT_INLINE);
	/* A key that is registered once must stay valid. */
	if (opts->mem_mode >= KRPING_MEM_DMA) {
		ignore(opts, OPT_SERVER_INV);
		ignore(opts, OPT_READ_INV);
	}
	return 0;
}

static int settle_amounts(struct parser *p)
{
	const struct krping_workload *workload = krping_workloads[p->opts->test];
	struct krping_opts *opts = p->opts;
	bool churns = opts->test == KRPING_CONN;

	if (!krping_given(opts, OPT_SIZE))
		opts->size.max = krping_is_atomic(opts->op) ? 8 : workload->size;
	opts->size.min = opts->size.min ?: opts->size.max;
	if (krping_is_atomic(opts->op) && (opts->size.min != 8 || opts->size.max != 8))
		return refuse(p, "size is 8 for op=%s", krping_op_names[opts->op]);

	if (!krping_given(opts, OPT_COUNT) && (churns || !opts->duration))
		opts->count = workload->count;
	opts->count = opts->count ?: U64_MAX;
	if (opts->count == U64_MAX && churns && opts->duration)
		return refuse(p, "with an endless count, conn never gets to its duration");
	if (opts->size.min == opts->size.max || opts->role == KRPING_SERVER)
		return 0;
	if (opts->test == KRPING_MCAST)
		return refuse(p, "mcast takes one size");
	if (opts->count == U64_MAX && !opts->duration)
		return refuse(p, "a range of size needs a count or a duration");
	return 0;
}

static int settle_queues(struct parser *p)
{
	struct krping_opts *opts = p->opts;

	if (!krping_given(opts, OPT_QPS))
		opts->qps = opts->threads;
	if (opts->threads > opts->qps)
		return refuse(p, "threads=%u is more than qps=%u", opts->threads, opts->qps);
	if (opts->batch > opts->txdepth)
		return refuse(p, "batch=%u is more than txdepth=%u", opts->batch, opts->txdepth);
	if (!opts->simple)
		return 0;
	if (opts->batch > 1)
		return refuse(p, "simple means batch=1");
	if (opts->max_inline)
		return refuse(p, "simple means inline=0");
	if (krping_given(opts, OPT_CQ) && opts->cq != KRPING_CQ_POLL)
		return refuse(p, "simple means cq=poll");
	opts->cq = KRPING_CQ_POLL;
	return 0;
}

static int settle(struct parser *p)
{
	struct krping_opts *opts = p->opts;
	bool open_server;

	if (settle_test(p))
		return -EINVAL;
	open_server = opts->role == KRPING_SERVER && !p->test;
	if (!open_server && check_uses(p))
		return -EINVAL;
	return settle_amounts(p) ?: settle_queues(p);
}

static bool is_multicast(const struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return ipv4_is_multicast(((struct sockaddr_in *)addr)->sin_addr.s_addr);
	return ipv6_addr_is_multicast(&((struct sockaddr_in6 *)addr)->sin6_addr);
}

static bool is_wildcard(const struct sockaddr_storage *addr)
{
	if (addr->ss_family == AF_INET)
		return !((struct sockaddr_in *)addr)->sin_addr.s_addr;
	return ipv6_addr_any(&((struct sockaddr_in6 *)addr)->sin6_addr);
}

static int check_addresses(struct parser *p)
{
	struct krping_opts *opts = p->opts;
	bool mcast = opts->test == KRPING_MCAST;

	if (!krping_given(opts, OPT_ADDR))
		return refuse(p, "addr is required");
	if (p->addr_port) {
		if (krping_given(opts, OPT_PORT) && opts->port != p->addr_port)
			return refuse(p, "addr has the port %u, which conflicts with port=%u",
				      p->addr_port, opts->port);
		opts->port = p->addr_port;
		opts->given |= BIT_ULL(OPT_PORT);
	}
	if (is_wildcard(&opts->addr) && (opts->role != KRPING_SERVER || mcast))
		return refuse(p, "addr cannot be the wildcard for %s",
			      mcast ? "mcast" : p->role->name);
	if (is_multicast(&opts->addr))
		return refuse(p, "addr cannot be a multicast address; mcast takes that as group");
	if (opts->src.ss_family && opts->src.ss_family != opts->addr.ss_family)
		return refuse(p, "src and addr must both be IPv4 or both be IPv6");
	if (mcast && !(opts->group.ss_family && is_multicast(&opts->group)))
		return refuse(p, "mcast needs a multicast address as group");
	if (opts->persistent && opts->role != KRPING_SERVER)
		return refuse(p, "persistent is for a server");
	return 0;
}

/* A command without options is no error, and leaves the role at KRPING_NO_ROLE. */
int krping_parse(char *command, size_t len, struct net *net, struct krping_opts *opts,
		 char *reason)
{
	struct parser p = { .opts = opts, .net = net, .reason = reason };
	u64 others;

	if (strlen(command) != len)
		return refuse(&p, "the command holds a NUL byte; is it saved as UTF-16?");
	command += str_has_prefix(command, "\xef\xbb\xbf");
	command = strim(command);
	if (strpbrk(command, "\r\n"))
		return refuse(&p, "one write is one command, on one line");
	if (parse_options(&p, command))
		return -EINVAL;
	if (!p.role)
		return opts->given ? refuse(&p, "name a role: server, client or loopback") : 0;

	opts->role = p.role->value;
	if (opts->role < KRPING_STOP)
		return settle(&p) ?: check_addresses(&p);
	others = opts->given & ~BIT_ULL(id_of(p.role));
	if (others)
		return refuse(&p, "%s has no use for %s", p.role->name,
			      krping_option_name(__ffs64(others)));
	return 0;
}

static int format_option(const struct krping_opts *opts, const struct krping_option_row *row,
			 char *text, size_t size)
{
	const u32 *field = field_of(opts, row);

	if (id_of(row) == OPT_CHECK)
		return scnprintf(text, size, "check=%s,", opts->glob);
	switch (row->kind) {
	case KIND_TEST:
	case KIND_FLAG:
		return scnprintf(text, size, "%s,", row->name);
	case KIND_COUNT:
		return scnprintf(text, size, "count=%llu,",
				 opts->count == U64_MAX ? 0 : opts->count);
	case KIND_SIZES:
		return scnprintf(text, size, "size=%u..%u,", opts->size.min, opts->size.max);
	case KIND_WORD:
		return scnprintf(text, size, "%s=%s,", row->name, row->words[*field]);
	default:
		return scnprintf(text, size, "%s=%u,", row->name, *field);
	}
}

/* The part of a client's command that its server needs. */
void krping_format_params(const struct krping_opts *opts, char *text, size_t size)
{
	const struct krping_option_row *row;
	size_t len = 0;

	*text = '\0';
	for_each_row(row)
		if (krping_given(opts, id_of(row)) && !(row->flags & OPTION_LOCAL))
			len += format_option(opts, row, text + len, size - len);
}

static bool keeps_own(const struct krping_opts *own, const struct krping_opts *client,
		      const struct krping_option_row *row)
{
	if (!krping_given(own, id_of(row)) || !row->size)
		return false;
	if (row->flags & OPTION_LOCAL)
		return true;
	return row->flags & OPTION_STICKY && row->tests & BIT(client->test) &&
	       !krping_given(client, id_of(row));
}

/* Whether the server gave this option, and @session does not run with that value. */
static bool is_overridden(const struct krping_opts *own, const struct krping_opts *session,
			  const struct krping_option_row *row)
{
	bool has_default_value = !row->unset || row->kind == KIND_COUNT || row->kind == KIND_SIZES;

	if (id_of(row) == OPT_CHECK && krping_given(own, OPT_CHECK))
		return strcmp(own->glob, "*") && strcmp(own->glob, session->glob);
	if (!krping_given(own, id_of(row)) || !row->size)
		return false;
	if (!(row->tests & BIT(session->test)))
		return true;
	if (!has_default_value && !krping_given(session, id_of(row)))
		return true;
	return memcmp(field_of(own, row), field_of(session, row), row->size);
}

/* To a persistent server, which is there for every test, "ud" adds those over datagrams. */
static bool serves(const struct krping_opts *own, const struct krping_opts *client)
{
	if (own->test == KRPING_UD)
		return own->persistent || krping_workloads[client->test]->datagrams;
	if (own->given & LAT_SHORTHANDS && own->op != client->op)
		return false;
	return !krping_names_test(own) || own->test == client->test;
}

/* Replaces a server's options with its client's, after the checks of a typed command. */
int krping_adopt_params(char *text, struct krping_opts *opts, char *reason)
{
	const struct krping_option_row *row;
	struct krping_opts client;
	struct parser p = { .opts = &client, .reason = reason };

	if (parse_options(&p, text) || settle(&p))
		return -EPROTO;
	if (krping_workloads[client.test]->alone) {
		refuse(&p, "%s needs no connection", krping_workloads[client.test]->name);
		return -EPROTO;
	}
	if (krping_given(&client, OPT_UD) && !krping_given(opts, OPT_UD)) {
		refuse(&p, "a server must be told ud to serve datagrams");
		return -EOPNOTSUPP;
	}
	if (!serves(opts, &client)) {
		refuse(&p, "this server was told to serve only %s%s",
		       krping_option_name(__ffs64(opts->given & TEST_OPTIONS)),
		       opts->test == KRPING_UD_LAT || opts->test == KRPING_UD_BW ? " over ud" : "");
		return -EOPNOTSUPP;
	}
	for_each_row(row) {
		if (!keeps_own(opts, &client, row))
			continue;
		memcpy(field_of(&client, row), field_of(opts, row), row->size);
		client.given |= BIT_ULL(id_of(row));
	}
	if (client.simple)
		client.cq = KRPING_CQ_POLL;
	check_uses(&p);
	for_each_row(row)
		if (is_overridden(opts, &client, row))
			client.overridden |= BIT_ULL(id_of(row));
	client.role = opts->role;
	*opts = client;
	return 0;
}
