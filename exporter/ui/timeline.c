/* Time on the CPU, and time waited by reason, over a range: one small profile for each step. */
#include <errno.h>

#include "exporter/profile/json.h"
#include "exporter/recorder/recorder.h"
#include "exporter/store/history.h"
#include "exporter/ui/api.h"

#define MAX_STEPS 180

/* From ten minutes up these are whole coarse windows, of which the history reads one row each. */
static int64_t choose_step_ns(struct span span)
{
	static const int seconds[] = { 1, 2, 5, 10, 20, 30, 60, 120, 600, 1200 };
	const int64_t hour_ns = 3600 * NS_PER_SECOND;
	int64_t least_ns = (span.to_ns - span.from_ns) / MAX_STEPS;

	for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
		if (seconds[i] * NS_PER_SECOND >= least_ns)
			return seconds[i] * NS_PER_SECOND;
	return (least_ns + hour_ns - 1) / hour_ns * hour_ns;
}

/* Gives no answer for a step in which nothing was recorded. */
static int query_step(const struct query_sources *sources, struct profile_request *request,
		      struct profile_answer **ret, struct error *err)
{
	static const char *const types[] = { TYPE_WALL, TYPE_CPU, TYPE_OFFCPU };

	if (sources->abandoned(sources->context))
		return error_set(err, -ECANCELED, "the request was given up");
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
		request->selection.type = types[i];

		int r = query_profile(sources, request, ret, err);

		if (r != -ENOENT && r != -EOPNOTSUPP)
			return r;
	}
	return 0;
}

static cJSON *point_json(const struct profile *profile)
{
	cJSON *point = cJSON_CreateObject();

	json_add_time(point, "from", profile_span(profile).from_ns);
	json_add_time(point, "to", profile_span(profile).to_ns);

	cJSON *threads = cJSON_AddObjectToObject(point, "threads");

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		cJSON *sum = cJSON_GetObjectItemCaseSensitive(threads, sample.group) ?:
				     cJSON_AddNumberToObject(threads, sample.group, 0);

		cJSON_SetNumberHelper(sum, sum->valuedouble +
						   (double)sample.value / profile->covered_ns);
	}
	return point;
}

static void add_types(cJSON *array, struct recorder *recorder)
{
	static const char *const others[] = {
		"faults",   "alloc",	     "cycles",		 "instructions",
		"branches", "branch-misses", "cache-references", "cache-misses",
	};
	bool cpu = recorder_has_type(recorder, TYPE_CPU);
	bool offcpu = recorder_has_type(recorder, TYPE_OFFCPU);

	if (cpu)
		cJSON_AddItemToArray(array, cJSON_CreateString(TYPE_CPU));
	if (offcpu) {
		cJSON_AddItemToArray(array, cJSON_CreateString(TYPE_OFFCPU));
		cJSON_AddItemToArray(array, cJSON_CreateString(TYPE_LOCK));
	}
	if (cpu && offcpu)
		cJSON_AddItemToArray(array, cJSON_CreateString(TYPE_WALL));
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		if (recorder_has_type(recorder, others[i]))
			cJSON_AddItemToArray(array, cJSON_CreateString(others[i]));
}

int api_timeline(const struct query_sources *sources, struct profile_request *request, cJSON *json,
		 struct error *err)
{
	static const struct profile_format plain = { .detail = DETAIL_STACKS };

	if (request->live_ns || request->id || request->has_base)
		return error_set(err, -EINVAL,
				 "a timeline takes its range from from= and to= alone");

	struct span present = { request->now_ns - 1, request->now_ns };
	struct span kept = span_join(history_extent(sources->history), present);
	struct span span = span_intersect(request->span, kept);
	int64_t step_ns = choose_step_ns(span);

	json_add_time(json, "oldest", kept.from_ns);
	json_add_time(json, "now", request->now_ns);
	json_add_time(json, "from", request->span.from_ns);
	json_add_time(json, "to", request->span.to_ns);
	add_types(cJSON_AddArrayToObject(json, "types"), sources->recorder);

	cJSON *points = cJSON_AddArrayToObject(json, "points");

	request->format = &plain;
	request->group_by = GROUP_REASON;
	for (int64_t at_ns = span.from_ns; at_ns < span.to_ns;) {
		AUTO(profile_answer_free) struct profile_answer *answer = NULL;

		request->span = (struct span){ at_ns, (at_ns / step_ns + 1) * step_ns };

		int r = query_step(sources, request, &answer, err);

		if (r < 0)
			return r;
		at_ns = request->span.to_ns;
		if (!answer)
			continue;
		cJSON_AddItemToArray(points, point_json(answer->profile));
		/* A window that is longer than a step makes one point. */
		at_ns = MAX(at_ns, profile_span(answer->profile).to_ns);
	}
	return 0;
}
