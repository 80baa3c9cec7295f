/* The names of an assembly's methods, from its metadata (ECMA-335, partition II, 22 and 24). */
#pragma once

#include "exporter/unwind/reader.h"

#define METADATA_TABLES 64

struct metadata {
	struct reader strings;
	uint8_t heap_flags;
	uint32_t n_rows[METADATA_TABLES];
	struct reader tables[METADATA_TABLES]; /* as far as that of nested classes */
};

/* `root` begins with the signature BSJB. The result borrows its bytes. */
bool metadata_init(struct metadata *metadata, struct reader root);

/* For a row of the table of methods, from 1. Returns a name to be freed, or NULL. */
char *metadata_method_name(const struct metadata *metadata, uint32_t row);
