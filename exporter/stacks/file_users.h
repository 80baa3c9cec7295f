/*
 * Keeps each cached file pinned through a suitable user: see file_pins.h. When a file's user has
 * gone, or its cgroup's jobs are held up, the probes are asked to report another.
 */
#pragma once

#include "exporter/stacks/file.h"

struct file_users {
	struct file_probes *probes;
	struct file_pins *pins;
	/* The jobs in these work for the cgroup of their file's user. */
	struct work_queue *table_queue, *symbol_queue;
};

/* Makes the thread the file's user, unless it has gone and the file is still open. */
void file_users_change(const struct file_users *users, struct file *file,
		       const struct mapping *mapping, const struct thread_state *thread);

/* The same, but only if the file wants a user, and the thread could be a better one. */
void file_users_offer(const struct file_users *users, struct file *file,
		      const struct mapping *mapping, const struct thread_state *thread);

/* Handles the probes' answer to a request for a user. */
void file_users_receive(const struct file_users *users, struct file *file,
			const struct record_file_user *record);

/* Call it once a second. It releases the file's pin `linger_ns` after it finds the user gone. */
void file_users_check(const struct file_users *users, struct file *file, int64_t linger_ns,
		      int64_t now_ns);

/* Releases the file's pin, and stops looking for a user. */
void file_users_release(const struct file_users *users, struct file *file);
