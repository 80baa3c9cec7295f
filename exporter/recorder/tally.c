#include "exporter/recorder/tally.h"

#include "exporter/base/clock.h"

/* A series is one cgroup and reason. It keeps its longest events, no two of them alike. */
#define EVENTS_PER_SERIES 8
#define MAX_EVENT_SERIES 4096

#define LONG_EVENT_NS (100 * NS_PER_MS)
#define SHORT_EVENTS_PER_SERIES 4
#define MIN_SHORT_EVENTS 16 /* for which a window has room, however many long ones there are */

struct series_events {
	unsigned int n;
	struct event longest[EVENTS_PER_SERIES]; /* the longest first */
};

struct tally {
	int64_t start_ns;
	GHashTable *samples; /* a set of struct sample */
	GHashTable *events;  /* struct series_events, by reason and cgroup */
	uint64_t lost[SAMPLE_TYPES];
};

static guint sample_hash(gconstpointer data)
{
	const struct sample *sample = data;

	return (sample->labels->hash + sample->cpu) * 31 + sample->stack->hash;
}

static gboolean sample_equal(gconstpointer a, gconstpointer b)
{
	const struct sample *x = a, *y = b;

	return x->type == y->type && x->cpu == y->cpu && labels_equal(x->labels, y->labels) &&
	       stack_equal(x->stack, y->stack);
}

static void sample_free(gpointer data)
{
	sample_clear(data);
	g_free(data);
}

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
	tally->samples = g_hash_table_new_full(sample_hash, sample_equal, sample_free, NULL);
	tally->events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, series_events_free);
	return tally;
}

void tally_free(struct tally *tally)
{
	if (!tally)
		return;
	g_hash_table_unref(tally->samples);
	g_hash_table_unref(tally->events);
	g_free(tally);
}

bool tally_add(struct tally *tally, unsigned int type_id, const struct sample *sample)
{
	struct sample *sum = g_hash_table_lookup(tally->samples, sample);

	if (sum) {
		sum->count += sample->count;
		sum->value += sample->value;
		sum->objects += sample->objects;
		return true;
	}
	if (g_hash_table_size(tally->samples) >= TALLY_MAX_SAMPLES) {
		tally->lost[type_id] += sample->count;
		return false;
	}
	sum = g_new(struct sample, 1);
	*sum = sample_copy(sample);
	g_hash_table_add(tally->samples, sum);
	return true;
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
	for (struct event *kept = series->longest + series->n; kept-- > series->longest;)
		if (have_same_label(kept, event, LABEL_COMM) &&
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

	/* The type's id is only for counting a loss, and a copy always has room. */
	g_hash_table_iter_init(&iterator, tally->samples);
	while (g_hash_table_iter_next(&iterator, &sum, NULL))
		tally_add(copy, 0, sum);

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

			g_array_append_val(chosen, event);
		}
	}
}

struct window *tally_window(const struct tally *tally, int64_t end_ns)
{
	struct window *window = window_new(tally->start_ns, end_ns);
	GHashTableIter iterator;
	gpointer sum;

	g_hash_table_iter_init(&iterator, tally->samples);
	while (g_hash_table_iter_next(&iterator, &sum, NULL)) {
		struct sample sample = sample_copy(sum);

		g_array_append_val(window->samples, sample);
	}
	choose_events(tally, true, window->events);
	choose_events(tally, false, window->events);
	g_array_sort(window->events, event_compare);
	return window;
}
