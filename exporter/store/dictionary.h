/*
 * What the ids of a block stand for. The texts that it gives are valid UTF-8, and last as long as
 * it does. An id that is not there marks the database as damaged, and gives something harmless.
 */
#pragma once

#include "exporter/profile/stack.h"
#include "exporter/store/table.h"

struct dictionary {
	struct database *database;
	struct table_reader tables[TABLE_KINDS];
	const char **strings; /* by id, once they have been checked */
	struct frame *frame;  /* the last one asked for */
	uint32_t max_lines;
};

struct dictionary *dictionary_new(struct database *database);
void dictionary_free(struct dictionary *dictionary);
DEFINE_AUTO(struct dictionary, dictionary_free)

const char *dictionary_string(struct dictionary *dictionary, uint64_t id);

/* A model with no hash, valid until the next call. `text` gives it the string of each id. */
const struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id,
				     const char *(*text)(void *context, uint64_t id),
				     void *context);
/* A model for labels_new(). Its CPU is 0: samples and stalls have their own. */
struct labels dictionary_labels(struct dictionary *dictionary, uint64_t id);
/* pair(caller's node or 0, frame), where the caller's id is the lower. */
uint64_t dictionary_node(struct dictionary *dictionary, uint64_t id);
/* pair(labels, node) */
uint64_t dictionary_series(struct dictionary *dictionary, uint64_t id);
/* The stack that ends at a node, for the caller to release. */
struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node);
