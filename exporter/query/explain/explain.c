#include "exporter/query/explain/explain.h"

#include <inttypes.h>

#include "exporter/model/reason.h"
#include "exporter/query/explain/inquest.h"
#include "exporter/query/explain/memory_changes.h"
#include "exporter/sources/types.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
#define LOOKBACK_NS (60 * MINUTE_NS)
#define QUIET_RANGE_SECONDS 60

/* Beyond these the evidence gets a note. */
#define THIN_BASE_POINTS 3
#define THIN_SAMPLES_PER_THREAD 100
#define GAP_SHARE 0.02
#define LOST_SHARE 0.01

struct explaining {
	const struct profile_request *request;
	struct rules *rules;
	struct explanation *result;
	struct stretch before, range; /* the base is in the first */
};

static struct explanation *explanation_new(const struct selection *selection)
{
	struct explanation explanation = {
		.selection = selection,
		.findings = g_ptr_array_new(),
		.notes = g_ptr_array_new_with_free_func(g_free),
		.measures = measures_new(),
		.all_findings = g_ptr_array_new_with_free_func(finding_free),
	};

	return g_memdup2(&explanation, sizeof(explanation));
}

void explanation_free(struct explanation *explanation)
{
	if (!explanation)
		return;
	g_ptr_array_unref(explanation->findings);
	g_ptr_array_unref(explanation->notes);
	g_ptr_array_unref(explanation->all_findings);
	measures_free(explanation->measures);
	g_free(explanation);
}

#define add_note(result, ...) g_ptr_array_add((result)->notes, g_strdup_printf(__VA_ARGS__))

static bool is_turn_or_pause(const char *wanted G_GNUC_UNUSED, const char *reason)
{
	return g_str_equal(reason, REASON_NAME_BUSY) || g_str_equal(reason, reason_name(REASON_GC));
}

static int64_t shortest_if_full(const GArray *stalls)
{
	return stalls->len < MAX_STALLS ?
		       0 :
		       g_array_index(stalls, struct event, stalls->len - 1).duration_ns;
}

/* If either list is full, both are cut at the same length, or the other would seem to have more. */
static int measure_stalls(const struct query *query, const struct explaining *explaining)
{
	struct measures *measures = explaining->result->measures;
	struct selection selection = explaining->request->selection;
	g_autoptr(GArray) before = NULL, during = NULL;

	selection_add_filter(&selection, (struct label_filter){ LABEL_REASON, LABEL_REASON,
								is_turn_or_pause, .wanted = "" });

	int r = list_stalls(query, selection, stretch_span(measures, explaining->before), &before);

	if (r < 0)
		return r;
	r = list_stalls(query, selection, stretch_span(measures, explaining->range), &during);
	if (r < 0)
		return r;

	int64_t min_ns = MAX(shortest_if_full(before), shortest_if_full(during));

	measures_add_stalls(measures, before, explaining->before, min_ns);
	measures_add_stalls(measures, during, explaining->range, min_ns);
	return 0;
}

/* A long span is read from the history's coarse windows, as its profiles will be. */
static int64_t step_for(struct span span)
{
	int64_t length_ns = span.to_ns - span.from_ns, fine_ns = timeline_step_ns(span);

	if (length_ns < 40 * MINUTE_NS)
		return fine_ns;
	return MAX(fine_ns, length_ns < 8 * 60 * MINUTE_NS ? 10 * MINUTE_NS : 60 * MINUTE_NS);
}

/* Reads the range, and its base or the time in which to look for one. */
static int measure(const struct query *query, struct explaining *explaining)
{
	const struct profile_request *request = explaining->request;
	struct measures *measures = explaining->result->measures;
	bool has_time = profile_request_has_time(request);
	struct span kept = query_extent(query),
		    last_hour = { kept.to_ns - LOOKBACK_NS, kept.to_ns };
	struct span range = span_intersect(has_time ? request->span : last_hour, kept);
	int r = span_empty(range) ?
			0 :
			measures_read(measures, query, &request->selection, range,
				      has_time ? step_for(range) : timeline_step_ns(range),
				      &explaining->range);

	if (r < 0 || explaining->range.first == explaining->range.end)
		return r ?: query_fail_outside(query, "nothing is kept for that range");
	range = stretch_span(measures, explaining->range);

	struct span before = { range.from_ns - MAX(LOOKBACK_NS, range.to_ns - range.from_ns),
			       range.from_ns };
	/* A short incident's start takes fine steps to find. */
	bool is_searched = !request->has_base && step_for(range) == timeline_step_ns(range);

	before = span_intersect(request->has_base ? request->base : before, kept);
	if (request->has_base && span_empty(before))
		return query_fail_outside(query, "nothing is kept for that base");
	if (has_time && !span_empty(before))
		r = measures_read(measures, query, &request->selection, before,
				  is_searched ? timeline_step_ns(before) : step_for(before),
				  &explaining->before);
	return r ?: measure_stalls(query, explaining);
}

/* With no range, all the points are of the last hour, and this parts them. */
static void find_range(struct explaining *explaining)
{
	const struct measures *measures = explaining->result->measures;
	struct stretch all = explaining->range, range = find_last_change(measures, all);

	if (range.first == range.end) {
		g_autofree char *since = clock_format(stretch_span(measures, all).from_ns);
		double wanted = MIN(QUIET_RANGE_SECONDS, stretch_seconds(measures, all) / 3);

		add_note(explaining->result,
			 "No change stands out since %s, so this is the end of that.", since);
		range = (struct stretch){ all.end - 1, all.end };
		while (range.first > all.first && stretch_seconds(measures, range) < wanted)
			range.first--;
	}
	explaining->range = range;
	explaining->before = (struct stretch){ all.first, range.first };
}

static void note_gaps(struct explanation *result, const char *name, struct stretch stretch)
{
	struct span span = stretch_span(result->measures, stretch);
	double whole = (double)(span.to_ns - span.from_ns) / NS_PER_SECOND;
	double missing = whole - stretch_seconds(result->measures, stretch);

	if (missing > GAP_SHARE * whole)
		add_note(result, "The %s has gaps: %.3g of its %.0f s were not recorded.", name,
			 missing, whole);
}

static void note_evidence(struct explanation *result, const struct inquest *inquest)
{
	const struct profile *cpu = comparison_profile(inquest->cpu, SIDE_RANGE);
	double seconds = stretch_seconds(result->measures, inquest->range);

	note_gaps(result, "range", inquest->range);
	note_gaps(result, "base", inquest->base);
	if (span_overlaps(result->range, result->base))
		add_note(result, "The base overlaps the range, which hides some of any change.");
	if (inquest->base.end - inquest->base.first < THIN_BASE_POINTS)
		add_note(
			result,
			"The evidence is thin: a base of %.3g s does not show how much the host usually varies.",
			stretch_seconds(result->measures, inquest->base));
	if (seconds < THIN_SAMPLES_PER_THREAD * result->measures->period)
		add_note(
			result,
			"The evidence is thin: in %.3g s a busy thread has only %.0f samples of its CPU time.",
			seconds, seconds / result->measures->period);
	if (cpu->lost > LOST_SHARE * cpu->count)
		add_note(result, "%" PRIu64 " samples of the range were lost.", cpu->lost);
	if (result->measures->is_partial || cpu->omitted)
		add_note(result, "There was no room to compare everything: give a filter.");
}

static int inquire(const struct query *query, const struct explaining *explaining,
		   struct stretch base)
{
	struct explanation *result = explaining->result;
	AUTO(comparison_free) struct comparison *cpu = NULL;
	struct inquest inquest = {
		{ query, explaining->rules, result->range, result->base },
		result->selection,
		result->measures,
		explaining->range,
		base,
		.findings = result->all_findings,
	};

	measures_follow_moves(result->measures, base, explaining->range);

	int r = inquest_compare(&inquest, *result->selection, cpu_type.name, DETAIL_STACKS, &cpu);

	inquest.cpu = cpu;
	r = r					?:
		    find_cpu_changes(&inquest)	?:
		    find_wait_changes(&inquest) ?:
						  find_host_changes(&inquest);
	if (r < 0)
		return r;
	find_new_builds(&inquest);
	note_evidence(result, &inquest);
	g_ptr_array_extend(result->findings, result->all_findings, NULL, NULL);
	findings_fold_echoes(result->findings);
	if (result->findings->len > MAX_FINDINGS)
		add_note(result, "%u smaller findings are left out.",
			 result->findings->len - MAX_FINDINGS);
	g_ptr_array_set_size(result->findings, MIN(result->findings->len, MAX_FINDINGS));
	return 0;
}

static int run(const struct query *query, void *context)
{
	struct explaining *explaining = context;
	const struct profile_request *request = explaining->request;

	explanation_free(explaining->result);
	*explaining = (struct explaining){ request, explaining->rules,
					   .result = explanation_new(&request->selection) };

	struct explanation *result = explaining->result;
	int r = measure(query, explaining);

	if (r < 0)
		return r;

	struct span searched = stretch_span(result->measures, explaining->range);

	if (!profile_request_has_time(request))
		find_range(explaining);

	struct stretch base = request->has_base ? explaining->before :
						  choose_base(result->measures, explaining->before,
							      explaining->range);

	result->range = stretch_span(result->measures, explaining->range);
	result->base = stretch_span(result->measures, base);
	if (base.first < base.end)
		r = inquire(query, explaining, base);
	else if (request->has_base)
		r = query_fail_outside(query, "nothing is kept for that base");
	else
		add_note(
			result,
			"The evidence is too thin: nothing before the range is kept to compare it with.");
	return r ?: find_memory_changes(query, searched, result);
}

int explain(const struct query_sources *sources, const struct profile_request *request,
	    struct explanation **ret, struct error *err)
{
	static const char *const none[] = { NULL };
	AUTO(rules_free) struct rules *rules = NULL;
	int r = rules_new(&(struct user_frames){ none, none, none }, &rules, err);
	struct explaining explaining = { request, .rules = rules };

	r = r ?: query_run(sources, request, run, &explaining, err);
	if (r == 0)
		*ret = g_steal_pointer(&explaining.result);
	explanation_free(explaining.result);
	return r;
}
