#include "exporter/recorder/tally.h"

#include "exporter/base/clock.h"
#include "exporter/model/trace_ids.h"
#include "exporter/recorder/heavy_spans.h"

/* A series is one cgroup and reason. It keeps its longest events, no two of them alike. */
#define EVENTS_PER_SERIES 8
#define MAX_EVENT_SERIES 4096

#define MAX_TRACED_SAMPLES 32768

#define LONG_EVENT_NS (100 * NS_PER_MS)
#define SHORT_EVENTS_PER_SERIES 4
#define MIN_SHORT_EVENTS 16 /* for which a window has room, however many long ones there are */

struct series_events {
	unsigned int n;
	struct event longest[EVENTS_PER_SERIES]; /* the longest first */
};

struct tally {
	int64_t start_ns;
	GHashTable *samples, *traced; /* from sample_sums_new() */
	uint64_t n_traced;	      /* the samples that came with ids */
	GHashTable *events;	      /* struct series_events, by reason and cgroup */
	uint64_t lost[SAMPLE_TYPES];
};

static void series_events_free(gpointer data)
{
	struct series_events *series = data;

	while (series->n)
		event_clear(&series->longest[--series->n]);
	g_free(series);
}

struct tally *tally_new(int64_t start_ns)
{
	struct tally *tally = g_new0(struct tally, 1);

	tally->start_ns = start_ns;
	tally->samples = sample_sums_new();
	tally->traced = sample_sums_new();
	tally->events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, series_events_free);
	return tally;
}

void tally_free(struct tally *tally)
{
	if (!tally)
		return;
	g_hash_table_unref(tally->samples);
	g_hash_table_unref(tally->traced);
	g_hash_table_unref(tally->events);
	g_free(tally);
}

bool tally_add(struct tally *tally, unsigned int type_id, const struct sample *sample)
{
	AUTO(labels_unref)
	struct labels *labels = labels_with_ids(sample->labels, &(struct trace_ids){});
	struct sample plain = *sample;

	plain.labels = labels;
	if (!sample_sums_add(tally->samples, &plain, TALLY_MAX_SAMPLES)) {
		tally->lost[type_id] += sample->count;
		return false;
	}
	if (labels != sample->labels) {
		sample_sums_add(tally->traced, sample, MAX_TRACED_SAMPLES);
		tally->n_traced += sample->count;
	}
	return true;
}

uint64_t tally_lost_ids(const struct tally *tally, const struct window *window)
{
	uint64_t n_lost = tally->n_traced;

	for (guint i = 0; i < window->traced->len; i++)
		n_lost -= g_array_index(window->traced, struct sample, i).count;
	return n_lost;
}

void tally_add_losses(struct tally *tally, const uint64_t lost[SAMPLE_TYPES])
{
	for (unsigned int id = 0; id < SAMPLE_TYPES; id++)
		tally->lost[id] += lost[id];
}

uint64_t tally_lost(const struct tally *tally, unsigned int type_id)
{
	return tally->lost[type_id];
}

static bool have_same_label(const struct event *a, const struct event *b, const char *key)
{
	return g_str_equal(labels_get(a->labels, key), labels_get(b->labels, key));
}

static struct event *series_find_like(struct series_events *series, const struct event *event)
{
	unsigned int room =
		event->duration_ns >= LONG_EVENT_NS ? EVENTS_PER_SERIES : SHORT_EVENTS_PER_SERIES;

	/* A pause already stands for all of its threads, so each is kept while there is room. */
	if (labels_get(event->labels, LABEL_THREADS)[0] && series->n < room)
		return NULL;

	/* Each span has its own stall, as long as that leaves room for stalls of other kinds. */
	bool goes_by_span = series->n < room / 2 && labels_have_ids(event->labels);

	for (struct event *kept = series->longest + series->n; kept-- > series->longest;)
		if ((!goes_by_span || labels_have_same_ids(kept->labels, event->labels)) &&
		    have_same_label(kept, event, LABEL_COMM) &&
		    have_same_label(kept, event, LABEL_DETAIL) &&
		    have_same_label(kept, event, LABEL_ONGOING) &&
		    stack_same_user_functions(kept->stack, event->stack))
			return kept;
	return NULL;
}

void tally_add_event(struct tally *tally, const struct event *event)
{
	g_autofree char *key = g_strconcat(labels_get(event->labels, LABEL_REASON),
					   labels_get(event->labels, LABEL_CGROUP), NULL);
	struct series_events *series = g_hash_table_lookup(tally->events, key);

	if (!series && g_hash_table_size(tally->events) >= MAX_EVENT_SERIES)
		return;
	if (!series) {
		series = g_new0(struct series_events, 1);
		g_hash_table_insert(tally->events, g_steal_pointer(&key), series);
	}

	struct event *like = series_find_like(series, event);
	struct event *rival =
		like  ?:
			&series->longest[series->n < EVENTS_PER_SERIES ? series->n++ :
									 series->n - 1];
	uint32_t count = event->count + (like ? like->count : 0);

	if (event->duration_ns > rival->duration_ns) {
		event_clear(rival);
		*rival = event_copy(event);
	} else if (!like) {
		return;
	}
	rival->count = count;
	qsort(series->longest, series->n, sizeof(*rival), event_compare);
}

void tally_drop_ongoing(struct tally *tally)
{
	struct series_events *series;
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, tally->events);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&series)) {
		struct series_events all = *series;

		*series = (struct series_events){};
		for (unsigned int i = 0; i < all.n; i++) {
			if (labels_get(all.longest[i].labels, LABEL_ONGOING)[0])
				event_clear(&all.longest[i]);
			else
				series->longest[series->n++] = all.longest[i];
		}
	}
}

struct tally *tally_copy(const struct tally *tally)
{
	struct tally *copy = tally_new(tally->start_ns);
	struct series_events *series;
	GHashTableIter iterator;
	gpointer sum;

	g_hash_table_iter_init(&iterator, tally->samples);
	while (g_hash_table_iter_next(&iterator, &sum, NULL))
		sample_sums_add(copy->samples, sum, G_MAXUINT);
	g_hash_table_iter_init(&iterator, tally->traced);
	while (g_hash_table_iter_next(&iterator, &sum, NULL))
		sample_sums_add(copy->traced, sum, G_MAXUINT);

	g_hash_table_iter_init(&iterator, tally->events);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&series))
		for (unsigned int i = 0; i < series->n; i++)
			tally_add_event(copy, &series->longest[i]);

	memcpy(copy->lost, tally->lost, sizeof(copy->lost));
	return copy;
}

/* Each series' longest comes before any series' second, so that one cannot crowd out the others. */
static void choose_events(const struct tally *tally, bool is_long, GArray *chosen)
{
	unsigned int n_ranks = is_long ? EVENTS_PER_SERIES : SHORT_EVENTS_PER_SERIES;
	guint limit = is_long ? TALLY_MAX_EVENTS - MIN_SHORT_EVENTS :
				MAX(TALLY_MAX_EVENTS / 2, chosen->len + MIN_SHORT_EVENTS);

	for (unsigned int rank = 0; rank < n_ranks; rank++) {
		g_autoptr(GArray) ranked = g_array_new(false, false, sizeof(struct event));
		GHashTableIter iterator;
		struct series_events *series;

		g_hash_table_iter_init(&iterator, tally->events);
		while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&series))
			if (rank < series->n &&
			    (series->longest[rank].duration_ns >= LONG_EVENT_NS) == is_long)
				g_array_append_val(ranked, series->longest[rank]);
		g_array_sort(ranked, event_compare);

		for (guint i = 0; i < ranked->len && chosen->len < limit; i++) {
			struct event event = event_copy(&g_array_index(ranked, struct event, i));

			event_drop_inner_ids(&event);
			g_array_append_val(chosen, event);
		}
	}
}

struct window *tally_window(const struct tally *tally, int64_t end_ns)
{
	struct window *window = window_new(tally->start_ns, end_ns);

	sample_sums_list(tally->samples, window->samples);
	heavy_spans_keep(tally->traced, window);
	choose_events(tally, true, window->events);
	choose_events(tally, false, window->events);
	g_array_sort(window->events, event_compare);
	return window;
}
