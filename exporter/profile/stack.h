/*
 * Named frames, stacks and label sets: what a sample is made of once it has left the unwinder.
 *
 * Each is immutable and reference counted, so any thread may hold one. Each carries a hash of its
 * content, and has `_hash` and `_equal` functions that fit GHashTable and go by content. All
 * strings are valid UTF-8: the constructors copy them and mend those that are not.
 * The `_unref` functions accept NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/cleanup.h"

#define KERNEL_MAPPING "[kernel.kallsyms]"

/* The root frames of stacks that did not reach their thread's root. They have no mapping. */
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_BROKEN "[broken]"

/* 64-bit FNV-1a. Profile ids hold it, so it never changes. */
uint64_t text_hash(const char *text);

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

struct frame_line {
	const char *function; /* demangled; never empty */
	const char *file;     /* "" if unknown */
	uint32_t line;	      /* 0 if unknown */
	uint32_t start_line;  /* of the function; 0 if unknown */
};

struct frame {
	uint64_t hash;
	const char *mapping;  /* the file's path as its process saw it, KERNEL_MAPPING, or "" */
	const char *build_id; /* in hex, or "" */
	uint64_t offset;      /* in the file; 0 where the name says it all, as in the kernel */
	uint32_t n_lines;     /* at least 1 */
	struct frame_line lines[]; /* the innermost inlined function first, the real one last */
};

/* Without its texts. */
static inline size_t frame_size(uint32_t n_lines)
{
	return sizeof(struct frame) + n_lines * sizeof(struct frame_line);
}

struct frame *frame_new(const char *mapping, const char *build_id, uint64_t offset,
			const struct frame_line *lines, uint32_t n_lines);
/* A frame that is only a function's name. */
struct frame *frame_new_named(const char *mapping, const char *function);
struct frame *frame_ref(struct frame *frame);
void frame_unref(struct frame *frame);
guint frame_hash(gconstpointer frame);
gboolean frame_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct frame, frame_unref)

struct stack {
	uint64_t hash;
	uint32_t n_frames;	/* at least 1 */
	struct frame *frames[]; /* the leaf first: kernel frames, then user frames */
};

/* Takes references of its own to the frames. */
struct stack *stack_new(struct frame *const *frames, uint32_t n_frames);
/* Takes over the caller's. */
struct stack *stack_new_take(struct frame *const *frames, uint32_t n_frames);
struct stack *stack_ref(struct stack *stack);
void stack_unref(struct stack *stack);
guint stack_hash(gconstpointer stack);
gboolean stack_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct stack, stack_unref)

/* The types that are recorded. `lock` and `wall` are views of these. */
#define TYPE_CPU "cpu"
#define TYPE_OFFCPU "offcpu"

struct labels {
	uint64_t hash;
	uint64_t hash_without_cpu;
	const char *type;
	const char *cgroup;
	const char *comm; /* the process's name */
	const char *thread;
	const char *reason; /* "" on the CPU */
	uint32_t pid;
	uint32_t cpu; /* for a wait, where the thread ran next, or last if it is still waiting */
};

/* Copies `model`, whose hashes are ignored and whose NULL strings count as "". */
struct labels *labels_new(const struct labels *model);
struct labels *labels_ref(struct labels *labels);
void labels_unref(struct labels *labels);
guint labels_hash(gconstpointer labels);
gboolean labels_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct labels, labels_unref)
