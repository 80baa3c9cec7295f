#include "exporter/query/query.h"

#include <errno.h>
#include <string.h>

#include "exporter/query/recordings.h"
#include "exporter/query/stall_profile.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sinks/store/history.h"
#include "exporter/sources/types.h"

/* The windows within a second of any moment have no more stalls than this. */
#define MAX_NEARBY_STALLS 512

struct query {
	const struct query_sources *sources;
	const struct profile_request *request;
	struct window *present; /* the window in progress, if the request reaches into it */
	struct window *live;	/* what seconds= waited for, or recording= names */
	char *remark;		/* on `live`, or NULL */
	struct error *err;
};

static void query_clear(struct query *query)
{
	window_unref(query->present);
	window_unref(query->live);
	g_free(query->remark);
}

#define AUTO_QUERY __attribute__((cleanup(query_clear)))

static bool is_recorded(const struct query *query, const struct profile_type *type)
{
	return query->sources->recorder && type->name &&
	       recorder_has_type(query->sources->recorder, type);
}

static int fail_type(const struct query *query)
{
	const char *name = query->request->selection.type.name;
	g_autoptr(GString) names = g_string_new(NULL);
	struct profile_type type;

	if (profile_type_find(name, &type))
		return error_set(query->err, -EOPNOTSUPP, "this host does not record type=%.80s%s",
				 name, type.is_hardware ? "" : ": `cpulens doctor` says why");

	g_autofree const struct profile_type **types = profile_types_list();

	for (const struct profile_type **known = types; *known; known++)
		g_string_append_printf(names, "%s%s",
				       !names->len ? "" :
				       known[1]	   ? ", " :
						     " or ",
				       (*known)->name);
	return error_set(query->err, -EINVAL, "unknown type=%.80s: use %s", name, names->str);
}

static int fail_live_type(const struct query *query)
{
	if (!query->request->recording)
		return fail_type(query);
	return error_set(query->err, -ENOENT, "this recording has no type=%.80s",
			 query->request->selection.type.name);
}

static GArray *kept_spans(const struct query *query)
{
	GArray *spans = history_spans(query->sources->history);

	if (query->present)
		spans_add(spans, window_span(query->present));
	return spans;
}

struct span query_extent(const struct query *query)
{
	g_autoptr(GArray) kept = kept_spans(query);

	return spans_extent(kept);
}

int query_fail_outside(const struct query *query, const char *what)
{
	struct span extent = query_extent(query);

	if (span_empty(extent))
		return error_set(query->err, -ENOENT, "%s: the history is empty", what);

	g_autofree char *from = clock_format(extent.from_ns), *to = clock_format(extent.to_ns);

	return error_set(query->err, -ENOENT, "%s: the history runs from %s to %s", what, from, to);
}

/* Fails for a span that lies between two that are kept, or else as query_fail_outside() does. */
static int fail_missing(const struct query *query, const char *what, struct span span)
{
	g_autoptr(GArray) kept = kept_spans(query);
	const struct span *spans = (void *)kept->data;

	for (guint i = 1; i < kept->len; i++) {
		if (span.from_ns < spans[i - 1].to_ns || span.to_ns > spans[i].from_ns)
			continue;

		g_autofree char *from = clock_format(spans[i - 1].to_ns);
		g_autofree char *to = clock_format(spans[i].from_ns);

		return error_set(query->err, -ENOENT, "%s: the history has a gap from %s to %s",
				 what, from, to);
	}
	return query_fail_outside(query, what);
}

/* Says why no window of `span` had the type. */
static int fail_uncovered(const struct query *query, const struct profile *profile,
			  struct span span)
{
	const struct profile_type *type = &query->request->selection.type;
	g_autofree char *from = clock_format(span.from_ns), *to = clock_format(span.to_ns);
	g_autofree char *what =
		span.to_ns - span.from_ns == 1 ?
			g_strdup_printf("nothing is kept for %s", from) :
			g_strdup_printf("nothing is kept between %s and %s", from, to);

	if (query->request->id || is_recorded(query, type))
		return fail_missing(query, what, span);
	if (type->is_hardware || profile->saw_other_types ||
	    (query->sources->recorder && span_empty(history_extent(query->sources->history))))
		return fail_type(query);
	return fail_missing(query, what, span);
}

static bool reaches_present(const struct query *query, struct span span)
{
	return span.from_ns <= query->request->now_ns &&
	       span.to_ns > history_last_end_ns(query->sources->history);
}

static int fetch_present(struct query *query)
{
	const struct profile_request *request = query->request;

	if (!query->sources->recorder ||
	    !((!query->live && reaches_present(query, request->span)) ||
	      (request->has_base && reaches_present(query, request->base))))
		return 0;

	int r = recorder_recent(query->sources->recorder, &query->present);

	return r == -ENODATA ? 0 : r;
}

static int fetch_recording(struct query *query)
{
	const char *id = query->request->recording;

	query->live = recordings_find(query->sources->recordings, id, &query->remark);
	if (query->live)
		return 0;
	return error_set(
		query->err, -ENOENT,
		"recording=%.40s is not kept: the daemon holds the last %d, until it restarts", id,
		RECORDINGS_MAX);
}

static int fetch_live(struct query *query)
{
	const struct query_sources *sources = query->sources;
	const struct profile_request *request = query->request;

	if (request->recording)
		return fetch_recording(query);
	if (!request->live_ns)
		return 0;
	if (!sources->recorder)
		return error_set(query->err, -EINVAL, "seconds= needs a running daemon");
	if (!is_recorded(query, &request->selection.type))
		return fail_type(query);
	return recorder_live(
		sources->recorder,
		&(struct live_request){
			.terms = { &request->selection, request->live_ns, request->hz,
				   request->max_overhead_percent, request->min_age_ns },
			.abandoned = sources->abandoned,
			.context = sources->context,
			.ret_remark = &query->remark,
			.err = query->err,
		},
		&query->live);
}

static int take_share(const struct query *query, enum share_size size)
{
	const struct query_sources *sources = query->sources;

	if (!sources->share)
		return 0;
	return query_share_take(sources->share, size, sources->abandoned, sources->context,
				query->err);
}

static bool share_may_hold(void *share, size_t size_bytes)
{
	return query_share_covers(share, size_bytes);
}

static bool has_outgrown_share(const struct query *query)
{
	return query->sources->share && query->sources->share->outgrown;
}

/*
 * Reads the history, and then the window in progress. That window may have joined the history
 * meanwhile, so the first read stops where it starts.
 */
static int read_span(const struct query *query, struct history_read read)
{
	const struct window *present = query->present;

	if (present && !span_overlaps(read.span, window_span(present)))
		present = NULL;
	if (present)
		read.span.to_ns = present->start_ns;
	read.abandoned = query->sources->abandoned;
	read.context = query->sources->context;

	int r = history_read(query->sources->history, &read);

	if (present && read.profile)
		profile_add_window(read.profile, present);
	else if (present)
		event_list_add_window(read.events, present);
	return r;
}

static int merge_span(const struct query *query, struct span span, struct profile *profile)
{
	int r = read_span(query, (struct history_read){ .span = span, .profile = profile });

	return r < 0 || profile->type.name || has_outgrown_share(query) ?
		       r :
		       fail_uncovered(query, profile, span);
}

static int merge_stall(const struct query *query, struct profile_answer *answer)
{
	const struct profile_request *request = query->request;
	AUTO(event_list_free)
	struct event_list *list = event_list_new(&request->selection,
						 (struct span){ request->span.from_ns, INT64_MAX },
						 MAX_NEARBY_STALLS);
	/* A wait that ended on a window's edge may be in the window on either side. */
	struct span around = { request->span.from_ns - NS_PER_SECOND,
			       request->span.to_ns + NS_PER_SECOND };
	int r = read_span(query, (struct history_read){ .span = around, .events = list });

	if (r == 0 && stall_profile_fill(answer, request, list->events))
		return 0;
	return r ?: query_fail_outside(query, "no wait with this id is kept");
}

static int merge_instructions(const struct query *query, struct profile_answer *answer)
{
	struct profile_options options = answer->profile->options;
	int r = 0;

	answer->instructions_selection = *options.selection;
	profile_type_find(answer->profile->type.ratio_type, &answer->instructions_selection.type);
	options.selection = &answer->instructions_selection;
	answer->instructions = profile_new(&options);
	if (query->live)
		profile_add_window(answer->instructions, query->live);
	else
		r = read_span(query, (struct history_read){ .span = query->request->span,
							    .profile = answer->instructions });
	if (answer->instructions->covered_ns != answer->profile->covered_ns)
		g_clear_pointer(&answer->instructions, profile_free);
	return r;
}

static int merge(const struct query *query, enum detail detail, struct profile_answer **ret)
{
	const struct profile_request *request = query->request;
	struct profile_options options = {
		.selection = &request->selection,
		.detail = detail,
		.group_by = request->group_by,
		.max_samples = request->max_samples,
		.may_hold = share_may_hold,
		.context = query->sources->share,
		.stops_when_full = detail_has_lines(detail),
	};
	AUTO(profile_answer_free) struct profile_answer *answer = g_new0(struct profile_answer, 1);
	int r;

	answer->coarsened = detail_has_lines(request->detail) && !detail_has_lines(detail);
	answer->without_tids = detail == DETAIL_LINES;
	answer->filtered = request->has_filter;
	answer->remark = g_strdup(query->remark);
	answer->profile = profile_new(&options);
	if (query->live) {
		profile_add_window(answer->profile, query->live);
		r = answer->profile->type.name ? 0 : fail_live_type(query);
	} else if (request->is_stall) {
		r = merge_stall(query, answer);
	} else {
		r = merge_span(query, request->span, answer->profile);
	}
	/* An id may have selected the type by its code. */
	if (r == 0 && answer->profile->type.name)
		profile_type_find(answer->profile->type.name, &answer->profile->type);
	if (r == 0 && request->has_base) {
		answer->base = profile_new(&options);
		r = merge_span(query, request->base, answer->base);
	} else if (r == 0 && request->wants_ratio && answer->profile->type.ratio_type) {
		r = merge_instructions(query, answer);
	}
	if (r == 0 && answer->profile->type.is_level) {
		profile_average(answer->profile);
		if (answer->base)
			profile_average(answer->base);
	}
	if (r == 0)
		r = function_filter_check(request->selection.function, query->err) ?:
			    id_matches_check(&answer->profile->id_matches,
					     answer->base ? &answer->base->id_matches : NULL,
					     query->err);
	if (r == 0)
		*ret = g_steal_pointer(&answer);
	return r;
}

static bool overflowed(const struct profile_answer *answer)
{
	return answer->profile->omitted_sample || (answer->base && answer->base->omitted_sample);
}

/* Whether the query's share of memory was enough for the merge, and will be for the reply. */
static bool share_covers(const struct query *query, const struct profile_answer *answer)
{
	struct query_share *share = query->sources->share;

	if (!share || share->size == SHARE_LARGE)
		return true;
	return !share->outgrown &&
	       query_share_covers(share,
				  profile_spelled_bytes(answer->profile) +
					  (answer->base ? profile_spelled_bytes(answer->base) : 0));
}

static bool may_drop_tids(const struct profile_answer *answer)
{
	return profile_may_drop_tids(answer->profile) ||
	       (answer->base && profile_may_drop_tids(answer->base));
}

static int apply_shape(const struct query *query, struct profile_answer *answer)
{
	const struct shape *shape = &query->request->shape;
	int r = shape_apply(shape, &answer->profile, query->err)      ?:
			shape_apply(shape, &answer->base, query->err) ?:
			shape_apply(shape, &answer->instructions, query->err);

	answer->shape = *shape;
	if (r < 0 || !shape->mark || has_outgrown_share(query))
		return r;
	answer->marked_value = shape_marked_value(shape, answer->profile);
	if (function_filter_check(shape->mark_filter, query->err) < 0)
		return error_set(query->err, -EINVAL,
				 "mark= takes too much work to match: use a simpler pattern");
	return 0;
}

/*
 * If the profile overflows, merges it again without the ids of threads, and then by function, so
 * that every sample keeps a stack.
 */
static int merge_within_limits(const struct query *query, struct profile_answer **ret)
{
	enum detail detail = query->request->detail;
	int r = merge(query, detail, ret);

	while (r == 0 && !has_outgrown_share(query) && overflowed(*ret) &&
	       detail_has_lines(detail)) {
		detail = may_drop_tids(*ret) ? DETAIL_LINES : DETAIL_FUNCTIONS;
		g_clear_pointer(ret, profile_answer_free);
		r = merge(query, detail, ret);
	}
	if (r == 0 && !has_outgrown_share(query))
		r = apply_shape(query, *ret);
	if (r != 0)
		g_clear_pointer(ret, profile_answer_free);
	return r;
}

int query_profile(const struct query_sources *sources, const struct profile_request *request,
		  struct profile_answer **ret, struct error *err)
{
	AUTO_QUERY struct query query = { .sources = sources, .request = request, .err = err };

	/* The recorder and the history fail without setting a message, so this is the default. */
	error_set(err, 0, "the request was given up");

	/* These two wait for the recorder, so the share is taken after them. */
	int r = fetch_live(&query) ?: fetch_present(&query);

	if (r == 0)
		r = take_share(&query, SHARE_SMALL) ?: merge_within_limits(&query, ret);
	if (r == 0 && !share_covers(&query, *ret)) {
		g_clear_pointer(ret, profile_answer_free);
		r = take_share(&query, SHARE_LARGE) ?: merge_within_limits(&query, ret);
	}
	if (r == 0 && request->live_ns && sources->keeps_recording)
		(*ret)->recording = recordings_add(sources->recordings, query.live, query.remark);
	return r;
}

int query_run(const struct query_sources *sources, const struct profile_request *request,
	      int (*run)(const struct query *query, void *context), void *context,
	      struct error *err)
{
	AUTO_QUERY struct query query = { .sources = sources, .request = request, .err = err };

	error_set(err, 0, "the request was given up");

	int r = fetch_present(&query) ?: take_share(&query, SHARE_SMALL) ?: run(&query, context);

	if (!has_outgrown_share(&query))
		return r;
	return take_share(&query, SHARE_LARGE) ?: run(&query, context);
}

struct profile *query_profile_new(const struct query *query, const struct selection *selection,
				  enum detail detail, const char *const *group_by)
{
	return profile_new(&(struct profile_options){
		.selection = selection,
		.detail = detail,
		.group_by = group_by,
		.max_samples = query->request->max_samples,
		.may_hold = share_may_hold,
		.context = query->sources->share,
	});
}

int query_merge(const struct query *query, struct span span, struct profile *profile)
{
	int r = read_span(query, (struct history_read){ .span = span, .profile = profile });

	/* Such a profile can only be freed, and query_run() will begin again. */
	if (r == 0 && has_outgrown_share(query))
		return -ENOMEM;
	return r ?: function_filter_check(profile->options.selection->function, query->err);
}

int query_list(const struct query *query, struct event_list *list)
{
	return read_span(query, (struct history_read){ .span = list->span, .events = list });
}

int query_stalls(const struct query_sources *sources, const struct profile_request *request,
		 struct event_list **ret, struct error *err)
{
	AUTO_QUERY struct query query = { .sources = sources, .request = request, .err = err };
	AUTO(event_list_free)
	struct event_list *list =
		event_list_new(&request->selection, request->span, request->max_stalls);

	error_set(err, 0, "the request was given up");

	int r = fetch_present(&query) ?: take_share(&query, SHARE_SMALL);

	if (r < 0)
		return r;
	list->drops_stacks = true;
	list->joins_ongoing = true;
	if (query.present && !history_keep_events(sources->history, query.present))
		g_clear_pointer(&query.present, window_unref);

	g_autoptr(GArray) kept = kept_spans(&query);

	for (guint i = 0; i < kept->len; i++)
		spans_add(list->covered,
			  span_intersect(g_array_index(kept, struct span, i), request->span));
	if (!kept->len && !is_recorded(&query, &request->selection.type))
		return fail_type(&query);
	if (!list->covered->len)
		return fail_missing(&query, "nothing is kept for that range", request->span);

	r = read_span(&query, (struct history_read){ .span = request->span, .events = list }) ?:
		    function_filter_check(request->selection.function, err);
	if (r == 0)
		*ret = g_steal_pointer(&list);
	return r;
}
