/* Reads what a BPF iterator writes, a record at a time. */
#pragma once

#include <stddef.h>

/* Set `fd` alone, to the result of bpf_iter_create(). It stays the caller's to close. */
struct iterator_reading {
	int fd;
	size_t at, held;
	/*
	 * The iterator runs only until this buffer is full, so each record is fresh when it is
	 * used.
	 */
	char buffer[8192];
};

/*
 * Returns 1 for a record, 0 at the end, or a negative errno. A negative `fd` is returned as it is.
 */
int iterator_read(struct iterator_reading *reading, void *ret_record, size_t record_bytes);
