/*
 * The memory of all queries together. It is split into a few small shares and one large one, so
 * that a look at one window does not wait for a merge of weeks.
 *
 * A query cannot know its size before it has read its windows, so it begins with a small share. If
 * it outgrows that while the large one is taken, it frees all that it has built, waits, and begins
 * again. Nothing waits while it holds a share, and no answer depends on the share that it was
 * given.
 *
 * A budget is safe from any thread. A share belongs to its query's thread.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

#include "exporter/base/cleanup.h"

#define BUDGET_SMALL_SHARES 3
/* A small share allows this much each for the profile, its base, and the reply. */
#define BUDGET_SMALL_BYTES (4 << 20)
/* The large share is not given out while several replies with more than this wait to be read. */
#define BUDGET_UNREAD_BYTES (32 << 20)
#define BUDGET_WAIT_SECONDS 30

struct query_budget;

struct query_budget *query_budget_new(int64_t max_wait_ns);
/* All its shares and replies must have been released. */
void query_budget_free(struct query_budget *budget);
DEFINE_AUTO(struct query_budget, query_budget_free)

/*
 * Returns the same bytes, which count against the budget until they are freed. Takes over `reply`.
 */
GBytes *query_budget_count_reply(struct query_budget *budget, GBytes *reply);

enum share_size {
	SHARE_NONE,
	SHARE_SMALL,
	SHARE_LARGE,
	SHARE_SIZES
};

/* The caller sets the first two fields and zeroes the rest. */
struct query_share {
	struct query_budget *budget;
	bool urgent; /* goes before the others: its recording cannot be asked for again */

	enum share_size size;
	bool outgrown; /* query_share_covers() has said no, so what was built is incomplete */
	int64_t waited_ns;
};

/*
 * Gives back what `share` holds, and waits its turn for one of this size. Fails with -EBUSY when it
 * has waited too long, or with -ECANCELED and no message once the optional `abandoned` says so.
 */
int query_share_take(struct query_share *share, enum share_size size,
		     bool (*abandoned)(void *context), void *context, struct error *err);
void query_share_release(struct query_share *share);

/* Exchanges a small share for the large one if that needs no wait. Else marks it as outgrown. */
bool query_share_grow(struct query_share *share);

/* Whether the query may build something of this size. With no share there is no limit. */
static inline bool query_share_covers(struct query_share *share, size_t size_bytes)
{
	if (!share || share->size == SHARE_LARGE)
		return true;
	return !share->outgrown && (size_bytes <= BUDGET_SMALL_BYTES || query_share_grow(share));
}
