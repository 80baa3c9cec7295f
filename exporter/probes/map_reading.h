/* Reads a whole BPF hash map, many entries to a system call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct map_reading {
	int fd;
	size_t key_bytes, value_bytes;
	bool emptying; /* deletes what it reads */
	void (*take)(void *context, const void *key, const void *value);
	void *context;
};

/* Returns 0 or a negative errno. */
int map_read(const struct map_reading *reading);
