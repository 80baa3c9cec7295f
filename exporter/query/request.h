/* The parameters of /profile, /api/v1/stalls and /api/v1/explain, and of their commands. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/model/id.h"
#include "exporter/query/shape.h"

#define REQUEST_MAX_SECONDS 600
#define REQUEST_MAX_STALLS 1000

enum request_kind {
	REQUEST_PROFILE,
	REQUEST_STALLS,
	REQUEST_EXPLAIN,
	REQUEST_LINES, /* a profile, of which one function's lines are wanted */
};

struct profile_request {
	enum request_kind kind;
	uint32_t given; /* a bit for each parameter */
	int64_t now_ns;

	/* The time: the next `live_ns` if that is set, else `span`, which `id` may have chosen. */
	int64_t live_ns;
	unsigned int hz;
	unsigned int max_overhead_percent; /* or 0 */
	int64_t min_age_ns;		   /* or -1 */
	struct span span;
	const char *recording; /* the id of a kept one, in place of both */
	const char *id;
	bool is_stall;
	uint32_t stall_tid;
	bool is_cause; /* the id names the cause of that stall at the index `cause` */
	unsigned int cause;
	bool views_causes;

	bool has_base;
	struct span base;

	struct selection selection; /* the request owns its `function` */
	bool has_filter;	    /* a parameter has given one, and not only the id */
	unsigned int n_own_filters; /* how many are on a program's own labels */
	const char *group_by[PROFILE_MAX_GROUPS + 1]; /* keys of labels, and then NULL */
	const char *format;			      /* its name, or NULL */

	struct shape shape; /* the request owns its `mark_filter` */
	struct function_name lines_of;

	/* For whoever will write the answer to set. */
	enum detail detail;
	bool wants_ratio; /* if the type has a `ratio_type`, merge that too */

	uint32_t max_samples;
	unsigned int max_stalls;

	GPtrArray *texts; /* owns the strings above */
};

struct profile_request *profile_request_new(enum request_kind kind, int64_t now_ns);
void profile_request_free(struct profile_request *request);
DEFINE_AUTO(struct profile_request, profile_request_free)

/* Takes `value` as people paste it. Fails with -EINVAL. */
int profile_request_set(struct profile_request *request, const char *name, const char *value,
			struct error *err);
/* Whether a parameter has chosen the time. */
bool profile_request_has_time(const struct profile_request *request);
/* Checks the parameters together. Fails with -EINVAL, or -ENOENT for an id that means nothing. */
int profile_request_finish(struct profile_request *request, struct error *err);
