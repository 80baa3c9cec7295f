/* Looks up the profile types of all sources, whether or not this host records them. */
#pragma once

#include "exporter/model/type.h"

/* What a request shows by default, what stalls are part of, and the sum of the two. */
extern const struct profile_type cpu_type, offcpu_type, wall_type;
/* What explanations need besides. */
extern const struct profile_type blame_type, wakeups_type, host_type, memory_type, oom_type;
/* Where they send the user for memory that keeps growing. */
extern const struct profile_type inuse_type;

/* The order in which a user sees types: CPU time, other times, the rest, and hardware events. */
int profile_type_compare(const struct profile_type *a, const struct profile_type *b);

/* Every listed type in that order, ending with NULL. The caller frees only the array. */
const struct profile_type **profile_types_list(void);

/*
 * Returns whether some host could have a type of this name. If not, `ret` describes the counts of
 * a hardware event, since a history can hold one under any name. It borrows `name`.
 */
bool profile_type_find(const char *name, struct profile_type *ret);

/* The first type whose samples can have this reason, or NULL. */
const struct profile_type *profile_type_of_reason(const char *reason);
