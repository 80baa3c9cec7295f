#include "exporter/daemon/setup.h"

#include <signal.h>
#include <sys/resource.h>

#include "exporter/base/log.h"
#include "exporter/cgroups/targets.h"
#include "exporter/daemon/builtin.h"

/* Counters take a descriptor for each event on each CPU, far past the usual soft limit of 1024. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		log_warn("cannot raise the limit on open files: %m");
}

int setup_complete(struct setup *setup, struct error *err)
{
	signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();

	int r = catalog_load(setup->config, builtin_collectors, builtin_self_metrics,
			     &setup->catalog, err);

	if (r < 0)
		return r;
	setup->host = host_new(setup->config);
	r = targets_check(setup->config, host_cgroup_mounts(setup->host), err);
	if (r < 0)
		return r;

	for (guint i = 0; i < setup->catalog->len; i++) {
		const struct catalog_entry *entry =
			&g_array_index(setup->catalog, struct catalog_entry, i);

		if (!entry->enabled || !entry->collector->check)
			continue;
		error_set(err, 0, "collector %s refuses its flags", entry->collector->name);
		r = entry->collector->check(setup->host, err);
		if (r < 0)
			return r;
	}
	return 0;
}

void setup_clear(struct setup *setup)
{
	host_free(setup->host);
	if (setup->catalog)
		g_array_unref(setup->catalog);
	config_free(setup->config);
}
