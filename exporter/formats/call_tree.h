/* A profile as a flame graph draws it: one node for each path of function names. */
#pragma once

#include "exporter/formats/notes.h"

/* The name of the row that sums the callees for which the tree had no room. */
#define FRAME_PRUNED "[pruned]"

struct call_function {
	const char *name;
	const char *mapping; /* the first in which it was seen, unless the shape splits files */
	enum code_kind kind;
	uint32_t index; /* in the tree's `functions` */
};

struct call_amount {
	int64_t value;
	int64_t base; /* scaled to the profile's length; 0 without a base */
};

/* A node's width. It includes the base, so that code which no longer runs still shows. */
static inline int64_t call_weight(struct call_amount amount)
{
	return amount.value + amount.base;
}

/* A difference in the profile's unit, as one word with a sign: "+1.25s". */
char *change_text(const struct profile *profile, double change);

struct call_row {
	const struct call_function *function;
	uint32_t level;
	struct call_amount total, self;
};

struct call_tree {
	GPtrArray *functions; /* struct call_function: those that the rows use */
	GArray *rows;	      /* struct call_row: depth first from one root, callees by name */
	bool pruned;
};

/* Keeps the heaviest nodes, in at most `max_rows` rows. Borrows the names from `answer`. */
struct call_tree *call_tree_new(const struct profile_answer *answer, uint32_t max_rows);
void call_tree_free(struct call_tree *tree);
DEFINE_AUTO(struct call_tree, call_tree_free)
