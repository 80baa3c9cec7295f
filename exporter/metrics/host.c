#include "exporter/metrics/host.h"

#include <glib.h>

#include "exporter/cgroups/list.h"
#include "exporter/cgroups/mounts.h"
#include "exporter/cgroups/scope.h"

struct collector_host {
	const struct config *config;
	const char *const *targets, *const *excluded;
	struct cgroup_selector *selector;
	struct cgroup_names *names;

	struct cgroup_mounts *mounts;
	int mounts_result;
	struct error mounts_error;
};

struct collector_host *host_new(const struct config *config)
{
	struct collector_host *host = g_new0(struct collector_host, 1);

	host->config = config;
	host->targets = config_list(config, "target.cgroup");
	host->excluded = config_list(config, "target.exclude-cgroup");
	host->mounts_result = cgroup_mounts_find(config_text(config, "path.procfs"),
						 config_text(config, "path.cgroupfs"),
						 &host->mounts, &host->mounts_error);
	host->selector = cgroup_selector_new(host->mounts, host->targets, host->excluded,
					     config_number(config, "collector.cgroup.max"));
	host->names = cgroup_names_new(config_text(config, "path.rootfs"));
	return host;
}

void host_free(struct collector_host *host)
{
	if (!host)
		return;
	cgroup_names_free(host->names);
	cgroup_selector_free(host->selector);
	cgroup_mounts_free(host->mounts);
	g_free(host);
}

const struct cgroup_mounts *host_cgroup_mounts(const struct collector_host *host)
{
	return host->mounts;
}

struct cgroup_selector *host_cgroup_selector(const struct collector_host *host)
{
	return host->selector;
}

struct cgroup_names *host_cgroup_names(const struct collector_host *host)
{
	return host->names;
}

const char *const *collector_flag_list(const struct collector_host *host, const char *name)
{
	return config_list(host->config, name);
}

const char *collector_flag(const struct collector_host *host, const char *name)
{
	return config_text(host->config, name);
}

int64_t collector_flag_number(const struct collector_host *host, const char *name)
{
	return config_number(host->config, name);
}

int collector_cgroup_mounts(const struct collector_host *host, const struct cgroup_mounts **ret,
			    struct error *err)
{
	if (host->mounts_result < 0) {
		*err = host->mounts_error;
		return host->mounts_result;
	}
	*ret = host->mounts;
	return 0;
}

int collector_cgroup_list(const struct collector_host *host, struct cgroup_list **ret,
			  struct error *err)
{
	const struct cgroup_mounts *mounts;

	return collector_cgroup_mounts(host, &mounts, err) ?:
		       cgroup_list_new(host->selector, host->names, ret, err);
}

enum cgroup_scope collector_cgroup_scope(const struct collector_host *host, const char *path)
{
	return cgroup_scope_of(host->targets, host->excluded, path);
}
