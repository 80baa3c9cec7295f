#include "exporter/web/exchange.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/heap.h"
#include "exporter/web/browser.h"

/* Live requests mostly wait, so more are allowed than of those that read the history. */
#define MAX_LIVE_REQUESTS 16
#define MAX_PAST_REQUESTS 8

/* This is within the 65 s for which `go tool pprof` waits. */
#define TIME_LIMIT_SECONDS 45

static bool is_late(const struct exchange *exchange)
{
	return clock_monotonic_ns() > exchange->deadline_ns + exchange->share.waited_ns;
}

static bool abandoned(void *context)
{
	const struct exchange *exchange = context;

	return http_abandoned(exchange->http) || is_late(exchange);
}

static unsigned int status_of(int code)
{
	switch (code) {
	case -EINVAL:
		return 400;
	case -ENOENT:
		return 404;
	case -EBUSY:
		return 429;
	case -EOPNOTSUPP:
		return 501;
	default:
		return 503;
	}
}

/* The share lasts until the reply has been written and compressed. Then the reply itself counts. */
static int run_in_budget(struct exchange *exchange, int (*reply)(struct exchange *exchange))
{
	struct query_budget *budget = exchange->limiter->budget;

	exchange->share = (struct query_share){ budget, .urgent = exchange->request->live_ns > 0 };
	exchange->sources.share = &exchange->share;

	int r = reply(exchange);

	if (r == 0) {
		GBytes **body = http_reply_body(exchange->http);

		*body = query_budget_count_reply(budget, *body);
	}
	query_share_release(&exchange->share);
	return r;
}

static int run_limited(struct exchange *exchange, int (*reply)(struct exchange *exchange))
{
	int64_t live_ns = exchange->request->live_ns;
	atomic_uint *running = live_ns ? &exchange->limiter->n_live : &exchange->limiter->n_past;
	unsigned int limit = live_ns ? MAX_LIVE_REQUESTS : MAX_PAST_REQUESTS;
	int r;

	exchange->deadline_ns = clock_monotonic_ns() + live_ns + TIME_LIMIT_SECONDS * NS_PER_SECOND;
	if (atomic_fetch_add(running, 1) < limit) {
		/* A merge can take many times the daemon's usual memory. */
		if (!live_ns)
			heap_hold();
		r = run_in_budget(exchange, reply);
		heap_trim_soon();
	} else {
		r = error_set(&exchange->err, -EBUSY,
			      "%u requests %s seconds= are running, which is the limit: try again",
			      limit, live_ns ? "with" : "without");
	}
	atomic_fetch_sub(running, 1);
	if (r == -EBUSY)
		http_add_header(exchange->http, "Retry-After", "1");
	if (r == -ECANCELED && is_late(exchange))
		return error_set(&exchange->err, r, "no answer within %d s: shorten the range",
				 TIME_LIMIT_SECONDS);
	return r;
}

void exchange_fail(struct http_request *http, int code, const struct error *err)
{
	http_fail(http, status_of(code), "%s", err->message);
}

/* Fails the request, or returns true. */
static bool admit_recording(const struct exchange *exchange)
{
	const struct profile_request *request = exchange->request;
	bool passive = !request->hz && request->selection.type.is_periodic;

	return !request->live_ns ||
	       browser_admit_recording(exchange->http, passive, exchange->limiter->external_url);
}

void exchange_serve(struct query_limiter *limiter, struct http_request *http,
		    struct exchange_steps steps)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(steps.kind, clock_wall_ns());
	struct exchange exchange = {
		.limiter = limiter,
		.http = http,
		.request = request,
		.sources = { .history = limiter->history,
			     .recorder = limiter->recorder,
			     .recordings = limiter->recordings,
			     .abandoned = abandoned,
			     .context = &exchange },
	};
	int r = 0;

	for (const struct http_parameter *p = http_parameters(http); r == 0 && p->name; p++)
		r = profile_request_set(request, p->name, p->value, &exchange.err);
	if (r == 0 && steps.adjust)
		r = steps.adjust(&exchange);
	if (r == 0)
		r = profile_request_finish(request, &exchange.err);
	if (r == 0 && admit_recording(&exchange))
		r = run_limited(&exchange, steps.reply);
	if (r < 0)
		exchange_fail(http, r, &exchange.err);
}
