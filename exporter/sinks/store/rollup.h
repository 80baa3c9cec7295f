/* Coarser windows, which let a long range read few rows, and outlive the fine ones. */
#pragma once

#include "exporter/model/window.h"
#include "exporter/sinks/store/database.h"

/* Level 0 is the windows as they were recorded, 1 has ten minutes, and 2 an hour. */
#define COARSEST_LEVEL 2

/* Writes the coarser windows that the window of `span`, just written, completes. */
void roll_up_after(struct database *database, struct span span);

/* What is left of a block as it ages. */
enum block_state {
	BLOCK_FULL,
	BLOCK_COARSE, /* no windows of level 0, but for the pinned ones */
	BLOCK_PINNED, /* nothing but what is pinned */
	BLOCK_GONE,
};

/* Whether `pins`, an array of `struct span`, would keep any of `span`. */
bool pins_overlap(const GArray *pins, struct span span);

/* Writes what `state` keeps of a block to a new file, at most a little larger than the old. */
int block_thin(const char *path, const char *new_path, enum block_state state, const GArray *pins,
	       struct error *err);

/* From the start of a block's first window to the end of its last. */
struct span block_span(struct database *database);
