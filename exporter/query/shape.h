/*
 * How a request rewrites the stacks of its profile: hide=, recursion=, focus=, invert= and zoom=.
 * It is done once, before any format, so that the page and its downloads have the same figures.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/profile.h"

/* A function by its whole name. Without `file`, which is a frame's `mapping`, any file's. */
struct function_name {
	const char *name, *file;
};

bool function_name_is(struct function_name function, const struct frame *frame,
		      const struct frame_line *line);

/* The characters of zoom= for each frame on the path. */
#define SHAPE_KEY_LENGTH 4

/* A zeroed struct changes nothing. The strings are borrowed. */
struct shape {
	bool hides_kernel, hides_runtime;
	bool collapses_recursion;
	struct function_name focus;
	bool is_inverted;
	/* For a format that tells self from total: `is_inverted` only says how `zoom` is read. */
	bool keeps_callers_first;
	const char *zoom;

	/* These two leave the stacks as they are, and change how a call tree is made and drawn. */
	bool splits_files;
	const char *mark;
	struct function_filter *mark_filter; /* borrowed */
};

/* Replaces `*profile`, if the shape changes its stacks. */
int shape_apply(const struct shape *shape, struct profile **profile, struct error *err);

/* The sum of the stacks that have a function which mark= matches. */
uint64_t shape_marked_value(const struct shape *shape, const struct profile *profile);
