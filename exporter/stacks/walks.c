#include "exporter/stacks/walks.h"

/* A walk that would wait beyond this ends at once, as broken. */
#define MAX_WAITING_BYTES (32 << 20)

struct walks {
	struct walk_tools tools;
	GHashTable *waiting; /* by trace */
	size_t waiting_bytes;
};

struct walks *walks_new(const struct walk_tools *tools)
{
	struct walks *walks = g_new0(struct walks, 1);

	walks->tools = *tools;
	walks->waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)walk_free);
	return walks;
}

void walks_free(struct walks *walks)
{
	if (!walks)
		return;
	g_hash_table_unref(walks->waiting);
	g_free(walks);
}

static bool is_waiting(const struct walks *walks, const struct walk *walk)
{
	return file_is_coming(file_cache_by_key(walks->tools.files, walk->awaited_key));
}

/* Returns whether the walk has ended. */
static bool advance(struct walks *walks, struct walk *walk, bool may_wait)
{
	if (!walk_attempt(walk, &walks->tools, may_wait, walk->trace))
		return false;
	if (!may_wait && is_waiting(walks, walk))
		probes_count_limit(walks->tools.probes, LIMIT_STACK_COPIES);
	symbolizer_prepare(walks->tools.symbolizer, walk->trace);
	walks->waiting_bytes -= walk_size_bytes(walk);
	return true;
}

struct trace *walks_begin(struct walks *walks, struct walk *walk)
{
	struct trace *trace = trace_ref(walk->trace);

	walks->waiting_bytes += walk_size_bytes(walk);
	walk_request_files(walk, &walks->tools);
	if (advance(walks, walk, walks->waiting_bytes <= MAX_WAITING_BYTES))
		walk_free(walk);
	else
		g_hash_table_insert(walks->waiting, trace, walk);
	return trace;
}

static gboolean resume(gpointer trace G_GNUC_UNUSED, gpointer walk, gpointer walks)
{
	return !is_waiting(walks, walk) && advance(walks, walk, true);
}

void walks_resume(struct walks *walks)
{
	g_hash_table_foreach_remove(walks->waiting, resume, walks);
}

struct trace *walks_preview(struct walks *walks, struct trace *trace)
{
	struct trace *so_far = trace_new(trace->type);

	walk_attempt(g_hash_table_lookup(walks->waiting, trace), &walks->tools, false, so_far);
	return so_far;
}
