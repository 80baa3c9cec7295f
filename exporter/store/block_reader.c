#include "exporter/store/block_reader.h"

#include "exporter/store/dictionary.h"
#include "exporter/store/packing.h"
#include "exporter/store/rollup.h"

#define NOT_SELECTED UINT32_MAX

struct merger {
	struct database *database;
	struct dictionary *dictionary;
	struct profile *profile;
	int64_t limit_ns;
	/* The profile's numbers by the block's ids, or 0 where they are not known yet. */
	uint32_t *labels, *frames, *nodes;
	GArray *path; /* scratch for number_node() */
};

static uint32_t number_labels(struct merger *merger, uint32_t id)
{
	struct labels *labels = dictionary_labels(merger->dictionary, id);

	if (!labels)
		return NOT_SELECTED;
	if (!merger->labels[id])
		merger->labels[id] = profile_number_labels(merger->profile, labels) ?: NOT_SELECTED;
	return merger->labels[id];
}

/* Climbs to a node that the profile has, and numbers those on the way back. */
static void number_node(struct merger *merger, uint32_t id)
{
	struct dictionary *dictionary = merger->dictionary;
	GArray *path = merger->path;

	g_array_set_size(path, 0);
	for (uint32_t node = id; node == id || node; node = pair_first(dictionary->nodes[node])) {
		if (!dictionary_node(dictionary, node) || merger->nodes[node])
			break;
		g_array_append_val(path, node);
	}
	for (guint i = path->len; i > 0; i--) {
		uint32_t node = g_array_index(path, uint32_t, i - 1);
		uint32_t caller = pair_first(dictionary->nodes[node]);
		uint32_t frame_id = pair_second(dictionary->nodes[node]);
		struct frame *frame = dictionary_frame(dictionary, frame_id);

		if (!frame)
			return;
		if (!merger->frames[frame_id])
			merger->frames[frame_id] = profile_number_frame(merger->profile, frame);
		merger->nodes[node] = profile_number_node(merger->profile, merger->nodes[caller],
							  merger->frames[frame_id]);
	}
}

static void number_samples(struct merger *merger, struct sample_cursor cursor)
{
	while (sample_cursor_next(&cursor) && !merger->database->error) {
		uint32_t node = pair_first(cursor.sample.key);

		if (number_labels(merger, pair_second(cursor.sample.key)) != NOT_SELECTED &&
		    (node >= merger->dictionary->n_nodes || !merger->nodes[node]))
			number_node(merger, node);
	}
}

static void add_samples(struct merger *merger, struct sample_cursor cursor)
{
	while (sample_cursor_next(&cursor)) {
		const struct packed_sample *sample = &cursor.sample;
		uint32_t labels = merger->labels[pair_second(sample->key)];

		if (labels != NOT_SELECTED)
			profile_add(merger->profile, labels, merger->nodes[pair_first(sample->key)],
				    sample->count, sample->value);
	}
}

static GArray *read_types(struct dictionary *dictionary, struct unpacker in)
{
	GArray *types = g_array_new(false, false, sizeof(struct window_type));

	while (!unpacker_done(&in)) {
		struct window_type type;

		type.name = g_intern_string(dictionary_string(dictionary, unpack_number(&in)));
		type.period = unpack_number(&in);
		type.lost = unpack_number(&in);
		g_array_append_val(types, type);
	}
	return types;
}

/* All that can fail comes first, so that a window is added whole or not at all. */
static void add_window(struct merger *merger, int64_t rowid, struct span span)
{
	sqlite3_stmt *row = database_start(
		merger->database,
		"SELECT types, nodes, labels, counts, amounts FROM windows WHERE rowid = ?", rowid);

	if (!database_step(merger->database, row))
		return;

	g_autoptr(GArray) types = read_types(merger->dictionary, unpack_column(row, 0));
	struct sample_cursor cursor = sample_cursor_open(merger->database, row, 1);

	number_samples(merger, cursor);
	if (!merger->database->error && profile_cover(merger->profile, span, types))
		add_samples(merger, cursor);
	sample_cursor_clear(&cursor);
}

struct window_row {
	int64_t rowid;
	struct span span;
};

static GArray *list_windows(struct database *database, int level, struct span span)
{
	GArray *windows = g_array_new(false, false, sizeof(struct window_row));
	sqlite3_stmt *rows =
		database_start(database,
			       "SELECT rowid, start_ns, end_ns FROM windows"
			       " WHERE level = ? AND end_ns > ? AND start_ns < ? ORDER BY start_ns",
			       level, span.from_ns, span.to_ns);

	while (database_step(database, rows)) {
		struct window_row window = { sqlite3_column_int64(rows, 0), column_span(rows, 1) };

		g_array_append_val(windows, window);
	}
	return windows;
}

/*
 * Adds the fewest windows that make up `span`. One that reaches beyond it is taken only if there is
 * nothing finer. Returns whether there was any.
 */
static bool cover(struct merger *merger, int level, struct span span)
{
	if (level < 0 || span_empty(span))
		return false;

	g_autoptr(GArray) windows = list_windows(merger->database, level, span);

	for (guint i = 0; i < windows->len; i++) {
		const struct window_row *window = &g_array_index(windows, struct window_row, i);
		struct span part = span_intersect(window->span, span);
		bool inside =
			part.from_ns == window->span.from_ns && part.to_ns == window->span.to_ns;

		cover(merger, level - 1, (struct span){ span.from_ns, part.from_ns });
		if ((inside || !cover(merger, level - 1, part)) &&
		    window->span.to_ns <= merger->limit_ns)
			add_window(merger, window->rowid, window->span);
		span.from_ns = part.to_ns;
	}
	return cover(merger, level - 1, span) || windows->len > 0;
}

static void read_samples(struct dictionary *dictionary, struct profile *profile, struct span span,
			 int64_t limit_ns)
{
	g_autofree uint32_t *labels = g_new0(uint32_t, dictionary->labels->len);
	g_autofree uint32_t *frames = g_new0(uint32_t, dictionary->frames->len);
	g_autofree uint32_t *nodes = g_new0(uint32_t, dictionary->n_nodes);
	g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint32_t));
	struct merger merger = {
		dictionary->database, dictionary, profile, limit_ns, labels, frames, nodes, path
	};

	cover(&merger, COARSEST_LEVEL, span);
}

static void read_stall(struct dictionary *dictionary, struct stall_list *list, int64_t start_ns,
		       struct unpacker *in)
{
	struct stall stall = { .end_ns = start_ns + unpack_number(in) };

	stall.duration_ns = unpack_number(in);
	stall.tid = unpack_number(in);
	stall.labels = dictionary_labels(dictionary, unpack_number(in));

	uint64_t holder = unpack_number(in), node = unpack_number(in);

	if (!stall.labels || !stall_list_wants(list, &stall))
		return;
	stall.holder = holder ? dictionary_labels(dictionary, holder) : NULL;
	stall.stack = dictionary_stack(dictionary, node);
	if (stall.stack)
		stall_list_offer(list, &stall);
	stack_unref(stall.stack);
}

static void read_stalls(struct dictionary *dictionary, struct stall_list *list, struct span span)
{
	sqlite3_stmt *rows = database_start(dictionary->database,
					    "SELECT start_ns, longest_ns, data FROM stalls"
					    " WHERE end_ns > ? AND start_ns < ?",
					    span.from_ns, span.to_ns);

	while (database_step(dictionary->database, rows)) {
		if (sqlite3_column_int64(rows, 1) < stall_list_threshold_ns(list))
			continue;
		for (struct unpacker in = unpack_column(rows, 2); !unpacker_done(&in);)
			read_stall(dictionary, list, sqlite3_column_int64(rows, 0), &in);
	}
}

int block_read(const char *path, const struct history_read *read, int64_t limit_ns,
	       struct error *err)
{
	AUTO(database_close) struct database *database = database_open(path, DATABASE_READ);
	struct span span = { read->span.from_ns, MIN(read->span.to_ns, limit_ns) };

	/* One snapshot, whatever the writer adds meanwhile. */
	database_run(database, "BEGIN");

	AUTO(dictionary_free) struct dictionary *dictionary = dictionary_new(database);

	if (read->profile)
		read_samples(dictionary, read->profile, span, limit_ns);
	else
		read_stalls(dictionary, read->stalls, span);
	return database_check(database, err);
}
