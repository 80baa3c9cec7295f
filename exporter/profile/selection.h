/* Which samples a request is about. */
#pragma once

#include "exporter/profile/stack.h"

/* Views of the recorded types. */
#define TYPE_LOCK "lock"
#define TYPE_WALL "wall"

#define TYPE_FAULTS "faults"
#define TYPE_ALLOC "alloc" /* is recorded for one request, and never kept */

/* A sample must pass every filter that is set. The strings are borrowed. */
struct selection {
	const char *type;	  /* or NULL for the one that has `type_code` */
	const char *cgroup;	  /* a subtree, with no slash at its end: the root is "" */
	const char *unit;	  /* with its suffix or without */
	const char *pod_uid;	  /* without dashes */
	const char *container_id; /* or its beginning */
	const char *comm;
	const char *reason;
	const char *build_id; /* of any frame in the stack */
	/* A real name can look like a pasted one, so the value as it was given passes too. */
	const char *given_cgroup, *given_comm;
	bool has_pid, has_cpu;
	uint32_t pid, cpu;

	/* An id has no room for names, so it selects by these. */
	uint32_t type_code;
	enum {
		HASHED_NONE,
		HASHED_SUBTREE,
		HASHED_CGROUP
	} hashed;
	uint32_t cgroup_hash;
	const char *hashed_cgroup; /* the path that it stands for, if the request has said so */
};

/* Whether samples of this recorded type are wanted. */
bool selection_has_type(const struct selection *selection, const char *type);
/* Applies every filter but `build_id`. */
bool selection_has_labels(const struct selection *selection, const struct labels *labels);
/* The cgroup itself, or its ancestor, that has the selection's hash; else NULL. Free it. */
char *selection_find_hashed(const struct selection *selection, const char *cgroup);
/* Whether a frame with this build id passes that filter, which must be set. */
bool selection_has_build_id(const struct selection *selection, const char *build_id);

/* Whether a type's values are nanoseconds. */
bool type_is_time(const char *type);
/* The unit of its values, as pprof spells it. */
const char *type_unit(const char *type);
