#include "exporter/stacks/timeline.h"

#include <stdlib.h>

#include "exporter/base/clock.h"
#include "exporter/base/sorted.h"

#define KEPT_NS (60 * NS_PER_SECOND)

static void timed_sample_clear(gpointer data)
{
	struct timed_sample *sample = data;

	labels_unref(sample->labels);
	trace_unref(sample->trace);
}

GArray *timeline_new(void)
{
	GArray *timeline = g_array_sized_new(false, false, sizeof(struct timed_sample), 1);

	g_array_set_clear_func(timeline, timed_sample_clear);
	return timeline;
}

void timeline_settle(GArray *timeline, guint first_new, guint max_samples)
{
	struct timed_sample *samples = (void *)timeline->data;

	if (first_new == timeline->len)
		return;
	qsort(samples + first_new, timeline->len - first_new, sizeof(*samples), sorted_compare);

	uint64_t last_ns = samples[timeline->len - 1].time_ns;
	guint n_old = last_ns > KEPT_NS ? sorted_count_up_to(timeline, last_ns - KEPT_NS) : 0;

	n_old = MAX(n_old, timeline->len - MIN(timeline->len, max_samples));
	/* Moving the rest costs as much for a few as for many. */
	if (n_old > timeline->len / 8)
		g_array_remove_range(timeline, 0, n_old);
}

struct timeline_range timeline_between(const GArray *timeline, uint64_t from_ns, uint64_t to_ns)
{
	const struct timed_sample *samples = (void *)timeline->data;

	return (struct timeline_range){
		samples + sorted_count_up_to((GArray *)timeline, from_ns),
		samples + sorted_count_up_to((GArray *)timeline, MAX(from_ns, to_ns)),
	};
}
