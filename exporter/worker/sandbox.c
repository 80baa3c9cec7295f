#include "exporter/worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "exporter/base/capability.h"
#include "exporter/base/cleanup.h"

#define NOBODY 65534

/*
 * Other calls fail with EPERM and do not kill the worker, since libdw tries to open files itself.
 */
static const int allowed_calls[] = {
	SCMP_SYS(brk),		SCMP_SYS(clock_gettime),   SCMP_SYS(close),   SCMP_SYS(exit_group),
	SCMP_SYS(futex),	SCMP_SYS(mremap),	   SCMP_SYS(munmap),  SCMP_SYS(poll),
	SCMP_SYS(ppoll),	SCMP_SYS(recvmsg),	   SCMP_SYS(sendmsg), SCMP_SYS(fstat),
	SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
};

static const int sanitizer_calls[] = {
	SCMP_SYS(getpid),      SCMP_SYS(gettid),      SCMP_SYS(madvise),
	SCMP_SYS(mmap),	       SCMP_SYS(mprotect),    SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(sched_yield), SCMP_SYS(sigaltstack), SCMP_SYS(write),
};

/* Without CAP_KILL the daemon could not end a worker that has become another user. */
static bool may_change_user(void)
{
	return capability_held(CAP_SETUID) && capability_held(CAP_SETGID) &&
	       capability_held(CAP_KILL);
}

static int become_nobody(void)
{
	/* EINVAL means that this user namespace has no such user. */
	if (setresgid(NOBODY, NOBODY, NOBODY) < 0)
		return errno == EINVAL ? 0 : -1;
	return setgroups(0, NULL) < 0 ? -1 : setresuid(NOBODY, NOBODY, NOBODY);
}

/* Where memory runs out, the kernel should take the worker and spare the daemon. */
static void volunteer_for_oom_kill(void)
{
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		dprintf(fd, "1000");
}

static int cap_memory(void)
{
	struct rlimit limit;

	/* A sanitizer's shadow memory alone is terabytes. */
	if (SANITIZED)
		return 0;
	if (getrlimit(RLIMIT_DATA, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, SANDBOX_MEMORY_BYTES);
	return setrlimit(RLIMIT_DATA, &limit);
}

int sandbox_drop_privileges(struct error *err)
{
	volunteer_for_oom_kill();
	if (cap_memory() < 0 || (may_change_user() && become_nobody() < 0) ||
	    capabilities_restrict(0) < 0 || prctl(PR_SET_DUMPABLE, 0L) < 0)
		return error_set(err, -errno, "the worker cannot drop its privileges: %m");
	return 0;
}

static int allow(scmp_filter_ctx filter, const int *calls, size_t n_calls)
{
	int r = 0;

	for (size_t i = 0; i < n_calls && r == 0; i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	return r;
}

static int load_filter(scmp_filter_ctx filter)
{
	/* Shared memory and stacks would escape RLIMIT_DATA. */
	const struct scmp_arg_cmp private =
		SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_TYPE | MAP_GROWSDOWN, MAP_PRIVATE);
	const struct scmp_arg_cmp not_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
	const struct scmp_arg_cmp discard = SCMP_A2(SCMP_CMP_EQ, MADV_DONTNEED, 0);
	/* glibc implements fstat() with this call. */
	const struct scmp_arg_cmp of_fd = SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0);

	return allow(filter, allowed_calls, G_N_ELEMENTS(allowed_calls)) ?:
		       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2, not_code, private) ?:
		       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(madvise), 1, discard)	?:
		       seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1, of_fd) ?:
		       allow(filter, sanitizer_calls, SANITIZED ? G_N_ELEMENTS(sanitizer_calls) : 0) ?:
		       seccomp_load(filter);
}

int sandbox_enter(struct error *err)
{
	int r = sandbox_drop_privileges(err);
	if (r < 0)
		return r;

	/* This comes last, because a change of user clears it. */
	prctl(PR_SET_PDEATHSIG, (long)SIGKILL);

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

	r = filter ? load_filter(filter) : -ENOMEM;
	seccomp_release(filter);
	if (r < 0)
		return error_set(err, r, "the worker cannot load its seccomp filter: %s",
				 g_strerror(-r));
	return 0;
}
