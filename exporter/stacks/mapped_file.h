/*
 * Opens the exact file that a process has mapped, even if it was deleted or the process has gone.
 */
#pragma once

#include <stdint.h>

#include "bpf/shared/shared.h"

struct mapped_file {
	struct mapping mapping;
	int procfs_fd;
	uint32_t tid;			/* of a thread that maps it */
	uint32_t parent_pid, elder_pid; /* as in struct thread_state */

	/* Both O_PATH, or -1. */
	int mapped_fd;
	int root_fd; /* the process's root directory, which an ancestor can supply */
	uint64_t mount_id, root_mount_id; /* of those two, or 0 */
};

/* The result has no descriptors yet. */
struct mapped_file mapped_file_of(int procfs_fd, const struct mapping *mapping,
				  const struct thread_state *thread);

/* Opens the two descriptors, which works only while the process lives. It can block. */
void mapped_file_pin(struct mapped_file *mapped);
void mapped_file_clear(struct mapped_file *mapped);

/* Returns a descriptor for path_fd_reopen(), or a negative errno. It can block. */
int mapped_file_open(const struct mapped_file *mapped);

/*
 * These two use the kernel's cached attributes, so they never block. They return 0 for a bad `fd`.
 */
uint64_t file_mount_id(int fd);
bool file_is_linked(int fd);
