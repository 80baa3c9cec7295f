/* Opens the file in which a process names its JIT code. Any of this can block. */
#pragma once

#include "bpf/shared/shared.h"

/*
 * Each returns an O_PATH descriptor of a regular file, or a negative errno. The file belongs to the
 * process's user or to root, and has been written since the process started. `process_fd` is the
 * process's directory in procfs.
 */

/* Opens /tmp/perf-PID.map under the process's own root, with its pid in its own namespace. */
int jit_open_perf_map(int process_fd);
/* Opens the jit-PID.dump that the process has mapped, which is how it announces a jitdump. */
int jit_open_jitdump(int process_fd);

/*
 * Opens the perf map of a process that has just exited, through its parent's root directory. The
 * parent keeps their pid namespace alive, so no other process can have had that pid since.
 */
int jit_open_orphaned_perf_map(int procfs_fd, const struct process_ref *process);
