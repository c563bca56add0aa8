// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Runs a command again and again, with a fault at its first place, its second, and so on.
 *
 * inject allocations COMMAND [SKIP]   those that the kernel makes in the writer's thread
 * inject verbs COMMAND [SKIP]         the module's verbs and claims on memory, in all threads
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VERBS		"/sys/kernel/debug/fail_krping/"
#define RUN_SECONDS	60

struct outcome {
	int error;
	bool lines_missing;
	char text[65536];
};

/* Opened beforehand, since opening allocates too. */
static int proc, fail_nth;

static int must_open(const char *path)
{
	int fd = open(path, O_RDWR);

	if (fd < 0)
		err(2, "%s", path);
	return fd;
}

static void set(int fd, int value)
{
	char text[16];

	if (write(fd, text, sprintf(text, "%d", value)) < 0)
		err(2, "setting a fault");
}

static int run(const char *command)
{
	alarm(RUN_SECONDS);
	return write(proc, command, strlen(command)) < 0 ? errno : 0;
}

/* Each of these two returns whether the run got as far as the fault. */
static bool fail_allocation(int n, const char *command, int *error)
{
	char left;

	set(fail_nth, n);
	*error = run(command);
	if (pread(fail_nth, &left, 1, 0) != 1)
		err(2, "fail-nth");
	set(fail_nth, 0);
	return left == '0';
}

/* A persistent server may still be taking its client's end apart. */
static bool has_live_end(void)
{
	FILE *file = fopen("/proc/krping", "r");
	char line[256];
	bool live = false;

	if (!file)
		err(2, "/proc/krping");
	while (fgets(line, sizeof(line), file) && strncmp(line, "result", 6))
		live |= !strstr(line, " listen");
	fclose(file);
	return live;
}

static bool fail_verb(int n, const char *command, int *error)
{
	int space = must_open(VERBS "space"), times = must_open(VERBS "times");
	char left;

	set(space, n);
	set(times, 1);
	*error = run(command);
	while (has_live_end())
		usleep(5000);
	if (read(times, &left, 1) != 1)
		err(2, VERBS "times");
	set(times, 0);
	close(times);
	close(space);
	return left == '0';
}

static void read_back(struct outcome *o)
{
	ssize_t len = read(proc, o->text, sizeof(o->text) - 1);
	char more;

	o->text[len > 0 ? len : 0] = '\0';
	o->lines_missing = read(proc, &more, 1) < 0;
}

/* A fault that a fallback absorbs leaves a pass. No fault may look like a verdict on data. */
static bool is_honest(const struct outcome *o)
{
	bool says_ok = strstr(o->text, "status=ok");

	if (!o->error)
		return says_ok || o->lines_missing;
	return !says_ok && o->error != EBADMSG && o->error != EPROTO && o->error != EINVAL &&
	       o->error != EINTR;
}

int main(int argc, char **argv)
{
	bool (*fail)(int n, const char *command, int *error);
	int n = argc > 3 ? atoi(argv[3]) : 0, failed = 0, wrong = 0;
	static struct outcome o;
	bool reached;

	if (argc < 3)
		errx(2, "the head of inject.c has the usage");
	setvbuf(stdout, NULL, _IONBF, 0);
	fail = strcmp(argv[1], "verbs") ? fail_allocation : fail_verb;
	proc = must_open("/proc/krping");
	fail_nth = must_open("/proc/thread-self/fail-nth");
	do {
		reached = fail(++n, argv[2], &o.error);
		read_back(&o);
		failed += !!o.error;
		if (!is_honest(&o) || (!reached && o.error)) {
			printf("fault %d gave errno %d: %.400s\n", n, o.error, o.text);
			wrong++;
		}
	} while (reached);
	printf("%d places, and %d of the runs failed\n", n - 1, failed);
	return wrong || !failed;
}
