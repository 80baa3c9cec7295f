#include "exporter/query/explain/comparison.h"

#include "exporter/base/hash.h"

/* A function has most of the growth if it has this share of what any has. */
#define MOST 0.6

struct function {
	const struct frame *frame; /* one that has it */
	const struct frame_line *line;
	enum ownership ownership;
	bool has_ownership;

	/* These are for one search. */
	uint32_t search, sample; /* in which it was last met */
	double seconds[SIDES];
	double leaf_distance; /* in frames, times the seconds in the range */
	double as_caller[SIDES];
};

struct comparison {
	struct selection selection;
	struct rules *rules;
	struct profile *profiles[SIDES];

	GHashTable *functions;		    /* by name */
	struct function ***by_frame[SIDES]; /* each frame's, once it has been met */
	GPtrArray *met;			    /* in this search */
	uint32_t n_searches, n_samples;
};

int comparison_new(const struct comparing *comparing, const struct selection *selection,
		   enum detail detail, const char *const *group_by, struct comparison **ret)
{
	struct comparison *comparison = *ret = g_new0(struct comparison, 1);
	const struct span spans[SIDES] = { comparing->range, comparing->base };
	int r = 0;

	comparison->selection = *selection;
	comparison->rules = comparing->rules;
	comparison->functions = g_hash_table_new_full(hash_table_text, g_str_equal, NULL, g_free);
	comparison->met = g_ptr_array_new();
	for (int side = 0; side < SIDES; side++) {
		struct profile *profile = query_profile_new(
			comparing->query, &comparison->selection, detail, group_by);

		r = r ?: query_merge(comparing->query, spans[side], profile);
		comparison->profiles[side] = profile;
		comparison->by_frame[side] = g_new0(struct function **, profile->frames->len);
	}
	return r;
}

void comparison_free(struct comparison *comparison)
{
	if (!comparison)
		return;
	for (int side = 0; side < SIDES; side++) {
		for (guint i = 0; i < comparison->profiles[side]->frames->len; i++)
			g_free(comparison->by_frame[side][i]);
		g_free(comparison->by_frame[side]);
		profile_free(comparison->profiles[side]);
	}
	g_hash_table_unref(comparison->functions);
	g_ptr_array_unref(comparison->met);
	g_free(comparison);
}

const struct profile *comparison_profile(const struct comparison *comparison, enum side side)
{
	return comparison->profiles[side];
}

double comparison_scale(const struct comparison *comparison, enum side side)
{
	struct profile *const *profiles = comparison->profiles;

	if (!profiles[SIDE_RANGE]->covered_ns || !profiles[SIDE_BASE]->covered_ns)
		return 0;
	return (double)profiles[SIDE_RANGE]->covered_ns / profiles[side]->covered_ns /
	       NS_PER_SECOND;
}

/* The functions of a node's frame, the innermost first, and then NULL. */
static struct function **functions_at(struct comparison *comparison, enum side side, uint32_t node)
{
	const struct profile *profile = comparison->profiles[side];
	struct function ***known = &comparison->by_frame[side][profile_frame_number(profile, node)];
	const struct frame *frame = profile_frame(profile, node);

	if (*known)
		return *known;
	*known = g_new0(struct function *, frame->n_lines + 1);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		const char *name = frame->lines[i].function;
		struct function *function = g_hash_table_lookup(comparison->functions, name);

		if (!function) {
			function = g_memdup2(&(struct function){ frame, .line = &frame->lines[i] },
					     sizeof(*function));
			g_hash_table_insert(comparison->functions, (gpointer)name, function);
		}
		(*known)[i] = function;
	}
	return *known;
}

static enum ownership ownership_of(const struct comparison *comparison, struct function *function)
{
	if (!function->has_ownership)
		function->ownership =
			rules_ownership(comparison->rules, function->frame, function->line);
	function->has_ownership = true;
	return function->ownership;
}

/* One search, at one of its samples. */
struct visit {
	struct comparison *comparison;
	enum side side;
	uint32_t leaf;
	double seconds;
	struct growth *growth;
	struct function *chosen;
};

static void visit_samples(struct visit visit, struct label_test test,
			  void (*take)(const struct visit *visit))
{
	for (visit.side = 0; visit.side < SIDES; visit.side++) {
		const struct profile *profile = visit.comparison->profiles[visit.side];
		double scale = comparison_scale(visit.comparison, visit.side);
		g_autofree bool *passes = g_new0(bool, profile->labels->len);

		for (guint i = 1; i < profile->labels->len; i++)
			passes[i] = test.passes(test.context, profile->labels->pdata[i]);
		for (uint32_t number = 1; number <= profile->samples.count; number++) {
			if (!passes[pair_first(profile->samples.keys[number])])
				continue;

			struct profile_sample sample = profile_sample(profile, number);

			visit.leaf = sample.node;
			visit.seconds = sample.value * scale;
			take(&visit);
		}
	}
}

/* A function that recurs counts once for each sample. */
static void add_to_functions(const struct visit *visit)
{
	struct comparison *comparison = visit->comparison;
	const struct profile *profile = comparison->profiles[visit->side];
	uint32_t sample = ++comparison->n_samples, distance = 0;

	visit->growth->total[visit->side] += visit->seconds;
	for (uint32_t node = visit->leaf; node; node = profile_caller(profile, node)) {
		for (struct function **at = functions_at(comparison, visit->side, node); *at;
		     at++, distance++) {
			struct function *function = *at;

			if (function->search != comparison->n_searches) {
				*function = (struct function){ function->frame, function->line,
							       function->ownership,
							       function->has_ownership,
							       .search = comparison->n_searches };
				g_ptr_array_add(comparison->met, function);
			}
			if (function->sample == sample)
				continue;
			function->sample = sample;
			function->seconds[visit->side] += visit->seconds;
			if (visit->side == SIDE_RANGE)
				function->leaf_distance += distance * visit->seconds;
		}
	}
}

/* Credits the nearest caller of the chosen function that is as much the program's own. */
static void add_to_caller(const struct visit *visit)
{
	const struct profile *profile = visit->comparison->profiles[visit->side];
	bool is_outside = false;

	for (uint32_t node = visit->leaf; node; node = profile_caller(profile, node)) {
		for (struct function **at = functions_at(visit->comparison, visit->side, node); *at;
		     at++) {
			if (*at == visit->chosen) {
				is_outside = true;
			} else if (is_outside && ownership_of(visit->comparison, *at) >=
							 visit->chosen->ownership) {
				(*at)->as_caller[visit->side] += visit->seconds;
				return;
			}
		}
	}
}

static double growth_of(const double seconds[SIDES], double factor)
{
	return seconds[SIDE_RANGE] - factor * seconds[SIDE_BASE];
}

static bool is_better(const struct function *function, const struct function *best)
{
	if (!best || function->ownership != best->ownership)
		return function->ownership > (best ? best->ownership : OWNED_BY_NOBODY);
	return function->leaf_distance / function->seconds[SIDE_RANGE] <
	       best->leaf_distance / best->seconds[SIDE_RANGE];
}

static struct function *choose_function(struct comparison *comparison, double factor,
					struct growth *growth)
{
	double most = growth_of(growth->total, factor);
	struct function *best = NULL;

	for (guint i = 0; i < comparison->met->len; i++)
		most = MAX(most, growth_of(((struct function *)comparison->met->pdata[i])->seconds,
					   factor));
	for (guint i = 0; most > 0 && i < comparison->met->len; i++) {
		struct function *function = comparison->met->pdata[i];

		if (growth_of(function->seconds, factor) < MOST * most ||
		    ownership_of(comparison, function) == OWNED_BY_NOBODY)
			continue;
		g_ptr_array_add(growth->path, (gpointer)function->line->function);
		best = is_better(function, best) ? function : best;
	}
	return best;
}

static const char *choose_caller(const struct comparison *comparison, const struct function *chosen,
				 double factor)
{
	const struct function *best = NULL;

	for (guint i = 0; i < comparison->met->len; i++) {
		const struct function *function = comparison->met->pdata[i];

		if (growth_of(function->as_caller, factor) >
		    (best ? growth_of(best->as_caller, factor) : 0))
			best = function;
	}
	if (!best || growth_of(best->as_caller, factor) < MOST * growth_of(chosen->seconds, factor))
		return NULL;
	return best->line->function;
}

struct growth comparison_find_growth(struct comparison *comparison, struct label_test test,
				     double factor)
{
	struct growth growth = { .path = g_ptr_array_new() };
	struct visit visit = { comparison, .growth = &growth };

	comparison->n_searches++;
	g_ptr_array_set_size(comparison->met, 0);
	visit_samples(visit, test, add_to_functions);
	visit.chosen = choose_function(comparison, factor, &growth);
	if (!visit.chosen)
		return growth;
	growth.function = visit.chosen->line->function;
	memcpy(growth.in_function, visit.chosen->seconds, sizeof(growth.in_function));
	visit_samples(visit, test, add_to_caller);
	growth.caller = choose_caller(comparison, visit.chosen, factor);
	return growth;
}
