#include "exporter/query/budget.h"

#include <errno.h>

#include "exporter/base/clock.h"

#define ABANDON_CHECK_US (G_TIME_SPAN_SECOND / 4)

/* A reply below this fits in its socket's buffer. */
#define MIN_COUNTED_BYTES (64 << 10)

struct query_budget {
	int64_t max_wait_ns;

	GMutex lock;
	GCond changed;
	unsigned int held[SHARE_SIZES];
	GQueue waiting[SHARE_SIZES]; /* struct query_share: the urgent ones first, each in order */
	unsigned int n_unread;
	size_t unread_bytes;
};

struct query_budget *query_budget_new(int64_t max_wait_ns)
{
	struct query_budget *budget = g_new0(struct query_budget, 1);

	budget->max_wait_ns = max_wait_ns;
	g_mutex_init(&budget->lock);
	g_cond_init(&budget->changed);
	return budget;
}

void query_budget_free(struct query_budget *budget)
{
	if (!budget)
		return;
	g_mutex_clear(&budget->lock);
	g_cond_clear(&budget->changed);
	g_free(budget);
}

struct unread_reply {
	struct query_budget *budget;
	GBytes *bytes;
};

static void unread_reply_free(gpointer data)
{
	g_autofree struct unread_reply *reply = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&reply->budget->lock);

	reply->budget->n_unread--;
	reply->budget->unread_bytes -= g_bytes_get_size(reply->bytes);
	g_bytes_unref(reply->bytes);
	g_cond_broadcast(&reply->budget->changed);
}

GBytes *query_budget_count_reply(struct query_budget *budget, GBytes *reply)
{
	size_t size_bytes;
	const void *data = g_bytes_get_data(reply, &size_bytes);

	if (size_bytes < MIN_COUNTED_BYTES)
		return reply;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
	struct unread_reply unread = { budget, reply };

	budget->n_unread++;
	budget->unread_bytes += size_bytes;
	return g_bytes_new_with_free_func(data, size_bytes, unread_reply_free,
					  g_memdup2(&unread, sizeof(unread)));
}

/*
 * One unread reply never blocks a query, since the server lets a lone client take its time. An
 * extra small share is kept for urgent queries, so that long scans of the history cannot hold them
 * up.
 */
static bool is_free(const struct query_share *share, enum share_size size)
{
	const struct query_budget *budget = share->budget;

	if (size == SHARE_SMALL)
		return budget->held[size] < BUDGET_SMALL_SHARES + (share->urgent ? 1U : 0U);
	return !budget->held[size] &&
	       (budget->n_unread <= 1 || budget->unread_bytes <= BUDGET_UNREAD_BYTES);
}

/* Under the lock. */
static void set_size(struct query_share *share, enum share_size size)
{
	struct query_budget *budget = share->budget;

	budget->held[share->size] -= share->size != SHARE_NONE;
	budget->held[size] += size != SHARE_NONE;
	share->size = size;
	g_cond_broadcast(&budget->changed);
}

/* Orders a waiting query against one that has just arrived. */
static int stays_ahead(gconstpointer waiting, gconstpointer come, gpointer data G_GNUC_UNUSED)
{
	const struct query_share *x = waiting, *y = come;

	return x->urgent || !y->urgent ? -1 : 1;
}

static int await_turn(struct query_share *share, enum share_size size,
		      bool (*abandoned)(void *context), void *context)
{
	struct query_budget *budget = share->budget;

	while (g_queue_peek_head(&budget->waiting[size]) != share || !is_free(share, size)) {
		int64_t since_ns = clock_monotonic_ns();

		if (share->waited_ns >= budget->max_wait_ns)
			return -EBUSY;
		if (abandoned && abandoned(context))
			return -ECANCELED;
		g_cond_wait_until(&budget->changed, &budget->lock,
				  since_ns / NS_PER_US + ABANDON_CHECK_US);
		share->waited_ns += clock_monotonic_ns() - since_ns;
	}
	return 0;
}

int query_share_take(struct query_share *share, enum share_size size,
		     bool (*abandoned)(void *context), void *context, struct error *err)
{
	struct query_budget *budget = share->budget;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);

	set_size(share, SHARE_NONE);
	share->outgrown = false;
	g_queue_insert_sorted(&budget->waiting[size], share, stays_ahead, NULL);

	int r = await_turn(share, size, abandoned, context);

	g_queue_remove(&budget->waiting[size], share);
	set_size(share, r == 0 ? size : SHARE_NONE);
	if (r != -EBUSY)
		return r;
	return error_set(
		err, r,
		"other queries and their unread replies have held the memory for queries for %d s: try again, or ask for less",
		(int)(budget->max_wait_ns / NS_PER_SECOND));
}

void query_share_release(struct query_share *share)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&share->budget->lock);

	set_size(share, SHARE_NONE);
}

bool query_share_grow(struct query_share *share)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&share->budget->lock);

	share->outgrown =
		share->budget->waiting[SHARE_LARGE].length || !is_free(share, SHARE_LARGE);
	if (!share->outgrown)
		set_size(share, SHARE_LARGE);
	return !share->outgrown;
}
