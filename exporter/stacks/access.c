#include "exporter/stacks/access.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/stat.h>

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

static bool capable(cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;
	cap_t own = cap_get_proc();

	cap_get_flag(own, capability, CAP_EFFECTIVE, &value);
	cap_free(own);
	return value == CAP_SET;
}

const char *access_capability_problem(void)
{
	if (capable(CAP_SYS_PTRACE) &&
	    (capable(CAP_CHECKPOINT_RESTORE) || capable(CAP_SYS_ADMIN)) &&
	    (capable(CAP_DAC_READ_SEARCH) || capable(CAP_DAC_OVERRIDE)))
		return NULL;
	return "the daemon may not read other users' processes, so their stacks can be broken and unnamed: grant CAP_SYS_PTRACE, CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH";
}
