/* What a cgroup's path says about it, by the naming of systemd and of the container runtimes. */
#pragma once

#include <limits.h>
#include <stddef.h>

/*
 * What the path does not name is "". A descendant of a pod, container or unit inherits its id, and
 * the outermost of each kind wins, so no cgroup lies below another of its level but for "other".
 */
struct cgroup_identity {
	char level[sizeof("container")]; /* "pod", "container", "unit" or "other" */
	char unit[NAME_MAX + 1];   /* a service, scope, socket, mount or swap; never a slice */
	char container_id[64 + 1]; /* bare hex */
	char pod_uid[36 + 1];	   /* with dashes, or the 32 hex digits of a static pod */
};

void cgroup_identity_parse(const char *path, struct cgroup_identity *ret);

/*
 * Returns the length of the path up to its outermost pod, container or unit, or 0 if it has none.
 * Whatever runs there may be able to make any cgroups below that, but none beside it.
 */
size_t cgroup_tenant_length(const char *path);
