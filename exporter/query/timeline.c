#include "exporter/query/timeline.h"

#define MAX_STEPS 180

/* From ten minutes up these are whole coarse windows, of which the history reads one row each. */
int64_t timeline_step_ns(struct span span)
{
	static const int seconds[] = { 1, 2, 5, 10, 20, 30, 60, 120, 600, 1200 };
	const int64_t hour_ns = 3600 * NS_PER_SECOND;
	int64_t least_ns = (span.to_ns - span.from_ns) / MAX_STEPS;

	for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
		if (seconds[i] * NS_PER_SECOND >= least_ns)
			return seconds[i] * NS_PER_SECOND;
	return (least_ns + hour_ns - 1) / hour_ns * hour_ns;
}

struct reading {
	int64_t first_step, step_ns;
	struct timeline_point points[MAX_STEPS + 2];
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
	struct reading *reading = context;
	int64_t step = span.from_ns / reading->step_ns - reading->first_step;
	struct timeline_point *point = &reading->points[CLAMP(step, 0, MAX_STEPS + 1)];

	point->span = span_join(point->span, span);
	point->covered_ns += span.to_ns - span.from_ns;
	point->values = point->values ?: g_array_new(false, true, sizeof(uint64_t));
	element(point->values, profile->labels->len - 1);
	element(reading->taken, profile->samples.count);
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		uint64_t *taken = &g_array_index(reading->taken, uint64_t, number);

		g_array_index(point->values, uint64_t, sample.labels_number) +=
			sample.value - *taken;
		*taken = sample.value;
	}
}

static void point_clear(gpointer point)
{
	g_array_unref(((struct timeline_point *)point)->values);
}

int timeline_read(const struct query *query, const struct selection *selection,
		  const char *const *group_by, struct span span, int64_t step_ns,
		  struct step_totals *ret)
{
	g_autoptr(GArray) taken = g_array_new(false, true, sizeof(uint64_t));
	struct reading reading = { span.from_ns / step_ns, step_ns, .taken = taken };

	ret->profile = query_profile_new(query, selection, DETAIL_NONE, group_by);
	ret->profile->watcher = (struct profile_watcher){ step_ns, take_window, &reading };

	int r = query_merge(query, span, ret->profile);

	ret->profile->watcher = (struct profile_watcher){};
	ret->points = g_array_new(false, false, sizeof(struct timeline_point));
	g_array_set_clear_func(ret->points, point_clear);
	for (size_t i = 0; i < G_N_ELEMENTS(reading.points); i++)
		if (reading.points[i].values)
			g_array_append_val(ret->points, reading.points[i]);
	return r;
}

void step_totals_clear(struct step_totals *totals)
{
	g_clear_pointer(&totals->profile, profile_free);
	g_clear_pointer(&totals->points, g_array_unref);
}
