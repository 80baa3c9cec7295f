#include "exporter/worker/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "exporter/base/cleanup.h"
#include "exporter/worker/sandbox.h"

static int spawn(const char *program, int socket, pid_t *ret_pid)
{
	char *const arguments[] = { "cpulens", "worker", NULL }, *const environment[] = { NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
	posix_spawn_file_actions_addclose(&files, STDOUT_FILENO);
	/* A sanitizer needs standard error for its reports. */
	posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + SANITIZED);

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

	int r = posix_spawn(ret_pid, program, &files, &attributes, arguments, environment);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return -r;
}

/* A thread waits for each process, so that one which exits when idle leaves no zombie. */
static void *reap(void *pid)
{
	int status = -1;

	TEMP_FAILURE_RETRY(waitpid(GPOINTER_TO_INT(pid), &status, 0));
	return GINT_TO_POINTER(status);
}

static int start(struct child *child, const char *program)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	AUTO_CLOSE int ours = pair[0];
	AUTO_CLOSE int theirs = pair[1];

	int r = spawn(program, theirs, &pid);
	if (r < 0)
		return r;

	AUTO_CLOSE int pidfd = syscall(SYS_pidfd_open, pid, 0);
	GThread *reaper =
		pidfd < 0 ? NULL : g_thread_try_new("reaper", reap, GINT_TO_POINTER(pid), NULL);

	if (!reaper) {
		r = pidfd < 0 ? -errno : -EAGAIN;
		fd_clear(&ours);
		reap(GINT_TO_POINTER(pid));
		return r;
	}
	*child = (struct child){ g_steal_fd(&ours), g_steal_fd(&pidfd), pid, reaper };
	return 0;
}

int child_start(struct child *child, const char *program, struct error *err)
{
	int r = start(child, program);

	if (r < 0)
		return error_set(err, r, "cannot start the worker %s: %s", program, g_strerror(-r));
	return 0;
}

static bool exits_within(const struct child *child, int timeout_ms)
{
	struct pollfd process = { .fd = child->pidfd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&process, 1, timeout_ms)) > 0;
}

int child_stop(struct child *child, int grace_ms)
{
	int status = -1;

	if (!child->reaper)
		return status;

	fd_clear(&child->socket);
	if (!exits_within(child, grace_ms))
		syscall(SYS_pidfd_send_signal, child->pidfd, SIGKILL, NULL, 0);
	status = GPOINTER_TO_INT(g_thread_join(child->reaper));
	fd_clear(&child->pidfd);
	child->reaper = NULL;
	return status;
}
