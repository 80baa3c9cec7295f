#include "exporter/stacks/queue_options.h"

#include "exporter/base/descriptors.h"
#include "exporter/cgroups/identity.h"
#include "exporter/probes/cgroup_paths.h"

/*
 * This limit is for each work queue. By default a Kubernetes node runs up to 110 pods, and all of
 * them can depend on one NFS server.
 */
#define MAX_STUCK_JOBS 128
/* A cgroup can have a stuck job in each work queue, with its files and its worker's descriptors. */
#define DESCRIPTORS_PER_STUCK_CGROUP 16

static uint64_t tenant_of(void *probes, uint64_t cgroup_id)
{
	g_autofree char *path = cgroup_path_read(probes, cgroup_id);
	size_t length = path ? cgroup_tenant_length(path) : 0;

	if (!length)
		return cgroup_id;
	path[length] = '\0';
	/* The top bit keeps it apart from the ids of cgroups. */
	return UINT64_C(1) << 63 | g_str_hash(path);
}

struct work_queue_options queue_options_new(struct probes *probes, int wake_fd)
{
	unsigned int descriptors = descriptors_allowed(
		DESCRIPTORS_STUCK_JOBS, MAX_STUCK_JOBS * DESCRIPTORS_PER_STUCK_CGROUP);

	return (struct work_queue_options){
		.wake_fd = wake_fd,
		.now_ns = clock_monotonic_ns,
		.limits = { descriptors / DESCRIPTORS_PER_STUCK_CGROUP, tenant_of, probes },
	};
}
