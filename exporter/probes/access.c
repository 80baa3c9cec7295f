#include "exporter/probes/access.h"

#include <glib.h>
#include <sys/stat.h>

#include "exporter/base/capability.h"
#include "exporter/base/kernel_version.h"

/* The kernel gives the first pid namespace this inode, always. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCU

const char *access_namespace_problem(const char *procfs)
{
	g_autofree char *path = g_strconcat(procfs, "/self/ns/pid", NULL);
	struct stat namespace;

	if (stat(path, &namespace) == 0 && namespace.st_ino == HOST_PID_NAMESPACE)
		return NULL;
	return "the daemon is not in the host's pid namespace, so stacks can be broken and waits in progress unseen: run its container with --pid=host, or hostPID";
}

const char *access_capability_problem(void)
{
	if (capability_held(CAP_SYS_PTRACE) &&
	    (capability_held(CAP_CHECKPOINT_RESTORE) || capability_held(CAP_SYS_ADMIN)) &&
	    (capability_held(CAP_DAC_READ_SEARCH) || capability_held(CAP_DAC_OVERRIDE)))
		return NULL;
	return "the daemon may not read other users' processes, so their stacks can be broken and unnamed: grant CAP_SYS_PTRACE, CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH";
}

/*
 * From 5.19, hardened copying took the lock of vmalloc's areas inside bpf_probe_read_user(), which
 * the interrupted code can be holding. The kernel's commit d319f344561d mended that.
 */
const char *access_kernel_problem(void)
{
	uint32_t version = kernel_version();

	if (version < KERNEL_VERSION(5, 19, 0) || version >= KERNEL_VERSION(6, 3, 10) ||
	    (version >= KERNEL_VERSION(6, 1, 36) && version < KERNEL_VERSION(6, 2, 0)))
		return NULL;
	return "this kernel can deadlock when a probe reads a process's memory, so most stacks end at their first user frame: upgrade to Linux 6.1.36, 6.3.10, or 6.4 or later";
}
