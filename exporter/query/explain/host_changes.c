/* What changed for the host as a whole: steal time, pressure on memory, and one hot core. */
#include "exporter/query/explain/inquest.h"
#include "exporter/sources/host/host_times.h"
#include "exporter/sources/types.h"

/* Shares of the time. */
#define HOT_CORE 0.9
#define COOL_OTHERS 0.5
#define LEAST_PRESSURE 0.05
#define LEAST_STEAL 0.1 /* of what the CPUs were used for */

static bool is_time(const struct measure *measure, enum host_time time)
{
	return measure->kind == MEASURE_HOST && g_str_equal(measure->reason, host_time_names[time]);
}

/* Adds one of the host's times up over all CPUs, into `ret`, whose values the caller frees. */
static unsigned int sum_cores(const struct measures *measures, enum host_time time,
			      struct measure *ret)
{
	unsigned int n_cores = 0;

	*ret = (struct measure){ MEASURE_HOST, .reason = host_time_names[time], .core = "",
				 .values = g_array_new(false, true, sizeof(double)) };
	g_array_set_size(ret->values, measures->points->len);
	for (guint i = 0; i < measures->all->len; i++) {
		const struct measure *measure = measures->all->pdata[i];

		for (guint point = 0; is_time(measure, time) && point < measure->values->len;
		     point++)
			g_array_index(ret->values, double, point) += measure_at(measure, point);
		n_cores += is_time(measure, time);
	}
	return n_cores;
}

static void add_if_grown(struct inquest *inquest, enum finding_kind kind, enum host_time time,
			 double least_seconds)
{
	struct measure all;

	sum_cores(inquest->measures, time, &all);
	if (measure_sum(&all, inquest->range) >= least_seconds &&
	    measure_sum(&all, inquest->range) /
			    stretch_seconds(inquest->measures, inquest->range) >=
		    2 * measure_sum(&all, inquest->base) /
			    stretch_seconds(inquest->measures, inquest->base) &&
	    measure_has_grown(inquest->measures, &all, inquest->base, inquest->range))
		inquest_add(inquest, kind, &all);
	g_array_unref(all.values);
}

/* A core that is hot with something other than the selected processes is not their finding. */
static int add_hot_core(struct inquest *inquest, const struct measure *measure)
{
	AUTO(comparison_free) struct comparison *there = NULL;
	struct selection selection = *inquest->selection;
	struct subject subject = { .measures = inquest->measures };
	double seconds, base_share = measure_sum(measure, inquest->base) /
				     stretch_seconds(inquest->measures, inquest->base);

	selection.has_cpu = true;
	selection.cpu = strtoul(measure->core, NULL, 10);

	int r = inquest_compare(inquest, selection, cpu_type.name, DETAIL_STACKS, &there);

	if (r < 0)
		return r;
	subject.service = inquest_find_service(there, &subject, measures_service_of, &seconds);
	if (seconds <
	    (HOT_CORE - base_share) / 2 * stretch_seconds(inquest->measures, inquest->range))
		return 0;

	struct finding *finding = inquest_add(inquest, FINDING_CORE, measure);

	finding->cause = subject.service;
	inquest_name_code(inquest, finding,
			  comparison_find_growth(there, subject_test(&subject), 1));
	return 0;
}

int find_host_changes(struct inquest *inquest)
{
	g_autoptr(GPtrArray) suspects = inquest_suspects(inquest, MEASURE_HOST, false);
	double seconds = stretch_seconds(inquest->measures, inquest->range);
	struct measure used;
	unsigned int n_cores = sum_cores(inquest->measures, HOST_USED, &used);
	double all_used = measure_sum(&used, inquest->range);

	g_array_unref(used.values);
	add_if_grown(inquest, FINDING_STEAL, HOST_STEAL, LEAST_STEAL * MAX(all_used, seconds));
	add_if_grown(inquest, FINDING_PRESSURE, HOST_MEMORY_PRESSURE, LEAST_PRESSURE * seconds);
	for (guint i = 0; n_cores > 1 && i < suspects->len; i++) {
		const struct measure *measure = suspects->pdata[i];
		double its_used = measure_sum(measure, inquest->range);

		if (is_time(measure, HOST_USED) && its_used >= HOT_CORE * seconds &&
		    all_used - its_used <= COOL_OTHERS * (n_cores - 1) * seconds)
			return add_hot_core(inquest, measure);
	}
	return 0;
}
