#include "exporter/stacks/runtime_threads.h"

#include "exporter/base/clock.h"
#include "exporter/runtimes/runtime.h"

#define REST_FACTOR 1000
#define MAX_REST_NS (60 * NS_PER_SECOND)
#define NAMES_MAX_AGE_NS (9 * NS_PER_SECOND)
#define OWNERS_MAX_AGE_NS (500 * NS_PER_MS)

struct process {
	GHashTable *threads; /* see process_reader_list_threads() */
	int64_t listed_ns;
	int64_t rested_ns; /* when its listings so far will have been paid for */
};

struct runtime_threads {
	const struct jit_layouts *layouts;
	struct process_reader *reader;
	GHashTable *processes; /* by pid */
};

static void process_free(gpointer data)
{
	g_clear_pointer(&((struct process *)data)->threads, g_hash_table_unref);
	g_free(data);
}

struct runtime_threads *runtime_threads_new(const struct jit_layouts *layouts,
					    struct process_reader *reader)
{
	struct runtime_threads *threads = g_new(struct runtime_threads, 1);

	*threads =
		(struct runtime_threads){ layouts, reader,
					  g_hash_table_new_full(NULL, NULL, NULL, process_free) };
	return threads;
}

void runtime_threads_free(struct runtime_threads *threads)
{
	g_hash_table_unref(threads->processes);
	g_free(threads);
}

static const struct runtime_thread *listed(const struct process *process, uint32_t tid)
{
	return process->threads ? g_hash_table_lookup(process->threads, GUINT_TO_POINTER(tid)) :
				  NULL;
}

/* Lists its threads again if they are older than that or lack this one, and it may. */
static const struct process *refresh(struct runtime_threads *threads, const struct origin *thread,
				     int64_t max_age_ns)
{
	struct process_ref ref;
	const struct jit_layout *layout = jit_layouts_of_pid(threads->layouts, thread->pid, &ref);

	if (!layout)
		return NULL;

	struct process *process =
		g_hash_table_lookup(threads->processes, GUINT_TO_POINTER(thread->pid));
	int64_t now_ns = clock_monotonic_ns();

	if (!process) {
		process = g_new0(struct process, 1);
		g_hash_table_insert(threads->processes, GUINT_TO_POINTER(thread->pid), process);
	}
	/* It may run ahead by so much, so that a few listings can be close together. */
	if (process->rested_ns - now_ns > NAMES_MAX_AGE_NS ||
	    (now_ns - process->listed_ns <=
	     (listed(process, thread->tid) ? max_age_ns : OWNERS_MAX_AGE_NS)))
		return process;

	GHashTable *found = process_reader_list_threads(threads->reader, &ref, layout);

	process->rested_ns = MAX(process->rested_ns, now_ns) +
			     MIN(REST_FACTOR * (clock_monotonic_ns() - now_ns), MAX_REST_NS);
	/* A process that has just exited still has samples to come. */
	if (found && g_hash_table_size(found)) {
		g_clear_pointer(&process->threads, g_hash_table_unref);
		process->threads = g_steal_pointer(&found);
		process->listed_ns = now_ns;
	}
	g_clear_pointer(&found, g_hash_table_unref);
	return process;
}

const char *runtime_threads_name(struct runtime_threads *threads, const struct origin *thread)
{
	/* A runtime need not tell the kernel the name of a thread that it did not start. */
	bool is_unnamed = thread->tid != thread->pid && g_str_equal(thread->thread, thread->comm);

	if (!is_unnamed && strlen(thread->thread) < COMM_BYTES - 1)
		return thread->thread;

	const struct process *process = refresh(threads, thread, NAMES_MAX_AGE_NS);
	const struct runtime_thread *known = process ? listed(process, thread->tid) : NULL;

	if (known && is_unnamed && known->name[0])
		return known->name;
	/* The kernel's name shows whether the thread has been renamed since, or the read was torn.
	 */
	return known && g_str_has_prefix(known->name, thread->thread) ? known->name :
									thread->thread;
}

uint32_t runtime_threads_lock_owner(struct runtime_threads *threads, const struct origin *thread)
{
	int64_t now_ns = clock_monotonic_ns();
	const struct process *process = refresh(threads, thread, OWNERS_MAX_AGE_NS);
	const struct runtime_thread *known = process ? listed(process, thread->tid) : NULL;

	return known && now_ns - process->listed_ns <= OWNERS_MAX_AGE_NS ? known->lock_owner_tid :
									   0;
}

static gboolean has_no_layout(gpointer pid, gpointer process G_GNUC_UNUSED, gpointer threads)
{
	return !jit_layouts_of_pid(((struct runtime_threads *)threads)->layouts,
				   GPOINTER_TO_UINT(pid), &(struct process_ref){});
}

void runtime_threads_tick(struct runtime_threads *threads)
{
	g_hash_table_foreach_remove(threads->processes, has_no_layout, threads);
}
