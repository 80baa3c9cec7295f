/* An ELF file's bytes, by the addresses at which they are linked. */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "bpf/unwind/unwind_table.h"
#include "exporter/unwind/reader.h"

/* Real files have fewer than ten. Any more are ignored. */
#define IMAGE_MAX_SEGMENTS 32

struct machine {
	bool is_arm64;
	uint8_t sp;
	uint8_t slot_registers[UNWIND_SLOTS];
	uint8_t call_bytes; /* what a call pushes */
};

struct segment {
	struct reader bytes;
	uint64_t offset;
	bool executable;
};

struct image {
	Elf *elf;
	struct machine machine;
	uint64_t entry;
	uint64_t eh_frame_header; /* its address, or 0 */
	size_t n_segments;
	struct segment segments[IMAGE_MAX_SEGMENTS];
};

/* False unless the file is for x86-64 or arm64. The image borrows `elf` and needs no release. */
bool image_init(struct image *image, Elf *elf);

/*
 * Returns a reader from `address` to the end of its segment. It has `failed` set if there is none.
 */
struct reader image_at(const struct image *image, uint64_t address);

/* Returns a section's bytes, decompressed. The reader has `failed` set if there is none. */
struct reader image_section(const struct image *image, const char *name);

/* The executable sections, or segments if it has none, as struct segment in order of offset. */
GArray *image_list_code(const struct image *image);

/* The addresses of the functions in its symbol tables, in order. */
GArray *image_list_functions(const struct image *image);

/* The rule at a function's first instruction, if `pushed_bytes` more were on the stack. */
struct unwind_rule machine_entry_rule(const struct machine *machine, int32_t pushed_bytes);

/* Returns the slot of a DWARF register, or -1 if the unwinder does not track it. */
int machine_slot(const struct machine *machine, uint64_t number);
