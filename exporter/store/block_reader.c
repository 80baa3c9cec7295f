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
	if (id < merger->dictionary->labels->len && merger->labels[id])
		return merger->labels[id];

	const struct labels *stored = dictionary_labels(merger->dictionary, id);

	if (!stored)
		return NOT_SELECTED;

	/* on_selected_cpu() applies that filter, to each sample. */
	struct labels labels = *stored;

	labels.cpu = merger->profile->options.selection->cpu;
	merger->labels[id] = profile_number_labels(merger->profile, &labels) ?: NOT_SELECTED;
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

static bool on_selected_cpu(const struct merger *merger, const struct packed_sample *sample)
{
	const struct selection *selection = merger->profile->options.selection;

	return !selection->has_cpu || selection->cpu == sample->cpu;
}

static void add_amount(GArray *amounts, struct packed_sample sample)
{
	struct packed_sample *last =
		amounts->len ? &g_array_index(amounts, struct packed_sample, amounts->len - 1) :
			       NULL;

	if (last && last->labels == sample.labels && last->node == sample.node) {
		last->count += sample.count;
		last->value += sample.value;
	} else {
		g_array_append_val(amounts, sample);
	}
}

/* The selected samples under the profile's numbers, with those of all CPUs added up. */
static GArray *number_samples(struct merger *merger, struct sample_cursor *cursor)
{
	GArray *numbered = g_array_new(false, false, sizeof(struct packed_sample));

	while (sample_cursor_next(cursor)) {
		struct packed_sample sample = cursor->sample;

		sample.labels = number_labels(merger, sample.labels);
		if (sample.labels == NOT_SELECTED || !on_selected_cpu(merger, &sample))
			continue;
		if (sample.node >= merger->dictionary->n_nodes || !merger->nodes[sample.node])
			number_node(merger, sample.node);
		if (merger->database->error)
			break;
		sample.node = merger->nodes[sample.node];
		add_amount(numbered, sample);
	}
	return numbered;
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
		"SELECT types, labels, nodes, cpus, counts, amounts FROM windows WHERE rowid = ?",
		rowid);

	if (!database_step(merger->database, row))
		return;

	g_autoptr(GArray) types = read_types(merger->dictionary, unpack_column(row, 0));
	struct sample_cursor cursor = sample_cursor_open(merger->database, row, 1);
	g_autoptr(GArray) samples = number_samples(merger, &cursor);

	sample_cursor_clear(&cursor);
	if (merger->database->error || !profile_cover(merger->profile, span, types))
		return;
	for (guint i = 0; i < samples->len; i++) {
		const struct packed_sample *sample =
			&g_array_index(samples, struct packed_sample, i);

		profile_add(merger->profile, sample->labels, sample->node, sample->count,
			    sample->value, 0);
	}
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

	uint32_t cpu = unpack_number(in);
	const struct labels *stored = dictionary_labels(dictionary, unpack_number(in));
	uint64_t holder = unpack_number(in), node = unpack_number(in);

	if (!stored)
		return;

	struct labels model = *stored;

	model.cpu = cpu;
	stall.labels = &model;
	if (!stall_list_wants(list, &stall))
		return;

	AUTO(labels_unref) struct labels *labels = stall.labels = labels_new(&model);
	AUTO(stack_unref) struct stack *stack = stall.stack = dictionary_stack(dictionary, node);

	stall.holder = holder ? dictionary_labels(dictionary, holder) : NULL;
	if (stack)
		stall_list_offer(list, &stall);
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
