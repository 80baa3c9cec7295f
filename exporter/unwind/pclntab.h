/* Reads the table of functions that Go's linker writes for its runtime, as of Go 1.18 and 1.20. */
#pragma once

#include "exporter/unwind/image.h"

struct pclntab {
	uint64_t text; /* functions' offsets count from here */
	uint32_t n_functions;
	uint8_t quantum; /* instructions are multiples of this size */
	bool is_1_18;
	struct reader names, units, files, values, functions, function_data;
};

struct go_function {
	uint64_t start, end; /* the end is the next function's start */
	const char *name;
	uint32_t unit;
	uint32_t start_line; /* 0 before Go 1.20 */
	bool writes_sp;	     /* assembly whose stack pointer `frame_sizes` cannot follow */

	/* Tables of values by address; 0 if there is none. */
	uint32_t frame_sizes, files, lines, inline_indexes;
	struct reader inline_tree;
};

/* Goes through a table of values: `value` holds from `start` to `end`. */
struct go_values {
	struct reader encoded;
	uint8_t quantum;
	bool has_begun;
	uint64_t start, end;
	int32_t value;
};

/* False, with no functions, unless the image is a Go program with such a table. */
bool pclntab_init(struct pclntab *table, const struct image *image);

uint64_t pclntab_function_start(const struct pclntab *table, uint32_t index);
bool pclntab_function(const struct pclntab *table, uint32_t index, struct go_function *ret);

/* "" if there is none. */
const char *pclntab_name(const struct pclntab *table, uint32_t offset);

/* Stands before the first value. */
struct go_values go_values_begin(const struct pclntab *table, const struct go_function *function,
				 uint32_t offset);
bool go_values_next(struct go_values *values);
