/*
 * The counts that each CPU keeps for the busiest cgroups (bpf/offcpu/wait_series.bpf.h). This adds
 * them to the shared counts, and frees their places for cgroups that need them more.
 */
#pragma once

#include <stdint.h>

#include "bpf/offcpu/offcpu.h"

struct near_series;

/* `map_fd` is that of `near_waits`, and `claims` is `near_claims`. */
struct near_series *near_series_new(int map_fd, __u64 *claims);
void near_series_free(struct near_series *near);

/* A reading calls these in order, and the second for each series. Returns 0 or a negative errno. */
int near_series_begin(struct near_series *near, int64_t now_ns);
/* `waits` comes with the series' shared counts, and leaves with all of them. */
void near_series_add(struct near_series *near, uint64_t id, struct cgroup_waits *waits);
/* Only after a reading that has met every series. */
void near_series_end(struct near_series *near, int64_t now_ns);
