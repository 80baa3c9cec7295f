/* Time on the CPU, and time waited by reason, over a range, read in one pass and with no stacks. */
#include <errno.h>

#include "exporter/base/json.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sinks/store/history.h"
#include "exporter/sources/types.h"
#include "exporter/web/ui/api.h"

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

/* The windows that start in one step. */
struct point {
	struct span span;
	int64_t covered_ns;
	GArray *values; /* uint64_t, by the number of the profile's labels */
};

struct timeline {
	int64_t first_step, step_ns;
	struct point points[MAX_STEPS + 2];
	GArray *taken; /* uint64_t: how much of each sample's value the points have */
};

static uint64_t *element(GArray *array, guint index)
{
	g_array_set_size(array, MAX(array->len, index + 1));
	return &g_array_index(array, uint64_t, index);
}

/* Whatever the profile has gained since the last call belongs to this window. */
static void take_window(void *context, const struct profile *profile, struct span span)
{
	struct timeline *timeline = context;
	int64_t step = span.from_ns / timeline->step_ns - timeline->first_step;
	struct point *point = &timeline->points[CLAMP(step, 0, MAX_STEPS + 1)];

	point->span = span_join(point->span, span);
	point->covered_ns += span.to_ns - span.from_ns;
	point->values = point->values ?: g_array_new(false, true, sizeof(uint64_t));
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		uint64_t value = profile_sample(profile, number).value;
		uint64_t *taken = element(timeline->taken, number);

		*element(point->values, pair_first(profile->samples.keys[number])) +=
			value - *taken;
		*taken = value;
	}
}

static cJSON *point_json(const struct point *point, const struct profile *profile)
{
	cJSON *json = cJSON_CreateObject();

	json_add_time(json, "from", point->span.from_ns);
	json_add_time(json, "to", point->span.to_ns);

	cJSON *threads = cJSON_AddObjectToObject(json, "threads");

	for (guint labels = 1; labels < point->values->len; labels++) {
		double value = g_array_index(point->values, uint64_t, labels);

		if (value > 0)
			cJSON_AddNumberToObject(threads, profile_group(profile, labels, 0),
						value / point->covered_ns);
	}
	return json;
}

static void timeline_reset(void *context)
{
	struct timeline *timeline = context;

	for (size_t i = 0; i < G_N_ELEMENTS(timeline->points); i++) {
		g_clear_pointer(&timeline->points[i].values, g_array_unref);
		timeline->points[i] = (struct point){};
	}
	g_array_set_size(timeline->taken, 0);
}

static int add_points(const struct query_sources *sources, struct profile_request *request,
		      cJSON *points, struct error *err)
{
	int64_t step_ns = choose_step_ns(request->span);
	g_autoptr(GArray) taken = g_array_new(false, true, sizeof(uint64_t));
	struct timeline timeline = { request->span.from_ns / step_ns, step_ns, .taken = taken };
	struct profile_watcher watcher = { step_ns, take_window, &timeline, timeline_reset };
	struct profile_options options = {
		.selection = &request->selection,
		.detail = DETAIL_NONE,
		.group_by = (const char *[]){ LABEL_REASON, NULL },
		.max_samples = request->max_samples,
	};
	AUTO(profile_free) struct profile *profile = NULL;
	int r = query_watched(sources, request, options, watcher, &profile, err);

	for (size_t i = 0; r == 0 && i < G_N_ELEMENTS(timeline.points); i++)
		if (timeline.points[i].values)
			cJSON_AddItemToArray(points, point_json(&timeline.points[i], profile));
	timeline_reset(&timeline);
	return r;
}

/* Those of the table come first, with their views, and then the PMU's events. */
static void add_types(cJSON *array, struct recorder *recorder)
{
	g_autofree const char **recorded = recorder_types(recorder);
	g_autofree const struct profile_type **types = profile_types_list();
	struct profile_type found;

	for (const struct profile_type **type = types; *type; type++)
		if (recorder_has_type(recorder, *type))
			cJSON_AddItemToArray(array, cJSON_CreateString((*type)->name));
	for (const char **name = recorded; *name; name++) {
		profile_type_find(*name, &found);
		if (found.is_hardware)
			cJSON_AddItemToArray(array, cJSON_CreateString(*name));
	}
}

int api_timeline(const struct query_sources *sources, struct profile_request *request, cJSON *json,
		 struct error *err)
{
	if (request->live_ns || request->id || request->has_base)
		return error_set(err, -EINVAL,
				 "a timeline takes its range from from= and to= alone");

	struct span present = { request->now_ns - 1, request->now_ns };
	struct span kept = span_join(history_extent(sources->history), present);

	json_add_time(json, "oldest", kept.from_ns);
	json_add_time(json, "now", request->now_ns);
	json_add_time(json, "from", request->span.from_ns);
	json_add_time(json, "to", request->span.to_ns);
	add_types(cJSON_AddArrayToObject(json, "types"), sources->recorder);

	request->span = span_intersect(request->span, kept);
	request->selection.type = wall_type;
	return add_points(sources, request, cJSON_AddArrayToObject(json, "points"), err);
}
