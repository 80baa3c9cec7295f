#include "exporter/sinks/store/merger.h"

#include "exporter/sinks/store/id_queue.h"
#include "exporter/sinks/store/samples.h"
#include "exporter/sinks/store/window_reader.h"

/* Stands in for the profile's number of a label set that the selection rejects. */
#define NOT_SELECTED UINT32_MAX

struct sum {
	uint64_t count, value;
};

struct summed_window {
	struct span span;
	GArray *types;
};

/* A series that has samples in one of the merged windows. */
struct series {
	struct sum sum;	       /* since the last flush */
	uint32_t labels, node; /* the profile's number, and the block's id */
	uint32_t sample;       /* the profile's, or 0 if it is new or not selected */
};

struct new_node {
	uint32_t id, caller, frame;
};

struct merger {
	struct database *database;
	struct dictionary *dictionary;
	struct profile *profile;

	GArray *windows; /* struct summed_window, since the last flush */
	/* The series in order of first appearance, from 1. The untouched rest takes no memory. */
	struct series *series;
	uint32_t n_series, n_numbered;
	uint32_t *places; /* each series' index in that array, by its id, or 0 */

	/* What the profile has for each of the block's ids, once it has been read. */
	const char **texts;
	uint32_t *frames, *nodes, *labels;
	struct id_queue unread[TABLE_KINDS];
};

static uint32_t n_ids(const struct merger *merger, enum table_kind kind)
{
	return merger->dictionary->tables[kind].n_ids;
}

/* Turns an id that is not in the table into 0, for which the dictionary reports damage. */
static uint32_t checked(const struct merger *merger, enum table_kind kind, uint64_t id)
{
	return id < n_ids(merger, kind) ? id : 0;
}

static void window_clear(gpointer window)
{
	g_array_unref(((struct summed_window *)window)->types);
}

struct merger *merger_new(struct dictionary *dictionary, struct profile *profile)
{
	struct merger *merger = g_new0(struct merger, 1);

	merger->database = dictionary->database;
	merger->dictionary = dictionary;
	merger->profile = profile;
	merger->texts = g_new0(const char *, n_ids(merger, TABLE_STRINGS) + 1);
	merger->frames = g_new(uint32_t, n_ids(merger, TABLE_FRAMES) + 1);
	merger->nodes = g_new(uint32_t, n_ids(merger, TABLE_NODES) + 1);
	merger->nodes[0] = 0;
	merger->labels = g_new0(uint32_t, n_ids(merger, TABLE_LABELS) + 1);
	merger->places = g_new0(uint32_t, n_ids(merger, TABLE_SERIES) + 1);
	merger->series = g_new(struct series, n_ids(merger, TABLE_SERIES) + 1);
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		id_queue_init(&merger->unread[kind], n_ids(merger, kind));
	merger->windows = g_array_new(false, false, sizeof(struct summed_window));
	g_array_set_clear_func(merger->windows, window_clear);

	/* With a watcher there is a flush for each window. */
	dictionary->tables[TABLE_SERIES].forgets = dictionary->tables[TABLE_NODES].forgets =
		dictionary->tables[TABLE_FRAMES].forgets = !profile->watcher.on_window;
	return merger;
}

void merger_free(struct merger *merger)
{
	g_free(merger->texts);
	g_free(merger->frames);
	g_free(merger->nodes);
	g_free(merger->labels);
	g_free(merger->places);
	g_free(merger->series);
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		id_queue_clear(&merger->unread[kind]);
	g_array_unref(merger->windows);
	g_free(merger);
}

static const char *intern_string(void *context, uint64_t id)
{
	struct merger *merger = context;
	const char **text = &merger->texts[checked(merger, TABLE_STRINGS, id)];

	if (!*text)
		*text = profile_intern(merger->profile, dictionary_string(merger->dictionary, id));
	return *text;
}

static const char *intern_constant(void *merger, const char *text)
{
	return profile_intern(((struct merger *)merger)->profile, text);
}

static uint32_t number_labels(struct merger *merger, uint32_t id)
{
	uint32_t *number = &merger->labels[checked(merger, TABLE_LABELS, id)];

	if (*number)
		return *number;

	if (!profile_wants_type(merger->profile, dictionary_type(merger->dictionary, id)))
		return *number = NOT_SELECTED;

	AUTO(labels_unref) struct labels *labels = dictionary_labels(merger->dictionary, id);

	*number = profile_number_labels(merger->profile, labels) ?: NOT_SELECTED;
	return *number;
}

/* Queues an id for a later pass, unless it has been before. Returns the id. */
static inline uint32_t want(struct merger *merger, enum table_kind kind, uint32_t id)
{
	if (!checked(merger, kind, id)) {
		database_set_damaged(merger->database, "an id");
		return 0;
	}
	id_queue_add(&merger->unread[kind], id);
	return id;
}

static void read_series(struct merger *merger)
{
	struct id_queue *unread = &merger->unread[TABLE_SERIES];
	bool stacks = profile_wants_stacks(merger->profile);

	for (uint32_t id = 0; unread->n_waiting;) {
		id = id_queue_take_lowest(unread, id);

		uint64_t key = dictionary_series(merger->dictionary, id);
		struct series *series = &merger->series[merger->places[id]];

		series->labels = number_labels(merger, pair_first(key));
		if (stacks && series->labels != NOT_SELECTED)
			series->node = want(merger, TABLE_NODES, pair_second(key));
	}
}

/* Callers have lower ids, so one pass from the top finds them all. Returns how many it found. */
static size_t read_nodes(struct merger *merger, struct new_node *found)
{
	struct id_queue *unread = &merger->unread[TABLE_NODES];
	size_t n_found = 0;

	for (uint32_t id = n_ids(merger, TABLE_NODES); unread->n_waiting;) {
		id = id_queue_take_highest(unread, id);

		uint64_t key = dictionary_node(merger->dictionary, id);
		uint32_t caller = pair_first(key);

		found[n_found++] =
			(struct new_node){ id, caller ? want(merger, TABLE_NODES, caller) : 0,
					   want(merger, TABLE_FRAMES, pair_second(key)) };
	}
	return n_found;
}

static bool number_frames(struct merger *merger)
{
	struct id_queue *unread = &merger->unread[TABLE_FRAMES];
	const struct frame_texts texts = { intern_string, intern_constant, merger };

	for (uint32_t id = 0; unread->n_waiting;) {
		id = id_queue_take_lowest(unread, id);
		merger->frames[id] = profile_number_interned(
			merger->profile, dictionary_frame(merger->dictionary, id, &texts));
		if (!profile_fits(merger->profile))
			return false;
	}
	return true;
}

/* Returns false if the database has failed, or the profile may hold no more. */
static bool number_series(struct merger *merger)
{
	g_autofree struct new_node *found = g_new(struct new_node, n_ids(merger, TABLE_NODES));

	read_series(merger);

	size_t n_found = read_nodes(merger, found);

	if (!profile_expect(merger->profile, merger->unread[TABLE_FRAMES].n_waiting, n_found,
			    merger->n_series - merger->n_numbered) ||
	    !number_frames(merger) || merger->database->error)
		return false;
	while (n_found > 0) {
		const struct new_node *node = &found[--n_found];

		merger->nodes[node->id] = profile_number_node(
			merger->profile, merger->nodes[node->caller], merger->frames[node->frame]);
	}
	while (merger->n_numbered < merger->n_series) {
		struct series *series = &merger->series[++merger->n_numbered];

		if (series->labels != NOT_SELECTED)
			series->sample = profile_number_sample(merger->profile, series->labels,
							       merger->nodes[series->node]);
	}
	return true;
}

void merger_flush(struct merger *merger)
{
	struct span span = {};

	if (!merger->windows->len || merger->database->error || !number_series(merger))
		return;
	for (guint i = 0; i < merger->windows->len; i++) {
		const struct summed_window *window =
			&g_array_index(merger->windows, struct summed_window, i);

		if (profile_cover(merger->profile, window->span, window->types))
			span = span_join(span, window->span);
	}
	g_array_set_size(merger->windows, 0);

	for (uint32_t place = 1; place <= merger->n_series; place++) {
		struct series *series = &merger->series[place];

		if (series->sample)
			profile_add_amount(merger->profile, series->sample, series->sum.count,
					   series->sum.value);
		series->sum = (struct sum){};
	}
	if (!span_empty(span))
		profile_end_window(merger->profile, span);
}

static struct sum share_of(struct sample_cursor *cursor, uint32_t cpu)
{
	struct sum sum = {};

	for (struct share share; sample_cursor_next_share(cursor, &share);)
		if (share.cpu == cpu)
			sum = (struct sum){ share.count, share.value };
	return sum;
}

static inline void add_to_series(struct merger *merger, uint32_t id, struct sum sum)
{
	uint32_t place = merger->places[id];

	if (place) {
		merger->series[place].sum.count += sum.count;
		merger->series[place].sum.value += sum.value;
		return;
	}
	merger->places[id] = ++merger->n_series;
	merger->series[merger->n_series] = (struct series){ .sum = sum };
	id_queue_add(&merger->unread[TABLE_SERIES], id);
}

static void sum_samples(struct merger *merger, sqlite3_stmt *window, int first_column)
{
	const struct selection *selection = merger->profile->options.selection;
	struct sample_cursor cursor =
		sample_cursor_open(merger->database, window, first_column, selection->has_cpu);

	while (sample_cursor_next(&cursor)) {
		struct sum sum = selection->has_cpu ? share_of(&cursor, selection->cpu) :
						      (struct sum){ cursor.count, cursor.value };

		if (!checked(merger, TABLE_SERIES, cursor.series)) {
			database_set_damaged(merger->database, "a window's series");
			break;
		}
		if (sum.count || sum.value)
			add_to_series(merger, cursor.series, sum);
	}
	sample_cursor_clear(&cursor);
}

void merger_add_window(struct merger *merger, int64_t rowid, struct span span)
{
	if (!profile_fits(merger->profile))
		return;

	const char *sql = merger->profile->options.selection->has_cpu ?
				  "SELECT types, " TOTAL_COLUMNS ", " SHARE_COLUMNS
				  " FROM windows WHERE rowid = ?" :
				  "SELECT types, " TOTAL_COLUMNS " FROM windows WHERE rowid = ?";
	sqlite3_stmt *window = database_start(merger->database, sql, rowid);

	if (!database_step(merger->database, window))
		return;

	struct summed_window summed = { span,
					g_array_new(false, false, sizeof(struct window_type)) };

	window_read_types(merger->dictionary, window, 0, summed.types);
	g_array_append_val(merger->windows, summed);
	if (profile_wants_window(merger->profile, summed.types))
		sum_samples(merger, window, 1);
	if (merger->profile->watcher.on_window)
		merger_flush(merger);
}
