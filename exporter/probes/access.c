#include "exporter/probes/access.h"

#include <glib.h>
#include <sys/stat.h>

#include "exporter/base/capability.h"
#include "exporter/base/kernel_version.h"

/* The kernel gives the first pid namespace this inode, always. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCU

static uint32_t pid_namespace_of(const char *procfs, const char *process)
{
	g_autofree char *path = g_build_filename(procfs, process, "ns/pid", NULL);
	struct stat namespace;

	return stat(path, &namespace) == 0 ? namespace.st_ino : 0;
}

uint32_t access_pid_namespace(const char *procfs)
{
	uint32_t inode = pid_namespace_of(procfs, "1") ?: pid_namespace_of(procfs, "self");

	return inode == HOST_PID_NAMESPACE ? 0 : inode;
}

static bool shares_cgroup_with_init(const char *procfs)
{
	g_autofree char *own_path = g_build_filename(procfs, "self/cgroup", NULL), *own = NULL;
	g_autofree char *init_path = g_build_filename(procfs, "1/cgroup", NULL), *init = NULL;

	return g_file_get_contents(own_path, &own, NULL, NULL) &&
	       g_file_get_contents(init_path, &init, NULL, NULL) && g_str_equal(own, init);
}

/* A node may itself be a container, as under kind. Its first process is then in another cgroup. */
const char *access_namespace_problem(const char *procfs)
{
	uint32_t own = pid_namespace_of(procfs, "self");

	if (own == HOST_PID_NAMESPACE ||
	    (own && own == access_pid_namespace(procfs) && !shares_cgroup_with_init(procfs)))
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

/* From 6.11 on x86-64 it ends with the system call `uretprobe`. Commit cf6cb56ef244 lets that pass.
 */
bool access_filters_return_probes(void)
{
#ifdef __x86_64__
	uint32_t version = kernel_version();

	return (version >= KERNEL_VERSION(6, 11, 0) && version < KERNEL_VERSION(6, 12, 14)) ||
	       (version >= KERNEL_VERSION(6, 13, 0) && version < KERNEL_VERSION(6, 13, 3));
#else
	return false;
#endif
}
