/* Every profile type, whether or not this host records it. */
#pragma once

#include "exporter/model/type.h"

/* What a request shows by default, what stalls are part of, and the sum of the two. */
extern const struct profile_type cpu_type, offcpu_type, wall_type;
extern const struct profile_type faults_type, alloc_type;

/* All but the PMU's events, of which there is no list. Ends with NULL. */
extern const struct profile_type *const profile_types[];

/*
 * Returns whether some host could have a type of this name. If not, `ret` describes plain counts,
 * since a history may still hold such a type. It borrows `name`.
 */
bool profile_type_find(const char *name, struct profile_type *ret);

/* The first type whose samples can have this reason, or NULL. */
const struct profile_type *profile_type_of_reason(const char *reason);
