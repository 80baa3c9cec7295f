/* Which samples and events a request is about. */
#pragma once

#include "exporter/model/event.h"
#include "exporter/model/function_filter.h"
#include "exporter/model/type.h"

#define SELECTION_MAX_FILTERS 32

/* A test of one label. A set that lacks the label has the value "". */
struct label_filter {
	const char *name; /* of its parameter; several may test one key */
	const char *key;
	/* NULL if the two must be equal. */
	bool (*passes)(const char *wanted, const char *value);
	const char *wanted;
	/* Optional. A real name can look like a pasted one, so the uncleaned value passes too. */
	const char *given;
};

/* An id has no room for names, so it selects by these. */
struct selection_hashes {
	uint32_t type_code; /* counts only if the selection's type has no name */
	enum {
		HASHED_NONE,
		HASHED_SUBTREE,
		HASHED_CGROUP
	} scope;
	uint32_t cgroup_hash;
	const char *cgroup; /* the path that it stands for, if the request has said so */
};

/* A sample must pass all that is set. The strings are borrowed. */
struct selection {
	struct profile_type type;
	struct label_filter filters[SELECTION_MAX_FILTERS];
	unsigned int n_filters;
	const char *build_id;		  /* of any frame in the stack */
	struct function_filter *function; /* likewise; borrowed */
	bool has_cpu;
	uint32_t cpu;
	struct selection_hashes hashes;
};

/* There must be room for it. */
void selection_add_filter(struct selection *selection, struct label_filter filter);
/* What the filter of that name wants, or NULL if there is none. */
const char *selection_wanted(const struct selection *selection, const char *name);

/* Whether only samples that have the ids of a trace or a span can pass. */
bool selection_needs_ids(const struct selection *selection);

/* Whether samples of this recorded type are wanted. */
bool selection_has_type(const struct selection *selection, const char *type);
bool selection_has_labels(const struct selection *selection, const struct labels *labels);
/* The same for a process's labels. Filters on threads pass, since any of its threads might. */
bool selection_has_process(const struct selection *selection, const struct labels *labels);
/* Whether an event passes all but the filters on frames. */
bool selection_has_event(const struct selection *selection, const struct event *event);

static inline bool selection_has_cpu(const struct selection *selection, uint32_t cpu)
{
	return !selection->has_cpu || selection->cpu == cpu;
}

/* The filters on frames, as bits. A stack must pass each that is set, by any of its frames. */
enum {
	FRAME_TEST_BUILD_ID = 1,
	FRAME_TEST_FUNCTION = 2,
};

static inline unsigned int selection_frame_tests(const struct selection *selection)
{
	return (selection->build_id ? FRAME_TEST_BUILD_ID : 0) |
	       (selection->function ? FRAME_TEST_FUNCTION : 0);
}

/* Returns those of selection_frame_tests() that the frame passes. */
unsigned int selection_test_frame(const struct selection *selection, const struct frame *frame);
bool selection_has_stack(const struct selection *selection, const struct stack *stack);

/* The cgroup itself, or its ancestor, that has the selection's hash; else NULL. Free it. */
char *selection_find_hashed(const struct selection *selection, const char *cgroup);
