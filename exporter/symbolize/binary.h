/* A mapped file inside the worker, with every source of names that it has. */
#pragma once

#include "exporter/model/stack.h"
#include "exporter/symbolize/debug_files.h"

/* The most functions that one address is shown to be inlined in. */
#define BINARY_MAX_LINES 32

/* Fills `ret_files` with descriptors of the files that may be the one described. */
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

/* The finder is asked when the first offset outside Go code is named. */
int binary_new(int fd, bool use_dwarf, struct debug_finder finder, struct binary **ret,
	       struct error *err);
void binary_free(struct binary *binary);
DEFINE_AUTO(struct binary, binary_free)

const char *binary_build_id(const struct binary *binary);

/* Whether the finder was asked for a file that it did not have. */
bool binary_lacks_debug_file(const struct binary *binary);

/* The frame's strings last until the next call. */
void binary_symbolize(struct binary *binary, uint64_t offset, struct binary_frame *ret);

/* Lets go of the pages of its files. They come back from the page cache when they are needed. */
void binary_release_pages(const struct binary *binary);
