/*
 * Answers requests from the history and from the window in progress. Failures, each with a message:
 *
 *	-EINVAL      no such type exists
 *	-ENOENT      the time or the id is outside the history
 *	-EOPNOTSUPP  this host does not record the type
 *	-ECANCELED   the request was abandoned
 */
#pragma once

#include "exporter/profile/request.h"
#include "exporter/profile/stall_list.h"

struct history;
struct recorder;

struct query_sources {
	struct history *history;
	struct recorder *recorder; /* or NULL, when there is only the past */

	/* Optional. Asked now and then. */
	bool (*abandoned)(void *context);
	void *context;
};

/* What they return refers to `request`, which must outlive it. */
int query_profile(const struct query_sources *sources, const struct profile_request *request,
		  struct profile_answer **ret, struct error *err);
int query_stalls(const struct query_sources *sources, const struct profile_request *request,
		 struct stall_list **ret, struct error *err);

/* Adds all that is kept of the request's range to `profile`. That may be nothing. */
int query_into(const struct query_sources *sources, const struct profile_request *request,
	       struct profile *profile, struct error *err);
