#include "exporter/stacks/walks.h"

#include <errno.h>
#include <unistd.h>

/* Once the waiting walks hold this much, a new one that lacks a table ends as broken. */
#define MAX_WAITING_BYTES (32 << 20)

struct walks {
	struct walk_tools tools;
	struct walk_ops ops;
	GHashTable *waiting; /* by trace */
	size_t waiting_bytes;
};

static bool find_file(void *context, uint64_t key, struct walk_file *ret)
{
	struct walk_tools *tools = context;
	struct file *file = file_cache_by_key(tools->files, key);
	const union unwind_block *table = file ? file_table(file) : NULL;

	if (!table)
		return false;
	file->used_ns = clock_monotonic_ns();
	*ret = (struct walk_file){ table, file->table_bytes, &file->interpreter, file->wants_user };
	return true;
}

static void request_file(void *context, const struct mapping *mapping,
			 const struct thread_state *thread)
{
	file_cache_request(((struct walk_tools *)context)->files, mapping, thread);
}

static bool file_is_loading(void *context, uint64_t key)
{
	return file_cache_expects(((struct walk_tools *)context)->files, key);
}

static bool find_mapping(void *context, const struct task_ref *task, uint64_t address,
			 struct mapping *ret)
{
	return probes_find_mapping(((struct walk_tools *)context)->probes, task, address, ret);
}

static size_t read_pages(void *context, const struct thread_state *thread, uint64_t address,
			 size_t count, GArray *pages)
{
	return process_reader_read_pages(((struct walk_tools *)context)->reader, thread, address,
					 count, pages);
}

static bool task_is_still(void *context, const struct task_ref *task, uint64_t switches)
{
	return probes_task_is_still(((struct walk_tools *)context)->probes, task, switches);
}

static void add_interpreted(void *context, const struct record_interpreted *record)
{
	symbolizer_add_interpreted(((struct walk_tools *)context)->symbolizer, record);
}

static bool knows_frame(void *context, uint64_t frame)
{
	return symbolizer_knows(((struct walk_tools *)context)->symbolizer, frame);
}

static const struct jit_layout *find_layout(void *context, const struct process_ref *process)
{
	return jit_layouts_find(((struct walk_tools *)context)->layouts, process);
}

static bool layout_is_expected(void *context, const struct process_ref *process)
{
	return jit_layouts_expects(((struct walk_tools *)context)->layouts, process);
}

struct walks *walks_new(const struct walk_tools *tools)
{
	struct walks *walks = g_new0(struct walks, 1);

	walks->tools = *tools;
	walks->ops = (struct walk_ops){
		.context = &walks->tools,
		.find_file = find_file,
		.request_file = request_file,
		.file_is_loading = file_is_loading,
		.find_mapping = find_mapping,
		.read_pages = read_pages,
		.task_is_still = task_is_still,
		.add_interpreted = add_interpreted,
		.knows_frame = knows_frame,
		.find_layout = find_layout,
		.layout_is_expected = layout_is_expected,
	};
	if (getentropy(&walks->ops.seed, sizeof(walks->ops.seed)) < 0)
		g_error("getentropy: %s", g_strerror(errno));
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

static bool is_waiting(struct walks *walks, const struct walk *walk)
{
	return file_is_loading(&walks->tools, walk->awaited_key) ||
	       (walk->awaits_layout && layout_is_expected(&walks->tools, &walk->thread.process));
}

/* Returns whether the walk has ended. */
static bool advance(struct walks *walks, struct walk *walk, bool may_wait)
{
	if (!walk_attempt(walk, &walks->ops, may_wait, walk->trace))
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
	walk_request_files(walk, &walks->ops);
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

	walk_attempt(g_hash_table_lookup(walks->waiting, trace), &walks->ops, false, so_far);
	return so_far;
}
