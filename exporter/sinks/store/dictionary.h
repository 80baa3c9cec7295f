/*
 * What the ids of a block stand for. The texts that it gives are valid UTF-8, and last as long as
 * it does. An id that is not there marks the database as damaged, and gives something harmless.
 */
#pragma once

#include "exporter/model/sample.h"
#include "exporter/sinks/store/table.h"

struct dictionary {
	struct database *database;
	struct table_reader tables[TABLE_KINDS];
	const char **strings; /* by id, once they have been checked */
	struct frame *frame;  /* the last one asked for */
	uint32_t max_lines;
	GHashTable *shared_frames; /* those that its stacks have, by id */
};

struct dictionary *dictionary_new(struct database *database);
void dictionary_free(struct dictionary *dictionary);
DEFINE_AUTO(struct dictionary, dictionary_free)

const char *dictionary_string(struct dictionary *dictionary, uint64_t id);

/* Where a frame gets its strings from. */
struct frame_texts {
	const char *(*of_id)(void *context, uint64_t id);
	const char *(*of_constant)(void *context, const char *text);
	void *context;
};

/* Returns a frame with no hash and no reference count, which is valid until the next call. */
const struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id,
				     const struct frame_texts *texts);
/* The type that an entry of TABLE_LABELS has, and its labels, which the caller releases. */
const char *dictionary_type(struct dictionary *dictionary, uint64_t id);
struct labels *dictionary_labels(struct dictionary *dictionary, uint64_t id);
/* pair(caller's node or 0, frame), where the caller's id is the lower. */
uint64_t dictionary_node(struct dictionary *dictionary, uint64_t id);
/* pair(labels, node) */
uint64_t dictionary_series(struct dictionary *dictionary, uint64_t id);
/* The stack that ends at a node, for the caller to release. */
struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node);
/* A series as a sample with no amounts, for the caller to clear. */
struct sample dictionary_sample(struct dictionary *dictionary, uint64_t series);
