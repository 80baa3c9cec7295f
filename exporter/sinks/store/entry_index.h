/*
 * Numbers strings of bytes 1, 2, 3... in the order of their first appearance. It keeps a copy of
 * each and compares that, so the hash only says where to look.
 */
#pragma once

#include <glib.h>

#include "exporter/base/numbering.h"

struct entry_index {
	struct numbering numbers; /* by the hash, or by the next free value above it */
	GByteArray *bytes;
	GArray *ends; /* uint32_t: of each number's bytes, from 0 */
};

void entry_index_init(struct entry_index *index);
void entry_index_clear(struct entry_index *index);

/* Returns the entry's number, which is the next one if it is new. Equal entries have one `hash`. */
uint32_t entry_index_number(struct entry_index *index, uint64_t hash, const void *entry,
			    size_t size_bytes);
