// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Drives /proc/krping in ways that a shell cannot.
 *
 * stress writers THREADS TIMES COMMAND    all at once, beside a reader; all must pass
 * stress shared THREADS TIMES COMMAND     the same through one descriptor
 * stress kill SEED TIMES SERVER CLIENT    ends one of the two at a random moment
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *command;
static int times, shared_fd = -1;
static atomic_int failures;
static atomic_bool finished;
static pthread_barrier_t start;

static int open_proc(void)
{
	int fd = open("/proc/krping", O_RDWR);

	if (fd < 0)
		err(2, "/proc/krping");
	return fd;
}

/* Returns the write's errno, and leaves the end of the output in @text. */
static int run(int fd, const char *line, char *text, size_t size)
{
	int error = write(fd, line, strlen(line)) < 0 ? errno : 0;
	ssize_t len;

	*text = '\0';
	while ((len = read(fd, text, size - 1)) > 0)
		text[len] = '\0';
	return error;
}

static void *writer(void *unused)
{
	int fd = shared_fd < 0 ? open_proc() : shared_fd;
	char text[2048];

	pthread_barrier_wait(&start);
	for (int i = 0; i < times; i++)
		if (run(fd, command, text, sizeof(text)) && failures++ < 5)
			printf("%s", text);
	return NULL;
}

static void *reader(void *unused)
{
	char text[4096];

	while (!finished) {
		int fd = open_proc();

		while (read(fd, text, sizeof(text)) > 0)
			;
		close(fd);
		usleep(50000);
	}
	return NULL;
}

static int writers(int count)
{
	pthread_t *threads = calloc(count + 1, sizeof(*threads));
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 128 * 1024);
	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i <= count; i++)
		if (!threads ||
		    pthread_create(&threads[i], &attr, i < count ? writer : reader, NULL))
			errx(2, "cannot start thread %d", i);
	for (int i = 0; i <= count; i++) {
		finished = i == count;
		pthread_join(threads[i], NULL);
	}
	free(threads);
	return failures != 0;
}

static long now_us(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

/* What may come of a peer that leaves, or never comes. */
static bool is_parting(int error)
{
	return !error || error == EINTR || error == ECONNRESET || error == ECONNREFUSED ||
	       error == ETIMEDOUT;
}

static pid_t spawn(const char *line)
{
	pid_t pid = fork();
	char text[2048];
	int error;

	if (pid < 0)
		err(2, "fork");
	if (pid)
		return pid;
	alarm(120);
	error = run(open_proc(), line, text, sizeof(text));
	if (!is_parting(error))
		printf("%s: %s", line, text);
	exit(error);
}

static void reap(pid_t pid, bool must_pass)
{
	int status;

	waitpid(pid, &status, 0);
	if (WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL :
	    must_pass ? WEXITSTATUS(status) : !is_parting(WEXITSTATUS(status))) {
		printf("a run ended with the status %#x\n", status);
		failures++;
	}
}

/* The first round runs to its end, and so gives the span that the moments are drawn from. */
static int kill_at_random(const char *server, const char *client)
{
	long span = 0;
	char text[8];

	for (int i = 0; i <= times; i++) {
		long began = now_us();
		pid_t pids[] = { spawn(server), spawn(client) };
		int how = random() % 3;

		if (i) {
			usleep(random() % span);
			if (how < 2)
				kill(pids[how], SIGKILL);
			else
				run(open_proc(), "stop", text, sizeof(text));
		}
		reap(pids[1], !i);
		/* It may still be waiting for the client that never came. */
		if (i && how) {
			usleep(span / 4);
			kill(pids[0], SIGKILL);
		}
		reap(pids[0], !i);
		span = span ?: now_us() - began;
	}
	return failures != 0;
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(2, "the head of stress.c has the usage");
	setvbuf(stdout, NULL, _IONBF, 0);
	times = atoi(argv[3]);
	command = argv[4];
	srandom(atoi(argv[2]));
	if (!strcmp(argv[1], "kill") && argc == 6)
		return kill_at_random(argv[4], argv[5]);
	if (!strcmp(argv[1], "shared"))
		shared_fd = open_proc();
	return writers(atoi(argv[2]));
}
