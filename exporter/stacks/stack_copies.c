#include "exporter/stacks/stack_copies.h"

/*
 * At most one copy is in progress for each CPU and type. If the ring buffer had no room for a
 * copy's end, the probe has counted that sample itself, and the next start replaces the copy.
 */
struct stack_copies {
	GHashTable *in_progress;
};

static void copy_free(gpointer data)
{
	walk_free(((struct stack_copy *)data)->walk);
	g_free(data);
}

struct stack_copies *stack_copies_new(void)
{
	struct stack_copies *copies = g_new(struct stack_copies, 1);

	copies->in_progress = g_hash_table_new_full(NULL, NULL, NULL, copy_free);
	return copies;
}

void stack_copies_free(struct stack_copies *copies)
{
	if (!copies)
		return;
	g_hash_table_unref(copies->in_progress);
	g_free(copies);
}

static struct stack_copy *copy_new(const struct record_copy_start *start)
{
	struct stack_copy *copy = g_new(struct stack_copy, 1);

	copy->origin = start->origin;
	copy->parts = start->parts;
	copy->walk = walk_new(&start->thread, start->origin.type);
	return copy;
}

bool stack_copies_add(struct stack_copies *copies, const struct record *record,
		      struct stack_copy *ret)
{
	gpointer key = GUINT_TO_POINTER(record->cpu * SAMPLE_TYPES + record->type);
	struct stack_copy *copy = g_hash_table_lookup(copies->in_progress, key);

	if (record->kind == RECORD_COPY_START) {
		g_hash_table_insert(copies->in_progress, key, copy_new((const void *)record));
		return false;
	}
	if (!copy)
		return false;

	if (record->kind == RECORD_COPY_MAPPING) {
		g_array_append_vals(copy->walk->mappings,
				    &((const struct record_copy_mapping *)record)->mapping, 1);
		return false;
	}
	if (record->kind == RECORD_COPY_PAGE) {
		g_array_append_vals(copy->walk->pages, record, 1);
		return false;
	}

	walk_set_interpreted(copy->walk, &((const struct record_copy_end *)record)->stack);
	*ret = *copy;
	copy->walk = NULL;
	g_hash_table_remove(copies->in_progress, key);
	return true;
}
