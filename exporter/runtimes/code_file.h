/* Names the code of files that have no symbols for it, where a runtime can read their own tables.
 */
#pragma once

#include "exporter/model/stack.h"
#include "exporter/worker/method.h"

struct code_file {
	const char *pattern; /* of the file's name, without its directory */
	const char *frame_kind;

	/* In a worker. The first returns NULL for a file that it cannot read, and does not keep
	 * `fd`. */
	void *(*open)(int fd);
	char *(*name_at)(void *opened, uint64_t offset); /* to be freed, or NULL */
	void (*close)(void *opened);
};

extern const struct worker_method code_file_method;

/* The first of any runtime's that matches the path, or NULL. */
const struct code_file *code_file_find(const char *path);

/*
 * For a file that code_file_find() knows. Each of `frames` is NULL, or is what the file's symbols
 * gave for that offset. On success this has replaced all that had no name.
 */
int code_file_request(struct worker *worker, const struct worker_file *file,
		      const uint64_t *offsets, size_t n_offsets, struct frame **frames,
		      struct error *err);
