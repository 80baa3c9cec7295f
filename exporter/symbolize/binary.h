/* An ELF file in the worker, with all its sources of symbols: Go's tables, symbol tables, DWARF. */
#pragma once

#include "exporter/model/stack.h"
#include "exporter/symbolize/debug_files.h"

/* The longest chain of inlined functions that one address is given. */
#define BINARY_MAX_LINES 32

/* Fills `ret_files` with descriptors of the candidates for the debug file in the query. */
struct debug_finder {
	void (*find)(void *context, const struct debug_query *query, struct message *ret_files);
	void *context;
};

struct binary_frame {
	uint64_t start; /* the offset by which a function that has no name is known */
	size_t n_lines; /* at least 1 */
	struct frame_line lines[BINARY_MAX_LINES]; /* the last one's function may be NULL */
};

struct binary;

/* The finder is called when the first offset outside Go code is symbolized. */
int binary_new(int fd, bool use_dwarf, struct debug_finder finder, struct binary **ret,
	       struct error *err);
void binary_free(struct binary *binary);
DEFINE_AUTO(struct binary, binary_free)

const char *binary_build_id(const struct binary *binary);

/* Whether a debug file was looked for and not found. */
bool binary_lacks_debug_file(const struct binary *binary);

/* The frame's strings last until the next call. */
void binary_symbolize(struct binary *binary, uint64_t offset, struct binary_frame *ret);

/* Releases its files' resident pages. They come back from the page cache when needed. */
void binary_release_pages(const struct binary *binary);
