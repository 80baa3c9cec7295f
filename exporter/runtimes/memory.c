#include "exporter/runtimes/memory.h"

#include <glib.h>
#include <unistd.h>

uint64_t memory_number(const struct memory *memory, uint64_t address, size_t size_bytes)
{
	uint64_t value = 0;

	return memory->read(memory->context, address, &value, size_bytes) == size_bytes ? value : 0;
}

bool memory_read_all(const struct memory *memory, uint64_t address, void *ret, size_t size_bytes)
{
	return memory->read(memory->context, address, ret, size_bytes) == size_bytes;
}

size_t memory_read_file(void *fd, uint64_t address, void *ret, size_t size_bytes)
{
	ssize_t n = pread(*(int *)fd, ret, size_bytes, address);

	return MAX(n, 0);
}
