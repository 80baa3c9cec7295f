/*
 * A symbolized frame.
 *
 * Frames, stacks and label sets are immutable and reference counted, so any thread may hold one.
 * Their `_hash` and `_equal` functions go by content and fit GHashTable. Their constructors copy
 * all strings as valid UTF-8, and their `_unref` functions accept NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"
#include "exporter/model/text.h"

/* A frame's kind is one of these, or else the name that a runtime gives to its own frames. */
#define FRAME_KIND_NATIVE "native"
#define FRAME_KIND_KERNEL "kernel"
#define FRAME_KIND_MARKER "marker" /* no code, but a remark such as FRAME_BROKEN */

/* The markers at the roots of stacks that did not reach their thread's first function. */
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_BROKEN "[broken]"

struct frame_line {
	const char *function; /* demangled; never empty */
	const char *file;     /* "" if unknown */
	uint32_t line;	      /* 0 if unknown */
	uint32_t start_line;  /* of the function; 0 if unknown */
};

struct frame {
	uint64_t hash;
	const char *kind;
	/* The file's path as its process saw it, a name in brackets if it has none, or "". */
	const char *mapping;
	const char *build_id;	   /* in hex, or "" */
	uint64_t offset;	   /* in the file; 0 where the name says it all, as in the kernel */
	uint32_t n_lines;	   /* at least 1 */
	struct frame_line lines[]; /* the innermost inlined function first, the real one last */
};

/* Without its strings. */
static inline size_t frame_size(uint32_t n_lines)
{
	return sizeof(struct frame) + n_lines * sizeof(struct frame_line);
}

struct frame *frame_new(const char *kind, const char *mapping, const char *build_id,
			uint64_t offset, const struct frame_line *lines, uint32_t n_lines);
struct frame *frame_new_marker(const char *name);
struct frame *frame_ref(struct frame *frame);
void frame_unref(struct frame *frame);
guint frame_hash(gconstpointer frame);
gboolean frame_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct frame, frame_unref)

/* Whether both are in one function, at whatever instruction, and whatever is inlined there. */
bool frame_same_function(const struct frame *a, const struct frame *b);

/* The kinds of frame that a flame graph tells apart by their colours. */
enum code_kind {
	CODE_NATIVE,
	CODE_KERNEL,
	CODE_INTERPRETED, /* or compiled just in time */
	CODE_OTHER,	  /* not code: the root, a group, or a mark such as FRAME_BROKEN */
};

enum code_kind code_kind_of(const struct frame *frame);
const char *code_kind_name(enum code_kind kind);
