/* docs/security.md says what each capability is needed for. */
#include "exporter/daemon/privileges.h"

#include <glib.h>

#include "exporter/base/capability.h"

#define BIT(capability) (UINT64_C(1) << (capability))

/* All are used for as long as the daemon runs, since CPUs, programs and modules come and go. */
#define NEEDED                                                                              \
	(BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_SYS_PTRACE) | BIT(CAP_DAC_READ_SEARCH) | \
	 BIT(CAP_CHECKPOINT_RESTORE) | BIT(CAP_SYSLOG))

#define USEFUL                                                                            \
	(BIT(CAP_SYS_ADMIN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_SETUID) | BIT(CAP_SETGID) | \
	 BIT(CAP_KILL))

/* Debian's kernels, and some others, have a level at which CAP_PERFMON opens no event. */
static bool events_need_sys_admin(const char *procfs)
{
	g_autofree char *path = g_build_filename(procfs, "sys/kernel/perf_event_paranoid", NULL);
	g_autofree char *level = NULL;

	return g_file_get_contents(path, &level, NULL, NULL) &&
	       g_ascii_strtoll(level, NULL, 10) > 2;
}

int privileges_reduce(const struct config *config, struct error *err)
{
	uint64_t kept = NEEDED;

	if (!config_number(config, "privileges.minimal"))
		kept |= USEFUL;
	else if (events_need_sys_admin(config_text(config, "path.procfs")))
		kept |= BIT(CAP_SYS_ADMIN);

	int r = capabilities_restrict(kept);

	return r < 0 ? error_set(err, r, "cannot drop capabilities: %s", g_strerror(-r)) : 0;
}
