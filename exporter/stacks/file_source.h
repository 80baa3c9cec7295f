/* Opens the very file that a process has mapped, though it was deleted or the process has gone. */
#pragma once

#include "bpf/shared.h"

struct file_source {
	struct mapping mapping;
	/* Both O_PATH, or -1. */
	int mapped_fd;
	int root_fd; /* the process's root directory, or else its parent's */
};

/* Gets hold of what goes away with the process. It waits for no file system. */
void file_source_grab(struct file_source *source, int procfs_fd, const struct mapping *mapping,
		      const struct thread_state *thread);
void file_source_clear(struct file_source *source);

/* Returns a descriptor for reading, or a negative errno. It can block. */
int file_source_open(const struct file_source *source);
