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

#include "exporter/stacks/file_probes.h"
#include "exporter/stacks/process_reader.h"

/* The file and its user's root directory. */
#define DESCRIPTORS_PER_PIN 2

struct file_pins;

/* The pins keep at most `max_descriptors` open. */
struct file_pins *file_pins_new(struct file_probes *probes, struct process_reader *reader,
				int procfs_fd, unsigned int max_descriptors,
				const struct work_queue_options *queues);
void file_pins_free(struct file_pins *pins);

/* Returns the keys of the files that workers must now unmap, or NULL. The caller frees it. */
GArray *file_pins_take_released(struct file_pins *pins);

struct file_pin;

struct file_pin *file_pin_new(struct file_pins *pins, const struct mapping *mapping,
			      const struct thread_state *user);
/* Drops it too. Jobs that have begun can still use it. */
void file_pin_free(struct file_pin *pin);

/* Lets go of the file once no job needs it. Later jobs have to find it anew. */
void file_pin_release(struct file_pin *pin);

/*
 * Returns the hold that serves a new user, and frees the other. That is `old` if it has the file
 * through the same mounts, so that what workers have parsed stays.
 */
struct file_pin *file_pin_merge(struct file_pin *old, struct file_pin *next);

/* Whether keeping it costs the host nothing. */
bool file_pin_is_harmless(const struct file_pin *pin);

uint64_t file_pin_cgroup_id(const struct file_pin *pin);
const struct mapping *file_pin_mapping(const struct file_pin *pin);

/* One job's use of a hold. */
struct file_access {
	struct file_pin *pin;
	struct mapped_file source; /* borrows the hold's descriptors */
	struct worker_file file;
	uint64_t mount_id; /* of `file.fd` */
};

/* `path` must outlive the use. */
void file_access_begin(struct file_access *use, struct file_pin *pin, const char *path);
void file_access_end(struct file_access *use);

/* On the job's thread, and they can block. The first fills `file`, or returns a negative errno. */
int file_access_open(struct file_access *use);
void file_access_close(struct file_access *use);
