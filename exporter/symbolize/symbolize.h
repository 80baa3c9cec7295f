/* Has a worker symbolize native code: from offsets in a file to frames. */
#pragma once

#include "exporter/model/stack.h"
#include "exporter/worker/method.h"

extern const struct worker_method symbolize_method;

/* Where to look for debug files, besides the process's own root. */
struct debug_sources {
	const char *directory;	     /* the host's, such as /usr/lib/debug, or "" */
	const char *debuginfod_urls; /* separated by spaces, or "" */
};

/*
 * Symbolizes the instructions at `offsets` in the file, and on success fills `ret_frames` with a
 * reference for each. A frame's mapping is the file's path. One that has no symbol is named
 * `file+0xoffset` by the start of its function, or by its own offset if that is unknown.
 *
 * A worker keeps the `sources` of its first call, so their strings must outlive it.
 */
int symbolize_request(struct worker *worker, const struct debug_sources *sources,
		      const struct worker_file *file, const uint64_t *offsets, size_t n_offsets,
		      struct frame **ret_frames, struct error *err);

/* The frame for an offset of which nothing is known: `file+0xoffset`. */
struct frame *unsymbolized_frame_new(const char *kind, const char *path, uint64_t offset);
