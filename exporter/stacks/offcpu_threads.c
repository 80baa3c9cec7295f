#include "exporter/stacks/offcpu_threads.h"

#include "exporter/probes/iterator_reading.h"

#define MAX_THREADS 131072

struct offcpu_thread {
	uint64_t start_ns;
	struct trace *trace;
	bool seen; /* in this pass of the iterator */
};

struct offcpu_threads {
	struct walks *walks;
	GHashTable *by_tid;
};

static void thread_free(gpointer data)
{
	trace_unref(((struct offcpu_thread *)data)->trace);
	g_free(data);
}

struct offcpu_threads *offcpu_threads_new(struct walks *walks)
{
	struct offcpu_threads *threads = g_new(struct offcpu_threads, 1);

	threads->walks = walks;
	threads->by_tid = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
	return threads;
}

void offcpu_threads_free(struct offcpu_threads *threads)
{
	if (!threads)
		return;
	g_hash_table_unref(threads->by_tid);
	g_free(threads);
}

static void add(struct offcpu_threads *threads, const struct swept_wait *wait,
		const struct thread_state *thread)
{
	if (g_hash_table_size(threads->by_tid) >= MAX_THREADS)
		return;

	struct walk *walk = walk_new(thread, wait->origin.type);
	struct offcpu_thread *entry = g_new0(struct offcpu_thread, 1);

	walk->in_place = true;
	walk->switches = wait->switches;
	entry->start_ns = wait->start_ns;
	entry->trace = walks_begin(threads->walks, walk);
	g_hash_table_insert(threads->by_tid, GUINT_TO_POINTER(wait->origin.tid), entry);
}

static struct trace *find(struct offcpu_threads *threads, const struct swept_wait *wait)
{
	struct offcpu_thread *entry =
		g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(wait->origin.tid));

	if (!entry || entry->start_ns != wait->start_ns)
		return NULL;
	entry->seen = true;
	return entry->trace;
}

static gboolean has_woken(gpointer tid G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
	struct offcpu_thread *entry = value;
	bool seen = entry->seen;

	entry->seen = false;
	return !seen;
}

int offcpu_threads_read(struct offcpu_threads *threads, int iterator_fd,
			offcpu_thread_callback *callback, void *context)
{
	struct iterator_reading reading = { .fd = iterator_fd };
	struct swept_wait wait;
	struct thread_state thread;
	int r;

	while ((r = iterator_read(&reading, &wait, sizeof(wait))) > 0) {
		if (wait.first) {
			r = iterator_read(&reading, &thread, sizeof(thread));
			if (r <= 0)
				break;
			add(threads, &wait, &thread);
		}
		callback(context, &wait, find(threads, &wait));
	}
	if (r == 0)
		g_hash_table_foreach_remove(threads->by_tid, has_woken, NULL);
	return r;
}
