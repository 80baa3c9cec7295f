/* Opens the file in which a process names its JIT code. Any of this can block. */
#pragma once

#include "bpf/shared/shared.h"

/* Returns the process's folder in procfs, or -1 if its pid is no longer that program's. */
int jit_process_open(int procfs_fd, const struct process_ref *process);

/*
 * Each takes that folder, and returns an O_PATH descriptor of a regular file, or a negative errno.
 * The file belongs to the process's user or to root, and has been written since the process began.
 */

/* /tmp/perf-PID.map, by the process's own root and its own idea of its pid. */
int jit_open_perf_map(int process_fd);
/* The jit-PID.dump that it has mapped, which is how a jitdump is announced. */
int jit_open_jitdump(int process_fd);

/*
 * The perf map of a process that has just ended, by its parent's root directory. The parent keeps
 * their pid namespace alive, so no other process can have had that pid since.
 */
int jit_open_left_perf_map(int procfs_fd, const struct process_ref *process);
