/* Opens the very file that a process has mapped, though it was deleted or the process has gone. */
#pragma once

#include <stdint.h>

#include "bpf/shared/shared.h"

struct file_source {
	struct mapping mapping;
	int procfs_fd;
	uint32_t tid;			/* of a thread that maps it */
	uint32_t parent_pid, elder_pid; /* as in struct thread_state */

	/* Both O_PATH, or -1. */
	int mapped_fd;
	int root_fd; /* the process's root directory, which an ancestor can supply */
	uint64_t mount_id, root_mount_id; /* theirs, or 0 */
};

/* With no descriptors yet. */
struct file_source file_source_of(int procfs_fd, const struct mapping *mapping,
				  const struct thread_state *thread);

/* Fills the descriptors, which can be had only while the process lives. It can block. */
void file_source_grab(struct file_source *source);
void file_source_clear(struct file_source *source);

/* Returns a descriptor for path_fd_reopen(), or a negative errno. It can block. */
int file_source_open(const struct file_source *source);

/* These two go by what the kernel has cached, and ask no server. They give 0 for a bad `fd`. */
uint64_t file_mount_id(int fd);
bool file_is_linked(int fd);
