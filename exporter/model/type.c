#include "exporter/model/type.h"

#include <string.h>

size_t profile_type_n_parts(const struct profile_type *type)
{
	size_t count = 1;

	while (count < PROFILE_TYPE_MAX_PARTS && type->parts[count])
		count++;
	return count;
}

const char *profile_type_part(const struct profile_type *type, size_t index)
{
	return type->parts[index] ?: type->name;
}

bool profile_type_has_part(const struct profile_type *type, const char *name)
{
	for (size_t i = 0; i < profile_type_n_parts(type); i++)
		if (strcmp(profile_type_part(type, i), name) == 0)
			return true;
	return false;
}

const char *profile_unit_name(enum profile_unit unit)
{
	static const char *const names[] = {
		[UNIT_COUNT] = "count",
		[UNIT_NANOSECONDS] = "nanoseconds",
		[UNIT_BYTES] = "bytes",
	};

	return names[unit];
}
