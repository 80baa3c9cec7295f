/*
 * How the daemon gets at a mapped file: through one process that maps it, the file's user.
 *
 * An open descriptor keeps a mount busy and a deleted file on its disk, and so does a worker's
 * mapping. While the user lives, it does the same itself, so a hold costs the host nothing. Once
 * the user has gone, the hold lasts just long enough for its last samples to be named.
 *
 * The descriptors serve only that moment. Beyond their budget a hold has none, and each job finds
 * the file anew, through the user or by its path.
 *
 * Apart from the functions that say otherwise, all of this belongs to the recorder's thread.
 */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/stacks/process_reader.h"
#include "exporter/worker/worker.h"

struct holds;

struct holds *holds_new(struct probes *probes, struct process_reader *reader, int procfs_fd,
			int wake_fd);
void holds_free(struct holds *holds);

/* Returns the keys of the files that workers must now unmap, or NULL. The caller frees it. */
GArray *holds_take_released(struct holds *holds);

struct hold;

struct hold *hold_new(struct holds *holds, const struct mapping *mapping,
		      const struct thread_state *user);
/* Drops it too. Jobs that have begun can still use it. */
void hold_free(struct hold *hold);

/* Lets go of the file once no job needs it. Later jobs have to find it anew. */
void hold_drop(struct hold *hold);

/*
 * Returns the hold that serves a new user, and frees the other. That is `old` if it has the file
 * through the same mounts, so that what workers have parsed stays.
 */
struct hold *hold_merge(struct hold *old, struct hold *next);

/* Whether keeping it costs the host nothing. */
bool hold_is_harmless(const struct hold *hold);

uint64_t hold_cgroup_id(const struct hold *hold);
const struct mapping *hold_mapping(const struct hold *hold);

/* One job's use of a hold. */
struct hold_use {
	struct hold *hold;
	struct file_source source; /* borrows the hold's descriptors */
	struct worker_file file;
	uint64_t mount_id; /* of `file.fd` */
};

/* `path` must outlive the use. */
void hold_use_begin(struct hold_use *use, struct hold *hold, const char *path);
void hold_use_end(struct hold_use *use);

/* On the job's thread, and they can block. The first fills `file`, or returns a negative errno. */
int hold_use_open(struct hold_use *use);
void hold_use_close(struct hold_use *use);
