/* Reads what a BPF iterator writes, a record at a time. */
#pragma once

#include <stddef.h>

/* Set `fd` alone, to the result of bpf_iter_create(). It stays the caller's to close. */
struct iterator_reading {
	int fd;
	size_t at, held;
	/* The iterator runs only until this is full, so no record is old when it is used. */
	char buffer[8192];
};

/* Returns 1, 0 at the end, or a negative errno: that of `fd` if it is one. */
int iterator_read(struct iterator_reading *reading, void *ret_record, size_t record_bytes);
