/*
 * There are few exemplars, so each must be news. A counter is news when it becomes busy or rises
 * sharply, and a stall when its series has not lately shown one of that size. News is served in the
 * order of the budget's classes, the most urgent first, for as long as each class has room.
 */
#include "exporter/sinks/exemplars/policy.h"

#include <math.h>

#include "exporter/cgroups/scope.h"
#include "exporter/model/reason.h"
#include "exporter/sources/types.h"

#define SHARP_RISE 1.5
/* A counter that stays busy gets another this often, so that every long graph has some. */
#define REFRESH_NS (600 * NS_PER_SECOND)
/* A CPU profile with fewer samples says little, and the next window is likely to say more. */
#define ENOUGH_SAMPLES 3

/* How much longer than the stall that is shown another must be, to replace it at once. */
#define LARGER_STALL 1.25
#define LARGER_LONG_STALL 1.05
#define SHORT_STALL_NS (20 * NS_PER_MS)
#define LONG_STALL_NS (100 * NS_PER_MS)
/* After this long without one, a short stall of the same size is news again. */
#define QUIET_NS (60 * NS_PER_SECOND)

struct candidate {
	const struct series *series;
	enum budget_class class;
	double urgency; /* within its class */
	bool is_bucket; /* of a histogram, for whose long stalls a part of the budget is kept */
	unsigned int slot;
	const struct event *stall; /* or NULL for a counter */
};

static bool link_covers(const struct profile_link *link, const char *type, uint32_t cpu,
			const struct labels *labels)
{
	const char *cgroup = link->cgroup ? labels_get(labels, LABEL_CGROUP) : NULL;

	if (link->one_cpu && link->cpu != cpu)
		return false;
	if (cgroup && (link->own_tasks ? !g_str_equal(link->cgroup, cgroup) :
					 !cgroup_path_within(cgroup, link->cgroup)))
		return false;
	return g_str_equal(link->type, type) &&
	       (!link->reason || g_str_equal(link->reason, labels_get(labels, LABEL_REASON)));
}

static const struct window_type *find_type(const struct window *window, const char *name)
{
	for (guint i = 0; i < window->types->len; i++)
		if (g_str_equal(g_array_index(window->types, struct window_type, i).name, name))
			return &g_array_index(window->types, struct window_type, i);
	return NULL;
}

static bool is_busy(const struct series *series, double rate)
{
	return rate > 0 && rate >= series->link->busy_rate && isfinite(rate);
}

static uint64_t samples_needed(const struct window *window, const struct series *series)
{
	uint64_t period_ns = find_type(window, series->link->type)->period;

	if (!period_ns || is_busy(series, series->previous_rate))
		return 1;
	/* At a low frequency, even a CPU that is busy throughout gives few. */
	return CLAMP((window->end_ns - window->start_ns) / period_ns / 4, 1, ENOUGH_SAMPLES);
}

static bool has_profile(const struct window *window, const struct series *series)
{
	uint64_t needed = samples_needed(window, series), found = 0;

	for (guint i = 0; i < window->samples->len && found < needed; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);

		if (link_covers(series->link, sample->type, sample->cpu, sample->labels))
			found += MAX(sample->count, 1);
	}
	return found >= needed;
}

/* Returns whether the counter deserves an exemplar, and if so completes the candidate. */
static bool judge_counter(const struct choice *choice, struct candidate *candidate)
{
	const struct series *series = candidate->series;

	if (!is_busy(series, series->rate))
		return false;

	const struct ledger_entry *entry = g_hash_table_lookup(choice->ledger, series);
	int64_t age_ns = entry ? choice->now_ns - entry->shown_ns[0] : 0;
	bool rose = series->rate >= SHARP_RISE * series->previous_rate;
	bool news = !entry || series->rate >= SHARP_RISE * entry->exemplars.slots[0].value ||
		    (rose && age_ns >= EXEMPLAR_HOLD_NS);
	double busyness = series->rate / (series->rate + series->link->busy_rate);
	struct profile_type type;

	candidate->class = news && series->link->stall ? BUDGET_STALL : BUDGET_ROUTINE;
	profile_type_find(series->link->type, &type);
	if (type.unit != UNIT_NANOSECONDS)
		candidate->class = BUDGET_EVENT;
	/* Each flag outweighs what follows it, since busyness is at most 1. */
	candidate->urgency = 2 * news + rose + busyness;
	return news || age_ns >= REFRESH_NS;
}

/* An old stall, such as one from a program's start, must not make later ones look small. */
static double longest_held(const struct ledger_entry *entry, int64_t now_ns)
{
	double seconds = 0;

	for (int slot = 0; entry && slot < CLASSIC_BUCKETS; slot++)
		if (now_ns - entry->shown_ns[slot] < EXEMPLAR_HOLD_NS)
			seconds = MAX(seconds, entry->exemplars.slots[slot].value);
	return seconds;
}

static double stall_seconds(const struct event *stall)
{
	return (double)stall->duration_ns / NS_PER_SECOND;
}

static bool is_repeat(const struct ledger_entry *entry, const struct candidate *candidate,
		      int64_t now_ns)
{
	const struct exemplar *last = &entry->exemplars.slots[candidate->slot];
	int64_t age_ns = now_ns - entry->shown_ns[candidate->slot];
	bool is_long = candidate->stall->duration_ns >= LONG_STALL_NS;

	if (stall_seconds(candidate->stall) >=
	    (is_long ? LARGER_LONG_STALL : LARGER_STALL) * last->value)
		return false;
	if (age_ns >= EXEMPLAR_HOLD_NS &&
	    (is_long || now_ns - entry->seen_ns[candidate->slot] >= QUIET_NS))
		return false;
	return age_ns < REFRESH_NS;
}

/* Returns whether the stall deserves an exemplar, and if so completes the candidate. */
static bool judge_stall(const struct choice *choice, struct candidate *candidate)
{
	struct ledger_entry *entry = g_hash_table_lookup(choice->ledger, candidate->series);
	int64_t duration_ns = candidate->stall->duration_ns;
	double seconds = stall_seconds(candidate->stall);
	bool unusual = seconds >= LARGER_STALL * longest_held(entry, choice->now_ns);

	candidate->urgency = unusual + seconds / (seconds + 1);
	if (duration_ns < SHORT_STALL_NS)
		candidate->class = BUDGET_SHORT_STALL;
	else if (!candidate->is_bucket)
		candidate->class = BUDGET_STALL;
	else
		candidate->class =
			unusual && duration_ns >= LONG_STALL_NS ? BUDGET_LONG_STALL : BUDGET_STALL;
	if (!entry)
		return true;

	bool repeat = is_repeat(entry, candidate, choice->now_ns);

	entry->seen_ns[candidate->slot] = choice->now_ns;
	return !repeat && (unusual || candidate->class != BUDGET_SHORT_STALL);
}

/*
 * Offers the longest stall of each bucket, and a short one only if the series has no longer. A
 * counter has one bucket.
 */
static void gather_stalls(const struct choice *choice, const struct series *series,
			  bool is_histogram, GArray *candidates)
{
	const GArray *stalls = choice->window->events;
	unsigned int last_slot = CLASSIC_BUCKETS;

	for (guint i = 0; i < stalls->len; i++) {
		const struct event *stall = &g_array_index(stalls, struct event, i);
		struct candidate candidate = {
			.series = series,
			.is_bucket = is_histogram,
			.slot = is_histogram ? classic_bucket_of(stall_seconds(stall)) : 0,
			.stall = stall,
		};

		if (last_slot < CLASSIC_BUCKETS && stall->duration_ns < SHORT_STALL_NS)
			return;
		if (!link_covers(series->link, stall->type, stall->cpu, stall->labels) ||
		    candidate.slot == last_slot)
			continue;
		/* No bucket has counted it yet. */
		if (is_histogram && labels_get(stall->labels, LABEL_ONGOING)[0])
			continue;
		if (judge_stall(choice, &candidate))
			g_array_append_val(candidates, candidate);
		last_slot = candidate.slot;
	}
}

/* A window's profile for such a reason is mostly of idle waits, so it gets a stall instead. */
static bool may_be_idle(const struct profile_link *link)
{
	int reason = link->reason ? reason_parse(link->reason) : -1;

	return reason >= 0 && !(STALL_REASONS >> reason & 1);
}

static void gather(const struct choice *choice, const struct snapshot *reading, GArray *candidates)
{
	for (unsigned int i = 0; i < reading->n_families; i++) {
		bool is_histogram = reading->families[i].type == METRIC_HISTOGRAM;

		for (guint j = 0; j < reading->series[i]->len; j++) {
			struct candidate candidate = { .series = reading->series[i]->pdata[j] };

			if (!find_type(choice->window, candidate.series->link->type))
				continue;
			if (is_histogram || may_be_idle(candidate.series->link))
				gather_stalls(choice, candidate.series, is_histogram, candidates);
			else if (judge_counter(choice, &candidate))
				g_array_append_val(candidates, candidate);
		}
	}
}

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	if (x->class != y->class)
		return x->class > y->class ? -1 : 1;
	return (x->urgency < y->urgency) - (x->urgency > y->urgency);
}

static struct exemplar exemplar_of_stall(const struct event *stall)
{
	struct exemplar exemplar = {
		.timestamp_ms = stall->end_ns / NS_PER_MS,
		.value = stall_seconds(stall),
		.id = profile_id_of_stall(stall),
	};

	g_strlcpy(exemplar.trace_id, labels_get(stall->labels, LABEL_TRACE_ID),
		  sizeof(exemplar.trace_id));
	return exemplar;
}

static struct exemplar make_exemplar(const struct window *window, const struct candidate *candidate)
{
	if (candidate->stall)
		return exemplar_of_stall(candidate->stall);
	return (struct exemplar){
		.timestamp_ms =
			(window->start_ns + (window->end_ns - window->start_ns) / 2) / NS_PER_MS,
		.value = candidate->series->rate,
		.id = profile_id_of_window(window, candidate->series->link),
	};
}

static void show(const struct choice *choice, const struct candidate *candidate)
{
	const struct ledger_entry *entry = g_hash_table_lookup(choice->ledger, candidate->series);
	struct exemplar exemplar = make_exemplar(choice->window, candidate);

	if (entry &&
	    !ledger_is_later(entry, candidate->slot, choice->window, exemplar.timestamp_ms))
		return;
	ledger_record(choice->ledger, &candidate->series->key, candidate->slot, choice->window,
		      &exemplar, choice->now_ns);
	budget_spend(choice->budget, candidate->class, choice->now_ns);
}

void policy_choose(const struct choice *choice)
{
	g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

	ledger_prune(choice->ledger, choice->now_ns);
	for (guint i = 0; i < choice->readings->len; i++)
		gather(choice, choice->readings->pdata[i], candidates);
	g_array_sort(candidates, compare_candidates);

	for (guint i = 0; i < candidates->len; i++) {
		const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);

		if (budget_allows(choice->budget, candidate->class, choice->now_ns) &&
		    (candidate->stall || has_profile(choice->window, candidate->series)))
			show(choice, candidate);
	}
}
