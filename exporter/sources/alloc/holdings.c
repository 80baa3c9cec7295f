#include "exporter/sources/alloc/holdings.h"

#include <math.h>

#include "exporter/base/clock.h"

static const struct {
	int from_seconds;
	const char *name;
} ages[] = {
	{ 0, "0-1s" },	  { 1, "1-3s" },     { 3, "3-10s" },
	{ 10, "10-30s" }, { 30, "30-100s" }, { 100, "100s+" },
};

#define AGES G_N_ELEMENTS(ages)

struct site {
	struct sample sample;
	struct {
		uint64_t count, bytes;
		double objects;
	} held[AGES];
};

struct holdings {
	const GArray *samples;
	GHashTable *indexes; /* of each site's sample, plus 1 */
	GHashTable *sites;   /* those that hold something */
	struct span span;
	int64_t end_ns, min_age_ns;
	uint64_t bytes[AGES], young_bytes, n_lost;
};

static void site_free(gpointer site)
{
	sample_clear(&((struct site *)site)->sample);
	g_free(site);
}

struct holdings *holdings_new(const struct window *window, struct span span, int64_t end_ns,
			      int64_t min_age_ns)
{
	struct holdings holdings = {
		window->samples,
		g_hash_table_new(NULL, NULL),
		g_hash_table_new_full(NULL, NULL, NULL, site_free),
		span,
		end_ns,
		.min_age_ns = min_age_ns,
	};

	for (guint i = 0; i < window->samples->len; i++) {
		const struct labels *labels =
			g_array_index(window->samples, struct sample, i).labels;

		g_hash_table_insert(holdings.indexes,
				    GUINT_TO_POINTER(labels_get_number(labels, LABEL_SITE)),
				    GUINT_TO_POINTER(i + 1));
	}
	return g_memdup2(&holdings, sizeof(holdings));
}

void holdings_free(struct holdings *holdings)
{
	g_hash_table_unref(holdings->indexes);
	g_hash_table_unref(holdings->sites);
	g_free(holdings);
}

/* Without the allocator's own functions, so that a table by `self` names the code that keeps it. */
static struct stack *callers_of(const struct stack *stack)
{
	g_autofree struct frame **frames = g_new(struct frame *, stack->n_frames);
	uint32_t first = stack->n_frames > 1, count = 0;

	while (first + 1 < stack->n_frames &&
	       g_str_has_prefix(stack->frames[first]->lines[0].function, "operator new"))
		first++;
	while (first < stack->n_frames)
		frames[count++] = frame_ref(stack->frames[first++]);
	return stack_new(frames, count);
}

/* NULL if its sample was lost. */
static struct site *site_of(struct holdings *holdings, const struct held_block *block)
{
	gpointer key = GUINT_TO_POINTER(block->site);
	guint index = GPOINTER_TO_UINT(g_hash_table_lookup(holdings->indexes, key));
	struct site *site = g_hash_table_lookup(holdings->sites, key);

	if (site || !index)
		return site;
	site = g_new0(struct site, 1);
	site->sample = g_array_index(holdings->samples, struct sample, index - 1);
	labels_ref(site->sample.labels);
	site->sample.stack = callers_of(site->sample.stack);
	g_hash_table_insert(holdings->sites, key, site);
	return site;
}

void holdings_add(struct holdings *holdings, const struct held_block *block)
{
	int64_t time_ns = block->time_ns, age_ns = holdings->end_ns - time_ns;
	size_t age = AGES - 1;

	if (time_ns < holdings->span.from_ns || time_ns >= holdings->span.to_ns)
		return;
	if (age_ns < holdings->min_age_ns) {
		holdings->young_bytes += block->weight;
		return;
	}

	struct site *site = site_of(holdings, block);

	holdings->n_lost += !site;
	if (!site)
		return;
	while (age && age_ns < ages[age].from_seconds * NS_PER_SECOND)
		age--;
	site->held[age].count++;
	site->held[age].bytes += block->weight;
	site->held[age].objects += (double)block->weight / block->size_bytes;
	holdings->bytes[age] += block->weight;
}

static void append_site(const struct site *site, GArray *samples)
{
	for (size_t age = 0; age < AGES; age++) {
		if (!site->held[age].count)
			continue;

		AUTO(labels_unref)
		struct labels *labels = LABELS_WITH(site->sample.labels, { LABEL_SITE, NULL },
						    { LABEL_AGE, ages[age].name });

		samples_append(samples,
			       &(struct sample){ site->sample.type, labels, site->sample.stack,
						 site->held[age].count, site->held[age].bytes,
						 llround(site->held[age].objects),
						 site->sample.cpu });
	}
}

void holdings_fill(const struct holdings *holdings, struct window *window)
{
	GHashTableIter sites;
	gpointer site;

	g_array_set_size(window->samples, 0);
	g_array_set_size(window->traced, 0);
	g_hash_table_iter_init(&sites, holdings->sites);
	while (g_hash_table_iter_next(&sites, NULL, &site))
		append_site(site, window->samples);
	g_array_index(window->types, struct window_type, 0).lost += holdings->n_lost;
}

void holdings_describe(const struct holdings *holdings, GString *out)
{
	g_autofree char *young = g_format_size_full(holdings->young_bytes, G_FORMAT_SIZE_IEC_UNITS);
	const char *before = " Held for ";

	for (size_t age = AGES; age--;) {
		g_autofree char *size =
			g_format_size_full(holdings->bytes[age], G_FORMAT_SIZE_IEC_UNITS);

		if (!holdings->bytes[age])
			continue;
		g_string_append_printf(out, "%s%s: %s", before, ages[age].name, size);
		before = "; for ";
	}
	g_string_append(out, before[0] == ';' ? "." : "");
	if (holdings->young_bytes)
		g_string_append_printf(
			out, " %s that is younger than %.3g s is left out; min_age=0 shows it.",
			young, (double)holdings->min_age_ns / NS_PER_SECOND);
}
