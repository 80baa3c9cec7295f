/* A process's memory, which is hostile. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct memory {
	/* Returns how many bytes it has read, which can be fewer at the end of a mapping. */
	size_t (*read)(void *context, uint64_t address, void *ret, size_t size_bytes);
	void *context;
};

/* An unsigned number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t memory_number(const struct memory *memory, uint64_t address, size_t size_bytes);

bool memory_read_all(const struct memory *memory, uint64_t address, void *ret, size_t size_bytes);

/* A `read` whose context points to a descriptor of /proc/PID/mem. It can block. */
size_t memory_read_file(void *fd, uint64_t address, void *ret, size_t size_bytes);
