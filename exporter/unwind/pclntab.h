/* Reads the table of functions that Go's linker writes for its runtime, as of Go 1.18 and 1.20. */
#pragma once

#include "exporter/unwind/image.h"

struct pclntab {
	uint64_t text; /* functions' offsets count from here */
	uint32_t n_functions;
	uint8_t quantum; /* instructions are multiples of this size */
	bool is_1_18;
	struct reader names, units, files, values, functions;
	struct reader function_data; /* failed if it was not found */
	uint64_t types;		     /* the offsets in type descriptors count from here */
	uint64_t variables_start, variables_end;
};

struct go_function {
	uint64_t start, end; /* the end is the next function's start */
	const char *name;
	uint32_t unit;
	uint32_t start_line; /* 0 before Go 1.20 */
	bool writes_sp;	     /* assembly whose stack pointer `frame_sizes` cannot follow */

	/* The offsets of its PC-value tables, each 0 if there is none. */
	uint32_t frame_sizes, files, lines, inline_indexes;
	struct reader inline_tree;
};

struct go_inlined_call {
	const char *name;    /* of the function that is called */
	uint64_t address;    /* of an instruction that has the line of the call */
	uint32_t start_line; /* 0 before Go 1.20 */
};

/* An iterator over a PC-value table: `value` holds from `start` to `end`. */
struct go_values {
	struct reader encoded;
	uint8_t quantum;
	bool has_begun;
	uint64_t start, end;
	int32_t value;
};

/* Whether Go built the image. */
bool pclntab_is_expected(const struct image *image);

/* False, with no functions, unless the image is a Go program with such a table. */
bool pclntab_init(struct pclntab *table, const struct image *image);

/* Reads pointers as they are in a program that is loaded at its linked address. */
bool pclntab_read_pointers(const struct image *image, uint64_t address, uint64_t *ret,
			   size_t count);

uint64_t pclntab_function_start(const struct pclntab *table, uint32_t index);
bool pclntab_function(const struct pclntab *table, uint32_t index, struct go_function *ret);

/* "" if there is none. */
const char *pclntab_name(const struct pclntab *table, uint32_t offset);

/* Returns an iterator that is positioned before the first value. */
struct go_values go_values_begin(const struct pclntab *table, const struct go_function *function,
				 uint32_t offset);
bool go_values_next(struct go_values *values);

/* Returns -1 if the PC-value table at `offset` has no value for the address. */
int32_t pclntab_value(const struct pclntab *table, const struct go_function *function,
		      uint32_t offset, uint64_t address);

/* `index` is a value of the function's `inline_indexes`. */
bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
			  int64_t index, struct go_inlined_call *ret);
