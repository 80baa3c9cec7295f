/* Where the symbolizer gets the symbols of mapped files. file_symbols.h has the daemon's source. */
#pragma once

#include "exporter/model/frame.h"

/* Takes over the reference to `frame`. */
typedef void symbol_callback(void *context, uint64_t raw, struct frame *frame);

/* Each function gets `context` first. A raw frame is a file's id and an offset in that file. */
struct symbol_source {
	void *context;

	/* Returns whether the symbol is on its way. Asking for it again meanwhile costs nothing. */
	bool (*request)(void *context, uint64_t raw);
	/* Starts the lookups that have been requested. It may hold some back unless they are
	 * awaited. */
	void (*send)(void *context, bool are_awaited);
	/* Calls `found` for each symbol that has arrived. */
	void (*receive)(void *context, int64_t now_ns, symbol_callback *found, void *found_context);

	/* Returns NULL if the file has been forgotten. */
	const char *(*file_path)(void *context, uint32_t file_id);
	/* How many files have been forgotten since the start. */
	uint64_t (*count_forgotten)(void *context);
};
