/* A request with /profile's parameters, from its parsing to its answer, within the limits. */
#pragma once

#include <stdatomic.h>

#include "exporter/formats/format.h"
#include "exporter/query/query.h"
#include "exporter/web/route.h"

/* Limits how many queries run at once. Each table of such routes has one as its context. */
struct query_limiter {
	struct history *history;
	struct recorder *recorder;
	struct query_budget *budget;   /* one for all limiters */
	struct recordings *recordings; /* likewise */
	const char *external_url;      /* or "" */
	atomic_uint n_live, n_past;
};

struct exchange {
	struct query_limiter *limiter;
	struct http_request *http;
	struct profile_request *request;
	const struct profile_format *format; /* for `adjust` to set, if `reply` needs it */
	struct query_sources sources;
	struct query_share share;
	int64_t deadline_ns; /* without the time that it waits for its share */
	struct error err;
};

/* Both return 0, or a negative errno with `err` set, which then becomes the reply. */
struct exchange_steps {
	enum request_kind kind;
	/* Optional. Called once the parameters have been set. */
	int (*adjust)(struct exchange *exchange);
	int (*reply)(struct exchange *exchange);
};

void exchange_serve(struct query_limiter *limiter, struct http_request *http,
		    struct exchange_steps steps);

/* Replies with the status that fits an errno. */
void exchange_fail(struct http_request *http, int code, const struct error *err);
