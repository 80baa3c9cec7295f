/*
 * HotSpot describes its own structures for debuggers, in tables that libjvm.so exports. This reads
 * them from a process, whose memory is hostile, so everything has a limit.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/cleanup.h"
#include "exporter/runtimes/memory.h"

struct vm_structs;

/* `base` is where the library's first mapping begins. The tables may turn out empty. */
struct vm_structs *vm_structs_read(const struct memory *memory, uint64_t base);
void vm_structs_free(struct vm_structs *structs);
DEFINE_AUTO(struct vm_structs, vm_structs_free)

struct vm_entry {
	uint64_t value;	    /* a field's offset or static address, a type's size, or a constant */
	unsigned int width; /* of a field that is a number or a pointer */
};

/* A field is TYPE::FIELD, a type is its name, and so is a constant. Returns NULL if it is absent.
 */
const struct vm_entry *vm_structs_find(const struct vm_structs *structs, const char *name);
