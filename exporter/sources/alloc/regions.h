/* The anonymous mappings that processes have made, less whatever parts they have unmapped. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/alloc/alloc.h"

#define MAX_REGIONS 65536

GTree *regions_new(void);
/* Returns false if there was no room for the change's block. */
bool regions_apply(GTree *regions, const struct region_change *change, uint64_t page_bytes);

/* `block` has its first size, and weighs only the part that is left. */
typedef void region_visitor(void *context, const struct place *place,
			    const struct held_block *block);
void regions_visit(GTree *regions, region_visitor *visit, void *context);
