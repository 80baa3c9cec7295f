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
struct recordings;

struct query_sources {
	struct history *history;
	struct recorder *recorder; /* or NULL, when there is only the past */

	/* Optional. It has what recording= names, and with `keeps_recording` gets this one too. */
	struct recordings *recordings;
	bool keeps_recording;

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

/* For an answer that takes several reads. They all see the same window in progress. */
struct query;

/* Calls `run`, and once more if it has outgrown its share of memory. Returns what that does. */
int query_run(const struct query_sources *sources, const struct profile_request *request,
	      int (*run)(const struct query *query, void *context), void *context,
	      struct error *err);

/* An empty profile that counts against the query's share. */
struct profile *query_profile_new(const struct query *query, const struct selection *selection,
				  enum detail detail, const char *const *group_by);
/* These two read whatever is kept, which may be nothing. */
int query_merge(const struct query *query, struct span span, struct profile *profile);
int query_list(const struct query *query, struct event_list *list);

/* From the start of the oldest window to the end of the one in progress. */
struct span query_extent(const struct query *query);
/* Fails with -ENOENT, and says what is kept. */
int query_fail_outside(const struct query *query, const char *what);
