/* Looks names up in one JVM's tables, and remembers whether any was missing. */
#pragma once

#include "exporter/runtimes/java/vm_structs.h"

struct jvm {
	const struct memory *memory;
	const struct vm_structs *structs;
	const char *missing; /* the first name that it needed and did not find */
};

static inline bool jvm_has(const struct jvm *jvm, const char *name)
{
	return vm_structs_find(jvm->structs, name);
}

static inline struct vm_entry jvm_need(struct jvm *jvm, const char *name)
{
	const struct vm_entry *entry = vm_structs_find(jvm->structs, name);

	if (!entry)
		jvm->missing = jvm->missing ?: name;
	return entry ? *entry : (struct vm_entry){};
}

static inline uint64_t jvm_value(struct jvm *jvm, const char *name)
{
	return jvm_need(jvm, name).value;
}

/* The name that newer versions have, if this one has it. */
static inline const char *jvm_either(const struct jvm *jvm, const char *newer, const char *older)
{
	return jvm_has(jvm, newer) ? newer : older;
}

/* Reads a field of the object at that address, or a static one if that is 0. */
static inline uint64_t jvm_read(struct jvm *jvm, uint64_t object, const char *name)
{
	struct vm_entry entry = jvm_need(jvm, name);

	return memory_number(jvm->memory, object + entry.value, MIN(entry.width, sizeof(uint64_t)));
}
