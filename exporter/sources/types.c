#include "exporter/sources/types.h"

#include <glib.h>
#include <string.h>

#include "exporter/model/reason.h"

const struct profile_type cpu_type = {
	.name = "cpu",
	.unit = UNIT_NANOSECONDS,
	.is_periodic = true,
};

const struct profile_type offcpu_type = {
	.name = "offcpu",
	.unit = UNIT_NANOSECONDS,
	.is_in_scheduler = true,
	.reasons = reason_names,
};

static const struct profile_type lock_type = {
	.name = "lock",
	.unit = UNIT_NANOSECONDS,
	.parts = { "offcpu" },
	.only_reason = "lock",
};

const struct profile_type wall_type = {
	.name = "wall",
	.unit = UNIT_NANOSECONDS,
	.parts = { "cpu", "offcpu" },
};

const struct profile_type faults_type = {
	.name = "faults",
	.reasons = (const char *[]){ [FAULT_MINOR] = "minor", [FAULT_MAJOR] = "major", NULL },
};

/* Tools know allocations by the names in Go's profiles. */
const struct profile_type alloc_type = {
	.name = "alloc",
	.unit = UNIT_BYTES,
	.is_on_request = true,
	.value_name = "alloc_space",
	.objects_name = "alloc_objects",
};

const struct profile_type *const profile_types[] = {
	&cpu_type, &offcpu_type, &lock_type, &wall_type, &faults_type, &alloc_type, NULL,
};

/* Events are perf's generic ones, or have a colon. */
static bool find_event(const char *name, struct profile_type *ret)
{
	static const char *const generic[] = {
		"cycles",	    "instructions", "branches",	  "branch-misses",
		"cache-references", "cache-misses", "ref-cycles", NULL,
	};

	*ret = (struct profile_type){
		.name = name,
		.is_hardware = true,
		.ratio_type = g_str_equal(name, "cycles") ? "instructions" : NULL,
	};
	return g_strv_contains(generic, name) || strchr(name, ':');
}

bool profile_type_find(const char *name, struct profile_type *ret)
{
	for (const struct profile_type *const *type = profile_types; *type; type++)
		if (g_str_equal((*type)->name, name)) {
			*ret = **type;
			return true;
		}
	return find_event(name, ret);
}

const struct profile_type *profile_type_of_reason(const char *reason)
{
	for (const struct profile_type *const *type = profile_types; *type; type++)
		if ((*type)->reasons && g_strv_contains((*type)->reasons, reason))
			return *type;
	return NULL;
}
