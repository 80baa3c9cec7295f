#include "exporter/sources/types.h"

#include "exporter/sources/source.h"

static int rank_of(const struct profile_type *type)
{
	if (type->is_periodic)
		return 0;
	if (type->unit == UNIT_NANOSECONDS)
		return 1;
	return type->is_hardware ? 3 : 2;
}

int profile_type_compare(const struct profile_type *a, const struct profile_type *b)
{
	return rank_of(a) - rank_of(b);
}

static int compare_pointed(gconstpointer a, gconstpointer b)
{
	return profile_type_compare(*(const struct profile_type *const *)a,
				    *(const struct profile_type *const *)b);
}

const struct profile_type **profile_types_list(void)
{
	GArray *types = g_array_new(true, false, sizeof(const struct profile_type *));

	for (const struct source *const *source = source_table; *source; source++)
		for (const struct profile_type *const *type = (*source)->types; *type; type++)
			g_array_append_vals(types, type, 1);
	g_array_sort(types, compare_pointed); /* a stable sort */
	return (const struct profile_type **)g_array_free(types, false);
}

bool profile_type_find(const char *name, struct profile_type *ret)
{
	for (const struct source *const *source = source_table; *source; source++)
		for (const struct profile_type *const *type = (*source)->types; *type; type++)
			if (g_str_equal((*type)->name, name)) {
				*ret = **type;
				return true;
			}

	*ret = (struct profile_type){ .name = name, .is_hardware = true };
	for (const struct source *const *source = source_table; *source; source++)
		if ((*source)->find_type && (*source)->find_type(name, ret))
			return true;
	return false;
}

const struct profile_type *profile_type_of_reason(const char *reason)
{
	for (const struct source *const *source = source_table; *source; source++)
		for (const struct profile_type *const *type = (*source)->types; *type; type++)
			if ((*type)->reasons && g_strv_contains((*type)->reasons, reason))
				return *type;
	return NULL;
}
