/*
 * A profile: the selected samples of any number of windows, merged.
 *
 * Stacks are paths in a tree. A node is a frame under its caller's node, so a profile's size
 * follows its distinct stacks and not the length of its range. Frames, label sets, nodes and
 * samples are numbered from 1.
 */
#pragma once

#include "exporter/profile/numbering.h"
#include "exporter/profile/selection.h"
#include "exporter/profile/window.h"

/* The stack of the samples for which a profile had no room. */
#define FRAME_OMITTED "[omitted]"

enum group_by {
	GROUP_NONE,
	GROUP_CGROUP,
	GROUP_COMM,
	GROUP_THREAD,
	GROUP_REASON
};

const char *group_by_name(enum group_by group_by);

/* What tells two samples apart, besides their group. */
enum detail {
	DETAIL_FULL,	  /* addresses, lines, and every label but the CPU */
	DETAIL_FUNCTIONS, /* functions, the cgroup, the process's name and the reason */
	DETAIL_STACKS,	  /* functions alone */
};

struct profile_options {
	const struct selection *selection; /* must outlive the profile */
	enum detail detail;
	enum group_by group_by;
	uint32_t max_samples;
};

struct profile {
	struct profile_options options;

	/* Of the windows that were recording the selected type. */
	const char *type;   /* NULL until there is one */
	GArray *spans;	    /* struct span: in order, with gaps between them */
	int64_t covered_ns; /* their lengths added up */
	uint64_t period;
	uint64_t lost;
	bool saw_other_types; /* there were other windows */

	uint64_t count, value; /* of all samples */
	uint64_t omitted;      /* the part of `count` that is under FRAME_OMITTED */

	GPtrArray *frames, *labels;
	GHashTable *frame_numbers, *label_numbers;
	struct numbering nodes;	  /* pair(caller's node or 0, frame) */
	GByteArray *node_wanted;  /* whether the path to it passes the `build_id` filter */
	struct numbering samples; /* pair(labels, node) */
	GArray *amounts;	  /* of the samples */
};

struct profile *profile_new(const struct profile_options *options);
void profile_free(struct profile *profile);
DEFINE_AUTO(struct profile, profile_free)

void profile_add_window(struct profile *profile, const struct window *window);
/* As the one sample of a window that is as long as the wait. */
void profile_add_stall(struct profile *profile, const struct stall *stall);

/* The steps of profile_add_window(), for windows that are kept in another form. */

/* Returns whether the window recorded the selected type. If not, its samples are not wanted. */
bool profile_cover(struct profile *profile, struct span span, const GArray *types);
/* Returns 0 for labels that are not selected. */
uint32_t profile_number_labels(struct profile *profile, const struct labels *labels);
uint32_t profile_number_frame(struct profile *profile, struct frame *frame);
uint32_t profile_number_node(struct profile *profile, uint32_t caller, uint32_t frame);
void profile_add(struct profile *profile, uint32_t labels, uint32_t node, uint64_t count,
		 uint64_t value, uint64_t objects);

/* Reading */

struct profile_sample {
	const struct labels *labels;
	const char *group; /* NULL without `group_by` */
	uint32_t node;	   /* the leaf */
	uint64_t count, value, objects;
};

struct profile_sample profile_sample(const struct profile *profile, uint32_t number);

/* Returns 0 for a root. */
static inline uint32_t profile_caller(const struct profile *profile, uint32_t node)
{
	return pair_first(profile->nodes.keys[node]);
}

static inline uint32_t profile_frame_number(const struct profile *profile, uint32_t node)
{
	return pair_second(profile->nodes.keys[node]);
}

static inline const struct frame *profile_frame(const struct profile *profile, uint32_t node)
{
	return profile->frames->pdata[profile_frame_number(profile, node)];
}

/* From the start of its first window to the end of its last. */
struct span profile_span(const struct profile *profile);
