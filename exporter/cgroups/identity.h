/* Parses a cgroup's path by the naming conventions of systemd and of the container runtimes. */
#pragma once

#include <cpulens/collector.h>

/* No cgroup lies below another of the same level, except for the level "other". */
void cgroup_identity_parse(const char *path, struct cgroup_identity *ret);

/*
 * Returns the length of the path up to its outermost pod, container or unit, or 0 if it has none.
 * Whatever runs there may be able to make any cgroups below that, but none beside it.
 */
size_t cgroup_tenant_length(const char *path);
