/* Opens the very file that a process has mapped, though it was deleted or the process has gone. */
#pragma once

#include <stdint.h>

#include "bpf/shared.h"

struct file_source {
	struct mapping mapping;
	/* Both O_PATH, or -1. */
	int mapped_fd;
	int root_fd; /* the process's root directory, which its parent can supply */
};

/* Fills the descriptors, which go away with the process. `parent_pid` can be 0. It can block. */
void file_source_grab(struct file_source *source, int procfs_fd, uint32_t tid, uint32_t parent_pid);
void file_source_clear(struct file_source *source);

/* Returns a descriptor for path_fd_reopen(), or a negative errno. It can block. */
int file_source_open(const struct file_source *source);
