/* Unwind rules for Go functions, from the sizes of their frames. */
#pragma once

#include "exporter/unwind/pclntab.h"
#include "exporter/unwind/rows.h"

/* Offsets in the Go runtime's structures that the unwinder needs. They change between releases. */
struct go_layout {
	int16_t m_curg;	    /* 0 if it was not found */
	int16_t g_sched_lr; /* on arm64 */
};

struct go_layout go_find_layout(const struct pclntab *table, const struct image *image);

/* A function that C calls saves C's registers, and Go's table does not say where. */
bool go_is_called_from_c(const struct go_function *function);

/* Adds rows from the function's start on, and returns where they end. */
uint64_t go_add_rows(const struct pclntab *table, const struct go_layout *layout,
		     const struct go_function *function, const struct image *image,
		     struct rows *rows);
