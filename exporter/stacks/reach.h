/*
 * The recorder's calls into a process's directory in /proc. Each takes a lock that the process can
 * hold, or a page that it can keep from coming, so each is made on a lane and can be given up.
 */
#pragma once

#include <glib.h>

#include "exporter/stacks/file_source.h"

struct reach;

struct reach *reach_new(int procfs_fd, int wake_fd);
/* Returns false if a call is stuck, and is left behind. */
bool reach_free(struct reach *reach);

/* Calls file_source_grab(). False if the process's cgroup is holding such calls up. */
bool reach_file_source(struct reach *reach, uint64_t cgroup_id, struct file_source *source);

/* Appends to `pages` up to `count` of `struct record_copy_page`, and returns how many. */
size_t reach_pages(struct reach *reach, const struct thread_state *thread, uint64_t address,
		   size_t count, GArray *pages);
