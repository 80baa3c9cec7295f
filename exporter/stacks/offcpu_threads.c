#include "exporter/stacks/offcpu_threads.h"

#include "exporter/probes/iterator_reading.h"

#define MAX_WAITERS 131072

struct waiter {
	uint64_t start_ns;
	struct trace *trace;
	bool seen; /* in this sweep */
};

struct offcpu_threads {
	struct walks *walks;
	GHashTable *by_tid;
};

static void waiter_free(gpointer data)
{
	trace_unref(((struct waiter *)data)->trace);
	g_free(data);
}

struct offcpu_threads *offcpu_threads_new(struct walks *walks)
{
	struct offcpu_threads *waiters = g_new(struct offcpu_threads, 1);

	waiters->walks = walks;
	waiters->by_tid = g_hash_table_new_full(NULL, NULL, NULL, waiter_free);
	return waiters;
}

void offcpu_threads_free(struct offcpu_threads *waiters)
{
	if (!waiters)
		return;
	g_hash_table_unref(waiters->by_tid);
	g_free(waiters);
}

static void add(struct offcpu_threads *waiters, const struct swept_wait *wait,
		const struct thread_state *thread)
{
	if (g_hash_table_size(waiters->by_tid) >= MAX_WAITERS)
		return;

	struct walk *walk = walk_new(thread, wait->origin.type);
	struct waiter *waiter = g_new0(struct waiter, 1);

	walk->in_place = true;
	walk->switches = wait->switches;
	waiter->start_ns = wait->start_ns;
	waiter->trace = walks_begin(waiters->walks, walk);
	g_hash_table_insert(waiters->by_tid, GUINT_TO_POINTER(wait->tid), waiter);
}

static struct trace *find(struct offcpu_threads *waiters, const struct swept_wait *wait)
{
	struct waiter *waiter = g_hash_table_lookup(waiters->by_tid, GUINT_TO_POINTER(wait->tid));

	if (!waiter || waiter->start_ns != wait->start_ns)
		return NULL;
	waiter->seen = true;
	return waiter->trace;
}

static gboolean has_woken(gpointer tid G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
	struct waiter *waiter = value;
	bool seen = waiter->seen;

	waiter->seen = false;
	return !seen;
}

int offcpu_threads_read(struct offcpu_threads *waiters, int iterator_fd,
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
			add(waiters, &wait, &thread);
		}
		callback(context, &wait, find(waiters, &wait));
	}
	if (r == 0)
		g_hash_table_foreach_remove(waiters->by_tid, has_woken, NULL);
	return r;
}
