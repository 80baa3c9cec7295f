/*
 * A block's strings, frames, nodes and label sets, each read when it is first asked for, and owned
 * by the dictionary. An id that is not there marks the database as damaged.
 */
#pragma once

#include "exporter/profile/stack.h"
#include "exporter/store/database.h"

struct dictionary {
	struct database *database;
	/* By id, and as long as the tables are. */
	GPtrArray *strings, *frames, *labels;
	uint64_t *nodes;
	uint32_t n_nodes;
};

struct dictionary *dictionary_new(struct database *database);
void dictionary_free(struct dictionary *dictionary);
DEFINE_AUTO(struct dictionary, dictionary_free)

/* "" after damage. */
const char *dictionary_string(struct dictionary *dictionary, uint64_t id);
/* NULL after damage. */
struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id);
/* Their CPU is 0: samples and stalls have their own. */
struct labels *dictionary_labels(struct dictionary *dictionary, uint64_t id);
/* pair(caller's node or 0, frame), where the caller's id is the lower. 0 after damage. */
uint64_t dictionary_node(struct dictionary *dictionary, uint64_t id);
/* The stack that ends at a node, for the caller to release. NULL after damage. */
struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node);
