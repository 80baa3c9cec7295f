/* A ReadyToRun image's two tables that lead from a method to its first piece of code. */
#pragma once

#include "exporter/unwind/reader.h"

/* The code is a method's, but this assembly's metadata does not say whose. */
#define METHOD_UNKNOWN UINT32_MAX

/* For each piece of code: the row of the method that begins there, or 0. */
struct entry_points {
	uint32_t *methods;
	uint32_t n_pieces;
};

/* Each takes the table's offset in the file, and returns false if the table is damaged. */
bool entry_points_add_plain(struct entry_points *points, struct reader file, uint64_t offset);
bool entry_points_add_generic(struct entry_points *points, struct reader file, uint64_t offset);
