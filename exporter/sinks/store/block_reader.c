#include "exporter/sinks/store/block_reader.h"

#include "exporter/sinks/store/events.h"
#include "exporter/sinks/store/merger.h"
#include "exporter/sinks/store/rollup.h"
#include "exporter/sinks/store/window_reader.h"

struct reader {
	struct dictionary *dictionary;
	struct profile *profile;
	struct merger *merger;
	int64_t step_ns, limit_ns;
};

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

/* Whether a window lies inside `span`, and inside one step of a timeline. */
static bool fits(const struct reader *reader, struct span window, struct span span)
{
	return window.from_ns >= span.from_ns && window.to_ns <= span.to_ns &&
	       (!reader->step_ns ||
		window.from_ns / reader->step_ns == (window.to_ns - 1) / reader->step_ns);
}

static void add_window(const struct reader *reader, const struct window_row *row)
{
	if (!profile_wants_ids(reader->profile)) {
		merger_add_window(reader->merger, row->rowid, row->span);
		return;
	}
	if (!profile_fits(reader->profile))
		return;

	AUTO(window_unref)
	struct window *window =
		window_read(reader->dictionary, row->rowid, reader->profile->options.selection);

	if (window)
		profile_add_window(reader->profile, window);
}

/*
 * Adds the fewest windows that make up `span`. One that does not fit is taken only if there is
 * nothing finer. Returns whether there was any.
 */
static bool cover(const struct reader *reader, int level, struct span span)
{
	if (level < 0 || span_empty(span))
		return false;

	g_autoptr(GArray) windows = list_windows(reader->dictionary->database, level, span);

	for (guint i = 0; i < windows->len; i++) {
		const struct window_row *window = &g_array_index(windows, struct window_row, i);
		struct span part = span_intersect(window->span, span);

		cover(reader, level - 1, (struct span){ span.from_ns, part.from_ns });
		if ((fits(reader, window->span, span) || !cover(reader, level - 1, part)) &&
		    window->span.to_ns <= reader->limit_ns)
			add_window(reader, window);
		span.from_ns = part.to_ns;
	}
	return cover(reader, level - 1, span) || windows->len > 0;
}

static void read_samples(struct dictionary *dictionary, struct profile *profile, struct span span,
			 int64_t limit_ns)
{
	AUTO(merger_free) struct merger *merger = merger_new(dictionary, profile);
	struct reader reader = { dictionary, profile, merger, profile->watcher.step_ns, limit_ns };

	/* Whole windows are not read in the order of their ids. */
	for (int kind = 0; profile_wants_ids(profile) && kind < TABLE_KINDS; kind++)
		dictionary->tables[kind].forgets = false;
	cover(&reader, COARSEST_LEVEL, span);
	merger_flush(merger);
}

static void read_first_window(struct dictionary *dictionary, struct span span,
			      struct window **first)
{
	sqlite3_stmt *row = database_start(
		dictionary->database,
		"SELECT rowid FROM windows WHERE level = 0 AND start_ns >= ? AND start_ns < ?"
		" ORDER BY start_ns LIMIT 1",
		span.from_ns, *first ? MIN(span.to_ns, (*first)->start_ns + 1) : span.to_ns);
	struct window *window =
		database_step(dictionary->database, row) ?
			window_read(dictionary, sqlite3_column_int64(row, 0), NULL) :
			NULL;

	if (window) {
		window_unref(*first);
		*first = window;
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
	else if (read->first)
		read_first_window(dictionary, span, read->first);
	else
		events_read(dictionary, read->events, span);
	return database_check(database, err);
}
