/* Finds and parses the entries of .eh_frame and .debug_frame. */
#pragma once

#include <glib.h>

#include "exporter/unwind/image.h"

/* FDEs beyond this many are ignored. */
#define CFI_MAX_FUNCTIONS 4000000

/* A function that has an FDE. */
struct cfi_function {
	uint64_t start;
	uint32_t size;
	uint32_t offset : 31; /* of the FDE in its section */
	uint32_t in_debug_frame : 1;
};

struct cfi {
	struct reader eh_frame, debug_frame;
	GArray *functions; /* by address, and none overlaps another */
};

/* An FDE, with what it takes from its CIE. */
struct cfi_entry {
	uint64_t start, size;
	uint64_t code_alignment, data_alignment; /* the second is signed, in two's complement */
	uint64_t ra_register;
	uint8_t pointer_encoding;
	bool has_augmentation_data, is_signal_frame;
	struct reader initial_instructions, instructions;
};

/* Indexes the FDEs, and skips any that are damaged. */
void cfi_init(struct cfi *cfi, const struct image *image);
void cfi_clear(struct cfi *cfi);

/* Returns the element of a `struct cfi`'s `functions` that holds the address, or NULL. */
const struct cfi_function *cfi_find_function(const GArray *functions, uint64_t address);

bool cfi_read_entry(const struct cfi *cfi, const struct cfi_function *function,
		    struct cfi_entry *ret);

/* Reads a pointer in one of the DW_EH_PE encodings. */
uint64_t cfi_read_pointer(struct reader *reader, uint8_t encoding);
