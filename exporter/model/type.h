/*
 * A profile type: all that the recorder, the queries and the formats need to know of one kind of
 * sample. Each source describes its own. Samples and the history know a type by its name alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum profile_unit {
	UNIT_COUNT,
	UNIT_NANOSECONDS,
	UNIT_BYTES,
};

#define PROFILE_TYPE_MAX_PARTS 4

struct profile_type {
	const char *name; /* as in type= */
	enum profile_unit unit;

	/* A clock takes its samples, at --profile.frequency or at the hz= of a request. */
	bool is_periodic;
	/* It is recorded only for one request, about some processes, and is never kept. */
	bool is_on_request;
	/* It is a measure that explanations need, and has no code in its stacks. */
	bool is_measure;
	/* A sample's value is an amount times the seconds that it lasted, and a reply has the mean.
	 */
	bool is_level;
	/* Only some hosts' hardware has it. */
	bool is_hardware;
	/* Its stacks are taken inside the scheduler, whose own frames are left out. */
	bool is_in_scheduler;

	/* The values of its samples' `reason`, as its probe numbers them. The last is NULL. */
	const char *const *reasons;

	/* A view has no samples of its own. It shows those of its parts, or of one reason there. */
	const char *parts[PROFILE_TYPE_MAX_PARTS];
	const char *only_reason;

	/* Optional. pprof's names for its values, and for the objects that its samples count. */
	const char *value_name, *objects_name;
	/* Optional. The type that a table of functions shows per unit of this one. */
	const char *ratio_type;
};

/* The number of recorded types that it is made of, which is 1 unless it is a view. */
size_t profile_type_n_parts(const struct profile_type *type);
const char *profile_type_part(const struct profile_type *type, size_t index);
/* Whether it shows the samples of the recorded type `name`. */
bool profile_type_has_part(const struct profile_type *type, const char *name);

/* As pprof spells it. */
const char *profile_unit_name(enum profile_unit unit);
