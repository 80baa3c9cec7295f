/*
 * A pin is a pair of descriptors that keeps a mapped file readable after its process has exited or
 * the file was deleted. It is taken through one process that maps the file, which is called the
 * file's user, as in fuser(1).
 *
 * A descriptor keeps a mount busy and a deleted file on its disk, and so does a worker's mapping.
 * While the user lives, it does the same itself, so a pin costs the host nothing. Once the user has
 * gone, the pin lasts just long enough for its last samples to be symbolized.
 *
 * When the budget of descriptors is spent, a pin has none, and each job must find the file again,
 * through the user or by its path.
 *
 * All of this belongs to the recorder's thread, except where a function says otherwise.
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
/* Releases the pin and frees it. Jobs that have begun their access can still use it. */
void file_pin_free(struct file_pin *pin);

/* Closes the descriptors once no job needs them. Later jobs have to find the file again. */
void file_pin_release(struct file_pin *pin);

/*
 * Returns the pin to keep when a file gets a new user, and frees the other. It keeps `old` if that
 * has the file through the same mounts, so that workers need not parse the file again.
 */
struct file_pin *file_pin_merge(struct file_pin *old, struct file_pin *next);

/*
 * Whether the pin costs the host nothing: its user still maps the file, or it is on the root mount.
 */
bool file_pin_is_harmless(const struct file_pin *pin);

uint64_t file_pin_cgroup_id(const struct file_pin *pin);
const struct mapping *file_pin_mapping(const struct file_pin *pin);

/* One job's access to a pinned file. The pin's descriptors stay open until it ends. */
struct file_access {
	struct file_pin *pin;
	struct mapped_file mapped; /* borrows the pin's descriptors */
	struct worker_file file;
	uint64_t mount_id; /* of `file.fd` */
};

/* `path` must outlive the access. */
void file_access_begin(struct file_access *access, struct file_pin *pin, const char *path);
void file_access_end(struct file_access *access);

/* These run on the job's thread, and can block. The first fills `file`, or returns -errno. */
int file_access_open(struct file_access *access);
void file_access_close(struct file_access *access);
