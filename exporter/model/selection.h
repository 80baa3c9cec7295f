/* Which samples and events a request is about. */
#pragma once

#include "exporter/model/labels.h"
#include "exporter/model/type.h"

#define SELECTION_MAX_FILTERS 16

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
	const char *build_id; /* of any frame in the stack */
	bool has_cpu;
	uint32_t cpu;
	struct selection_hashes hashes;
};

/* There must be room for it. */
void selection_add_filter(struct selection *selection, struct label_filter filter);
/* What the filter of that name wants, or NULL if there is none. */
const char *selection_wanted(const struct selection *selection, const char *name);

/* Whether samples of this recorded type are wanted. */
bool selection_has_type(const struct selection *selection, const char *type);
bool selection_has_labels(const struct selection *selection, const struct labels *labels);

static inline bool selection_has_cpu(const struct selection *selection, uint32_t cpu)
{
	return !selection->has_cpu || selection->cpu == cpu;
}

/* Whether a frame with this build id passes that filter, which must be set. */
bool selection_has_build_id(const struct selection *selection, const char *build_id);

/* The cgroup itself, or its ancestor, that has the selection's hash; else NULL. Free it. */
char *selection_find_hashed(const struct selection *selection, const char *cgroup);
