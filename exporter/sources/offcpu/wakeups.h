/*
 * type=wakeups: how often each program's idle threads were woken. That follows its traffic whatever
 * its code costs, so it tells more requests from slower ones.
 */
#pragma once

#include "exporter/model/sample.h"

struct wakeups;

struct wakeups *wakeups_new(void);
void wakeups_free(struct wakeups *wakeups);

void wakeups_clear(struct wakeups *wakeups);
/* `program` stands for the cgroup and the name in the thread's labels. */
void wakeups_add(struct wakeups *wakeups, uint64_t program, const struct labels *thread,
		 uint64_t count);
/* Appends a sample for each program. */
void wakeups_list(const struct wakeups *wakeups, GArray *ret);
