/*
 * Finds the offsets of fields in the type descriptors that Go's compiler writes for its runtime.
 * Stripped programs have them too. Only workers call this.
 */
#pragma once

#include "exporter/unwind/pclntab.h"

struct go_field {
	const char *type; /* a struct, such as "runtime.g" */
	const char *name;
	uint16_t *ret_offset;
};

/* Returns whether it found them all. The fields of one type must be next to each other. */
bool go_types_find_fields(const struct pclntab *table, const struct image *image,
			  const struct go_field *fields, size_t n_fields);
