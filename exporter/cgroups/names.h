/*
 * The names of pods and containers, from the files that the kubelet and Docker keep for their own
 * ends. A thread reads those, and remembers a name for two hours after its file has gone. Every
 * function is safe from any thread.
 */
#pragma once

#include <cpulens/collector.h>
#include <stdbool.h>

struct cgroup_names;

/* It knows no name, and has no thread, until it is started. */
struct cgroup_names *cgroup_names_new(const char *rootfs);
void cgroup_names_start(struct cgroup_names *names);
void cgroup_names_free(struct cgroup_names *names);

/*
 * Fills in the names that go with the identity's `pod_uid` and `container_id`. The first call with
 * an identity that has either waits up to 0.1 s for a new look at the files, and sets `*is_fresh`.
 */
void cgroup_names_fill(struct cgroup_names *names, struct cgroup_identity *identity,
		       bool *is_fresh);
