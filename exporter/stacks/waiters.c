#include "exporter/stacks/waiters.h"

#include <errno.h>

#define MAX_WAITERS 131072

/* Little at a time, so that a thread's stack is read just after the kernel found it waiting. */
#define READ_BYTES 8192

struct waiter {
	uint64_t start_ns;
	struct trace *trace;
	bool seen; /* in this sweep */
};

struct waiters {
	struct walks *walks;
	GHashTable *by_tid;
};

static void waiter_free(gpointer data)
{
	trace_unref(((struct waiter *)data)->trace);
	g_free(data);
}

struct waiters *waiters_new(struct walks *walks)
{
	struct waiters *waiters = g_new(struct waiters, 1);

	waiters->walks = walks;
	waiters->by_tid = g_hash_table_new_full(NULL, NULL, NULL, waiter_free);
	return waiters;
}

void waiters_free(struct waiters *waiters)
{
	if (!waiters)
		return;
	g_hash_table_unref(waiters->by_tid);
	g_free(waiters);
}

static void add(struct waiters *waiters, const struct swept_wait *wait,
		const struct thread_state *thread)
{
	if (g_hash_table_size(waiters->by_tid) >= MAX_WAITERS)
		return;

	struct walk *walk = walk_new(thread, SAMPLE_OFFCPU);
	struct waiter *waiter = g_new0(struct waiter, 1);

	walk->in_place = true;
	walk->switches = wait->switches;
	waiter->start_ns = wait->start_ns;
	waiter->trace = walks_begin(waiters->walks, walk);
	g_hash_table_insert(waiters->by_tid, GUINT_TO_POINTER(wait->tid), waiter);
}

static struct trace *find(struct waiters *waiters, const struct swept_wait *wait)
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

/* Returns how many of the bytes were whole records. */
static size_t take_records(struct waiters *waiters, const char *bytes, size_t size_bytes,
			   waiter_callback *callback, void *context)
{
	size_t at = 0;

	while (size_bytes - at >= sizeof(struct swept_wait)) {
		const struct swept_wait *wait = (const void *)(bytes + at);
		size_t length = sizeof(*wait) + (wait->first ? sizeof(struct thread_state) : 0);

		if (size_bytes - at < length)
			break;
		if (wait->first)
			add(waiters, wait, (const struct thread_state *)(wait + 1));
		callback(context, wait, find(waiters, wait));
		at += length;
	}
	return at;
}

int waiters_read(struct waiters *waiters, int iterator_fd, waiter_callback *callback, void *context)
{
	char buffer[READ_BYTES] __attribute__((aligned(8)));
	size_t held = 0;
	ssize_t n;

	while ((n = read(iterator_fd, buffer + held, sizeof(buffer) - held)) != 0) {
		/* The kernel says EAGAIN after a million threads with nothing to report. */
		if (n < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
		held += MAX(n, 0);

		size_t taken = take_records(waiters, buffer, held, callback, context);

		held -= taken;
		memmove(buffer, buffer + taken, held);
	}
	g_hash_table_foreach_remove(waiters->by_tid, has_woken, NULL);
	return 0;
}
