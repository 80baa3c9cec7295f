#include "exporter/query/explain/memory_changes.h"

#include <math.h>

#include "exporter/base/sorted.h"
#include "exporter/query/explain/measures.h"
#include "exporter/sources/types.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

/* A fast leak takes fine steps to see, and a slow one a long time. */
#define NEAR_NS (30 * MINUTE_NS)
#define FAR_NS (1440 * MINUTE_NS)
#define FAR_STEP_NS (10 * MINUTE_NS)

/* The low of each part of a stretch must be above that of the one before, as for a sawtooth. */
#define PARTS 6
#define LEAST_PART_OF_MEAN_STEP 0.33
#define LEAST_BYTES (32 << 20)
#define LEAST_SHARE 0.1

#define MAX_OF_A_KIND 3

static const char *const keys[] = { LABEL_CGROUP, LABEL_COMM,	   LABEL_NAMESPACE,
				    LABEL_POD,	  LABEL_CONTAINER, NULL };

static bool is_steady(const struct level *levels, size_t count)
{
	double lows[PARTS];

	for (size_t part = 0; part < PARTS; part++) {
		lows[part] = INFINITY;
		for (size_t i = count * part / PARTS; i < count * (part + 1) / PARTS; i++)
			lows[part] = MIN(lows[part], levels[i].bytes);
	}

	double growth = lows[PARTS - 1] - lows[0];

	for (size_t part = 1; part < PARTS; part++)
		if (lows[part] - lows[part - 1] < LEAST_PART_OF_MEAN_STEP * growth / (PARTS - 1))
			return false;
	return growth >= MAX(LEAST_BYTES, LEAST_SHARE * lows[0]) && levels[0].bytes < lows[1];
}

struct rise find_rise(const struct level *levels, size_t count)
{
	for (size_t first = 0; first + PARTS <= count; first++) {
		const struct level *last = &levels[count - 1];

		if (is_steady(levels + first, count - first))
			return (struct rise){ { levels[first].span.from_ns, last->span.to_ns },
					      levels[first].bytes,
					      last->bytes };
	}
	return (struct rise){};
}

static uint64_t sum_at(const struct timeline_point *point, const GArray *numbers)
{
	uint64_t sum = 0;

	for (guint i = 0; i < numbers->len; i++)
		if (g_array_index(numbers, guint, i) < point->values->len)
			sum += g_array_index(point->values, uint64_t,
					     g_array_index(numbers, guint, i));
	return sum;
}

/* Of a service's levels that end by `until_ns`, since it last had none. */
static struct rise rise_of(const struct step_totals *totals, const GArray *numbers,
			   int64_t until_ns)
{
	g_autoptr(GArray) levels = g_array_new(false, false, sizeof(struct level));

	for (guint i = 0; i < totals->points->len; i++) {
		const struct timeline_point *point =
			&g_array_index(totals->points, struct timeline_point, i);
		struct level level = { point->span, (double)sum_at(point, numbers) * NS_PER_SECOND /
							    MAX(point->covered_ns, 1) };

		if (point->span.to_ns > until_ns)
			break;
		/* The window in progress only repeats the last reading. */
		if (i + 1 == totals->points->len && levels->len &&
		    fabs(level.bytes - g_array_index(levels, struct level, levels->len - 1).bytes) <
			    1 << 19)
			break;
		g_array_append_val(levels, level);
		if (!level.bytes)
			g_array_set_size(levels, 0);
	}
	return find_rise((struct level *)levels->data, levels->len);
}

/* One type over time. */
struct history_of {
	struct selection selection;
	struct step_totals totals;
	GPtrArray *services;
	GHashTable *numbers; /* by service: those of its sets of labels */
};

static void history_of_clear(struct history_of *history)
{
	step_totals_clear(&history->totals);
	g_clear_pointer(&history->services, g_ptr_array_unref);
	g_clear_pointer(&history->numbers, g_hash_table_unref);
}

#define AUTO_HISTORY __attribute__((cleanup(history_of_clear)))

static int read_history(const struct query *query, const struct explanation *result,
			const struct profile_type *type, struct span span, int64_t step_ns,
			struct history_of *ret)
{
	ret->selection = *result->selection;
	ret->selection.type = *type;
	ret->services = g_ptr_array_new();
	ret->numbers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);

	struct step_totals totals = {};
	int r = timeline_read(query, &ret->selection, keys, span, step_ns ?: timeline_step_ns(span),
			      &totals);

	ret->totals = totals;
	for (guint i = 1; r == 0 && i < ret->totals.profile->labels->len; i++) {
		struct service *service = measures_service_of(
			result->measures, ret->totals.profile->labels->pdata[i]);

		if (service && !g_hash_table_contains(ret->numbers, service)) {
			g_hash_table_insert(ret->numbers, service,
					    g_array_new(false, false, sizeof(guint)));
			g_ptr_array_add(ret->services, service);
		}
		if (service)
			g_array_append_val(g_hash_table_lookup(ret->numbers, service), i);
	}
	return r;
}

static struct rise longest_rise(const struct history_of *near, const struct history_of *far,
				const struct service *service, int64_t until_ns)
{
	struct rise rises[2] = {};

	for (int i = 0; i < 2; i++) {
		const struct history_of *history = i ? far : near;
		const GArray *numbers =
			history->numbers ? g_hash_table_lookup(history->numbers, service) : NULL;

		if (numbers)
			rises[i] = rise_of(&history->totals, numbers, until_ns);
	}
	return span_empty(rises[1].span) ? rises[0] : rises[1];
}

static void add_finding(struct explanation *result, GPtrArray *list, struct finding finding)
{
	finding.echoes = g_ptr_array_new();
	g_ptr_array_add(result->all_findings, g_memdup2(&finding, sizeof(finding)));
	g_ptr_array_add(list, result->all_findings->pdata[result->all_findings->len - 1]);
}

static struct finding kills_of(const struct history_of *kills, const struct service *service)
{
	const GArray *numbers = g_hash_table_lookup(kills->numbers, service);
	struct finding finding = { FINDING_OOM, .victim = service };

	for (guint i = 0; i < kills->totals.points->len; i++) {
		const struct timeline_point *point =
			&g_array_index(kills->totals.points, struct timeline_point, i);
		uint64_t count = sum_at(point, numbers);

		finding.n_kills += count;
		finding.killed_ns = count ? point->span.from_ns : finding.killed_ns;
	}
	return finding;
}

static gint larger_first(gconstpointer a, gconstpointer b)
{
	const struct finding *x = *(struct finding **)a, *y = *(struct finding **)b;

	if (x->kind == FINDING_OOM)
		return COMPARE(y->n_kills, x->n_kills);
	return COMPARE(rise_bytes(y->rise), rise_bytes(x->rise));
}

static void keep_largest(struct explanation *result, GPtrArray *findings, bool comes_first)
{
	g_ptr_array_sort(findings, larger_first);
	for (guint i = 0; i < MIN(findings->len, MAX_OF_A_KIND); i++)
		g_ptr_array_insert(result->findings, comes_first ? (gint)i : -1,
				   findings->pdata[i]);
	if (findings->len > MAX_OF_A_KIND)
		g_ptr_array_add(result->notes,
				g_strdup_printf("%u more services %s.",
						findings->len - MAX_OF_A_KIND,
						comes_first ? "were killed: see type=oom" :
							      "grew: see type=memory"));
}

int find_memory_changes(const struct query *query, struct span searched, struct explanation *result)
{
	struct span kept = query_extent(query);
	struct span near_span =
		span_intersect((struct span){ searched.to_ns - NEAR_NS, searched.to_ns }, kept);
	struct span far_span =
		span_intersect((struct span){ searched.to_ns - FAR_NS, searched.to_ns }, kept);
	AUTO_HISTORY struct history_of kills = {};
	AUTO_HISTORY struct history_of near = {};
	AUTO_HISTORY struct history_of far = {};
	g_autoptr(GPtrArray) killed = g_ptr_array_new(), grown = g_ptr_array_new();
	int r = read_history(query, result, &oom_type, searched, 0, &kills);

	if (r == 0)
		r = read_history(query, result, &memory_type, near_span, 0, &near);
	if (r == 0 && far_span.to_ns - far_span.from_ns >= PARTS * FAR_STEP_NS)
		r = read_history(query, result, &memory_type, far_span, FAR_STEP_NS, &far);
	if (r != 0)
		return r;
	for (guint i = 0; i < kills.services->len; i++) {
		struct finding finding = kills_of(&kills, kills.services->pdata[i]);

		finding.rise = longest_rise(&near, &far, finding.victim, finding.killed_ns);
		if (finding.n_kills)
			add_finding(result, killed, finding);
	}
	for (guint i = 0; i < near.services->len; i++) {
		const struct service *service = near.services->pdata[i];
		struct rise rise = longest_rise(&near, &far, service, INT64_MAX);

		if (!span_empty(rise.span) && !g_hash_table_contains(kills.numbers, service))
			add_finding(result, grown,
				    (struct finding){ FINDING_GROWTH, .victim = service,
						      .rise = rise });
	}
	keep_largest(result, killed, true);
	keep_largest(result, grown, false);
	return 0;
}
