/*
 * Answers requests from the history and from the window in progress. Failures, each with a message:
 *
 *	-EINVAL      no such type exists, the id fits two cgroups, or function= is too costly
 *	-ENOENT      the time or the id is outside the history
 *	-EOPNOTSUPP  this host does not record the type
 *	-EBUSY       other queries kept the memory for too long
 *	-ECANCELED   the request was abandoned
 */
#pragma once

#include "exporter/model/event_list.h"
#include "exporter/query/answer.h"
#include "exporter/query/budget.h"
#include "exporter/query/request.h"

struct history;
struct recorder;

struct query_sources {
	struct history *history;
	struct recorder *recorder; /* or NULL, when there is only the past */

	/* Optional. It is polled during a query, and true cancels that. */
	bool (*abandoned)(void *context);
	void *context;

	/* Optional. A query takes it, and the caller releases it once the reply is written. */
	struct query_share *share;
};

/* The results of these functions refer to `request`, which must outlive them. */
int query_profile(const struct query_sources *sources, const struct profile_request *request,
		  struct profile_answer **ret, struct error *err);
/* The listed stalls have no stacks. */
int query_stalls(const struct query_sources *sources, const struct profile_request *request,
		 struct event_list **ret, struct error *err);

/*
 * Merges whatever is kept of the request's range, which may be nothing, and calls `watcher` after
 * each window. The merge can start over, and calls the watcher's `on_begin` each time.
 */
int query_watched(const struct query_sources *sources, const struct profile_request *request,
		  struct profile_options options, struct profile_watcher watcher,
		  struct profile **ret, struct error *err);
