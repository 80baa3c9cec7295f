/*
 * Profile ids. An id holds its own meaning (a time and a selection), so no table of ids has to be
 * kept, and one resolves for exactly as long as its window does, across restarts.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/selection.h"
#include "exporter/model/window.h"

struct profile_id {
	char text[17];
};

/* The id of those samples of `window` that `link` describes. */
struct profile_id profile_id_of_window(const struct window *window,
				       const struct profile_link *link);

struct profile_id profile_id_of_stall(const struct event *stall);
/* Of the cause at `index`, which is below EVENT_MAX_SHOWN_CAUSES. */
struct profile_id profile_id_of_cause(const struct event *stall, unsigned int index);

struct profile_id_meaning {
	bool is_stall;
	bool is_cause; /* then `is_stall` too, and `cause` is its index there */
	unsigned int cause;
	uint32_t tid;	  /* of a stall */
	struct span span; /* inside the window, or around the stall's end */

	/* These select a window's samples. */
	const char *type;   /* or NULL for the one that has the code in `hashes` */
	const char *reason; /* or NULL */
	bool has_cpu;
	uint32_t cpu;
	struct selection_hashes hashes;
};

/* Fails with -EINVAL if no function above could have made `text`. */
int profile_id_parse(const char *text, struct profile_id_meaning *ret);

/* The short codes that an id holds in place of a type's name and of a cgroup's path. */
uint32_t profile_id_type_code(const char *type);
uint32_t profile_id_cgroup_hash(const char *path);
