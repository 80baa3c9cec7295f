/* Reads a process's directory in procfs. Any of these calls can block. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "bpf/shared/shared.h"

/* Each returns an O_PATH descriptor of the directory, or -1. */
int procfs_open_pid(int procfs_fd, uint64_t pid);
/* This one also fails if the pid has been reused, or the process has called exec. */
int procfs_open_process(int procfs_fd, const struct process_ref *process);

/* Returns the first 8 MB of a file in the directory, or an empty string if it cannot be read. */
GString *procfs_read(int process_fd, const char *name);

/* Maps the ids of its threads in its own pid namespace to ours. */
GHashTable *procfs_outer_tids(int process_fd);

/* When the process started, since boot and rounded down to a clock tick. */
int64_t procfs_start_ns(int process_fd);
/* Returns 0 if the process has exited, even while it is a zombie. */
uint64_t procfs_start_stack(int process_fd);
