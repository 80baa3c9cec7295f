/*
 * A profile: the selected samples of any number of windows, merged.
 *
 * Stacks are paths in a tree. A node is a frame under its caller's node, so a profile's size
 * follows its distinct stacks and not the length of its range. Frames, label sets, nodes and
 * samples are numbered from 1. Its frames are its own, and not reference counted. They share their
 * texts, so within one profile equal texts are at one address.
 */
#pragma once

#include "exporter/base/numbering.h"
#include "exporter/model/id_matches.h"
#include "exporter/model/selection.h"
#include "exporter/model/window.h"

/* The one frame of the samples for which a profile had no room. */
#define FRAME_OMITTED "[omitted]"

#define PROFILE_MAX_GROUPS 10

/* How much tells two samples apart. Their groups always do. */
enum detail {
	DETAIL_FULL,	  /* addresses, lines, and every label */
	DETAIL_LINES,	  /* the same without LABEL_TID */
	DETAIL_FUNCTIONS, /* functions, and the coarse labels */
	DETAIL_STACKS,	  /* functions alone */
	DETAIL_NONE,
};

static inline bool detail_has_lines(enum detail detail)
{
	return detail == DETAIL_FULL || detail == DETAIL_LINES;
}

struct profile_options {
	const struct selection *selection; /* must outlive the profile */
	enum detail detail;
	/* Optional. At most PROFILE_MAX_GROUPS keys of labels, the outermost first, and then NULL.
	 */
	const char *const *group_by;
	uint32_t max_samples;
	/*
	 * Optional. Asked whether the profile may take so much memory. After a refusal it stops
	 * growing, and can only be freed.
	 */
	bool (*may_hold)(void *context, size_t size_bytes);
	void *context;
	/* It stops growing at its first omitted sample, since the caller will then merge again. */
	bool stops_when_full;
};

struct profile;

/*
 * A callback after each window is merged, from which a timeline is built. The history then gives
 * windows that lie inside one step, where it has them. For a view, a window that has only some of
 * its parts counts too.
 */
struct profile_watcher {
	int64_t step_ns;
	void (*on_window)(void *context, const struct profile *profile, struct span span);
	void *context;
};

struct profile_amount {
	uint64_t count, value, objects;
};

struct profile {
	struct profile_options options;
	struct profile_watcher watcher; /* optional, and set by the caller */

	/* These describe the merged windows that recorded the selected type. */
	struct profile_type type; /* has no name until there is one */
	GArray *spans;		  /* struct span: in order, with gaps between them */
	int64_t covered_ns;	  /* their lengths added up */
	uint64_t period;
	uint64_t lost;
	bool saw_other_types; /* there were other windows */

	struct id_matches id_matches;
	unsigned int n_groups; /* the keys in `group_by` */
	bool has_tids;	       /* some set of labels has LABEL_TID */

	uint64_t count, value; /* of all samples */
	uint64_t omitted;      /* the part of `count` that is under FRAME_OMITTED */

	GPtrArray *slabs; /* of memory for frames and texts */
	char *spare;
	size_t spare_bytes;
	GHashTable *texts;
	size_t text_bytes, label_bytes, frame_bytes;
	GPtrArray *frames, *labels;
	struct numbering frame_numbers; /* by a hash of what tells frames apart */
	GHashTable *label_numbers;
	struct numbering nodes;	  /* pair(caller's node or 0, frame) */
	GByteArray *node_tests;	  /* with filters on frames, those that the path to it passes */
	struct numbering samples; /* pair(labels, node) */
	GArray *amounts;	  /* struct profile_amount, of the samples */
	uint32_t omitted_sample;  /* or 0 */
};

struct profile *profile_new(const struct profile_options *options);
void profile_free(struct profile *profile);
DEFINE_AUTO(struct profile, profile_free)

void profile_add_window(struct profile *profile, const struct window *window);

/* The steps of profile_add_window(), for the store, whose windows have another form. */

/* Whether a window recorded the selected type. If not, its samples are not wanted. */
bool profile_wants_window(const struct profile *profile, const GArray *types);
/* Adds the window's time and losses if profile_wants_window(), and returns that. */
bool profile_cover(struct profile *profile, struct span span, const GArray *types);
/* Whether samples of that type are selected. */
bool profile_wants_type(struct profile *profile, const char *type);
/* Returns 0 for labels that are not selected. */
uint32_t profile_number_labels(struct profile *profile, struct labels *labels);
/* Whether the profile is within its allowance. If not, the caller stops adding to it. */
bool profile_fits(const struct profile *profile);
/* Reserves room for so many more frames, nodes and samples. False if that passes its allowance. */
bool profile_expect(struct profile *profile, uint32_t n_frames, uint32_t n_nodes,
		    uint32_t n_samples);
/* Whether the profile needs stacks at all. If not, every sample's node is 0. */
bool profile_wants_stacks(const struct profile *profile);
uint32_t profile_number_frame(struct profile *profile, const struct frame *frame);
/* The same, and faster, for a model whose texts have all come from profile_intern(). */
uint32_t profile_number_interned(struct profile *profile, const struct frame *model);
/* Returns the profile's own copy, or NULL if it has no room for one. */
const char *profile_intern(struct profile *profile, const char *text);
uint32_t profile_number_node(struct profile *profile, uint32_t caller, uint32_t frame);
/* Returns 0 for a stack that is not selected. */
uint32_t profile_number_sample(struct profile *profile, uint32_t labels, uint32_t node);

static inline void profile_add_amount(struct profile *profile, uint32_t sample, uint64_t count,
				      uint64_t value)
{
	struct profile_amount *amount =
		&g_array_index(profile->amounts, struct profile_amount, sample);

	amount->count += count;
	amount->value += value;
	profile->count += count;
	profile->value += value;
	profile->omitted += sample == profile->omitted_sample ? count : 0;
}

/* Calls profile_number_sample() and profile_add_amount(). */
void profile_add(struct profile *profile, uint32_t labels, uint32_t node, uint64_t count,
		 uint64_t value, uint64_t objects);
void profile_end_window(struct profile *profile, struct span span);

/* Divides its values by the seconds that it covers, once all its windows are in. */
void profile_average(struct profile *profile);

/* Reading */

struct profile_sample {
	struct labels *labels;
	uint32_t labels_number;
	uint32_t node; /* the leaf */
	uint64_t count, value, objects;
};

struct profile_sample profile_sample(const struct profile *profile, uint32_t number);

/* The group of the label set with this number, by the key at `index` in `group_by`. */
const char *profile_group(const struct profile *profile, uint32_t number, unsigned int index);
bool profile_is_grouped_by(const struct profile *profile, const char *key);
/* Whether it is filtered or grouped by the ids of traces or spans. */
bool profile_wants_ids(const struct profile *profile);
/* Whether it has LABEL_TID, and is neither filtered nor grouped by it. */
bool profile_may_drop_tids(const struct profile *profile);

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

/* The size of its stacks with every name spelled out. No format's output is much larger. */
size_t profile_spelled_bytes(const struct profile *profile);

/* From the start of its first window to the end of its last. */
struct span profile_span(const struct profile *profile);
