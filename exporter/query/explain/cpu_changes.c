/* Why a service takes more CPU: it is new, it has more to do, it runs slower, or a function grew.
 */
#include <math.h>

#include "exporter/query/explain/inquest.h"
#include "exporter/sources/types.h"

/* More traffic is the whole story if it leaves less than this of the growth. */
#define UNEXPLAINED 0.3
/* The rest of a service's code shows how its load changed, if it has so many samples. */
#define LEAST_REST_SAMPLES 20

/* Over so long bursts even out, and a function's own growth can be believed. */
#define LONG_RANGE_SECONDS 3000
#define FUNCTION_FACTOR 1.5
#define FUNCTION_SHARE 0.05

#define IPC_FALL 0.75

/* The standard error of what the function has beyond `factor` times its base. */
static double sampling_error(const struct inquest *inquest, const double seconds[SIDES],
			     double factor)
{
	double base_weight = comparison_scale(inquest->cpu, SIDE_BASE) * NS_PER_SECOND;

	return sqrt(inquest->measures->period *
		    (seconds[SIDE_RANGE] + factor * factor * base_weight * seconds[SIDE_BASE]));
}

/* How much more work there was, by the wakeups, or by the code outside the function. */
static double load_factor(const struct inquest *inquest, const struct growth *growth,
			  double traffic)
{
	double rest = growth->total[SIDE_RANGE] - growth->in_function[SIDE_RANGE];
	double base_rest = growth->total[SIDE_BASE] - growth->in_function[SIDE_BASE];

	if (base_rest < LEAST_REST_SAMPLES * inquest->measures->period)
		return traffic;
	return MAX(traffic, rest / base_rest);
}

/* Whether the function has grown by more than the load, by so many standard errors. */
static bool outgrows_load(const struct inquest *inquest, const struct growth *growth,
			  double traffic, double errors)
{
	const double *seconds = growth->in_function;
	double factor = load_factor(inquest, growth, traffic);
	double excess = seconds[SIDE_RANGE] - factor * seconds[SIDE_BASE];

	return growth->function &&
	       excess >= (seconds[SIDE_RANGE] - traffic * seconds[SIDE_BASE]) / 2 &&
	       excess >= errors * sampling_error(inquest, seconds, factor);
}

static struct growth find_growth(const struct inquest *inquest, const struct service *service,
				 double factor)
{
	struct subject subject = { inquest->measures, .service = service };

	return comparison_find_growth(inquest->cpu, subject_test(&subject), factor);
}

static void blame_function(struct inquest *inquest, struct finding *finding, struct growth growth)
{
	finding->cause = finding->victim;
	if (finding->kind == FINDING_CPU && growth.function) {
		finding->seconds = growth.in_function[SIDE_RANGE];
		finding->base_seconds = growth.in_function[SIDE_BASE];
	}
	inquest_name_code(inquest, finding, growth);
}

static void add_grown(struct inquest *inquest, const struct measure *measure)
{
	struct finding *finding = inquest_add(inquest, FINDING_CPU, measure);
	double traffic = MAX(finding->traffic, 1);
	bool is_traffic = finding->seconds - traffic * finding->base_seconds <
			  UNEXPLAINED * finding_growth(finding);
	struct growth growth = find_growth(inquest, measure->service, is_traffic ? 1 : traffic);

	if (!service_is_seen(measure->service, inquest->base))
		finding->kind = FINDING_NEW;
	else if (is_traffic || (growth.function && !outgrows_load(inquest, &growth, traffic, 2)))
		finding->kind = FINDING_LOAD;
	blame_function(inquest, finding, growth);
}

/* A service's total swings with the time of day, which can hide one function's growth. */
static void add_hidden(struct inquest *inquest, const struct measure *measure)
{
	double traffic = MAX(
		traffic_factor(inquest->measures, measure->service, inquest->base, inquest->range),
		1);
	struct growth growth = find_growth(inquest, measure->service, traffic);
	double expected = load_factor(inquest, &growth, traffic) * growth.in_function[SIDE_BASE];
	double excess = growth.in_function[SIDE_RANGE] - expected;

	if (service_is_seen(measure->service, inquest->base) &&
	    outgrows_load(inquest, &growth, traffic, 6) &&
	    growth.in_function[SIDE_RANGE] >= FUNCTION_FACTOR * expected &&
	    excess >= FUNCTION_SHARE * growth.total[SIDE_RANGE] &&
	    excess >= least_loss_seconds(stretch_seconds(inquest->measures, inquest->range)))
		blame_function(inquest, inquest_add(inquest, FINDING_CPU, measure), growth);
	else
		g_ptr_array_unref(growth.path);
}

static struct growth find_totals(const struct inquest *inquest, struct comparison *comparison,
				 const struct service *service)
{
	struct subject subject = { inquest->measures, .service = service };
	struct growth growth = comparison_find_growth(comparison, subject_test(&subject), 1);

	g_clear_pointer(&growth.path, g_ptr_array_unref);
	return growth;
}

/* The same instructions in more cycles are no more work, and no change in the code. */
static int check_ipc(struct inquest *inquest, guint first)
{
	AUTO(comparison_free) struct comparison *cycles = NULL;
	AUTO(comparison_free) struct comparison *instructions = NULL;
	int r = inquest_compare(inquest, *inquest->selection, "cycles", DETAIL_NONE, &cycles);

	if (r < 0 || !comparison_scale(cycles, SIDE_BASE))
		return r;
	r = inquest_compare(inquest, *inquest->selection, "instructions", DETAIL_NONE,
			    &instructions);
	for (guint i = first; r == 0 && i < inquest->findings->len; i++) {
		struct finding *finding = inquest->findings->pdata[i];
		struct growth time = find_totals(inquest, cycles, finding->victim);
		struct growth work = find_totals(inquest, instructions, finding->victim);

		if (!time.total[SIDE_RANGE] || !time.total[SIDE_BASE] || !work.total[SIDE_RANGE])
			continue;
		finding->ipc = work.total[SIDE_RANGE] / time.total[SIDE_RANGE];
		finding->base_ipc = work.total[SIDE_BASE] / time.total[SIDE_BASE];
		/* The fall must account for most of the growth, and not just come with it. */
		if (finding->ipc <= IPC_FALL * finding->base_ipc &&
		    finding->base_ipc / finding->ipc >
			    work.total[SIDE_RANGE] / work.total[SIDE_BASE])
			finding->kind = FINDING_IPC;
	}
	return r;
}

int find_cpu_changes(struct inquest *inquest)
{
	bool is_long = MIN(stretch_seconds(inquest->measures, inquest->range),
			   stretch_seconds(inquest->measures, inquest->base)) >= LONG_RANGE_SECONDS;
	g_autoptr(GPtrArray) suspects = inquest_suspects(inquest, MEASURE_CPU, is_long);
	guint first = inquest->findings->len;

	for (guint i = 0; i < suspects->len; i++) {
		const struct measure *measure = suspects->pdata[i];

		if (measure_has_grown(inquest->measures, measure, inquest->base, inquest->range))
			add_grown(inquest, measure);
		else
			add_hidden(inquest, measure);
	}
	return inquest->findings->len > first ? check_ipc(inquest, first) : 0;
}
