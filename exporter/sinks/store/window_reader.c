#include "exporter/sinks/store/window_reader.h"

#include "exporter/sinks/store/samples.h"
#include "exporter/sinks/store/traced.h"

void window_read_types(struct dictionary *dictionary, sqlite3_stmt *row, int column, GArray *types)
{
	AUTO_UNPACKER struct unpacker in = unpack_column(dictionary->database, row, column);

	while (!unpacker_done(&in)) {
		const char *name = dictionary_string(dictionary, unpack_number(&in));
		struct window_type type = { .name = g_intern_string(name) };

		type.period = unpack_number(&in);
		type.lost = unpack_number(&in);
		g_array_append_val(types, type);
	}
}

static void read_samples(struct dictionary *dictionary, sqlite3_stmt *row, int first_column,
			 GArray *samples)
{
	struct sample_cursor cursor =
		sample_cursor_open(dictionary->database, row, first_column, true);

	while (!dictionary->database->error && sample_cursor_next(&cursor)) {
		struct sample sample = dictionary_sample(dictionary, cursor.series);

		for (struct share share; sample_cursor_next_share(&cursor, &share);) {
			sample.cpu = share.cpu;
			sample.count = share.count;
			sample.value = share.value;
			samples_append(samples, &sample);
		}
		sample_clear(&sample);
	}
	sample_cursor_clear(&cursor);
}

struct window *window_read(struct dictionary *dictionary, int64_t rowid,
			   const struct selection *selection)
{
	sqlite3_stmt *row = database_start(dictionary->database,
					   "SELECT start_ns, end_ns, types, " TOTAL_COLUMNS
					   ", " SHARE_COLUMNS " FROM windows WHERE rowid = ?",
					   rowid);

	if (!database_step(dictionary->database, row))
		return NULL;

	struct span span = column_span(row, 0);
	struct window *window = window_new(span.from_ns, span.to_ns);

	window_read_types(dictionary, row, 2, window->types);
	if (!selection || !selection_needs_ids(selection))
		read_samples(dictionary, row, 3, window->samples);
	traced_read(dictionary, span, selection, window->traced);
	if (dictionary->database->error)
		g_clear_pointer(&window, window_unref);
	return window;
}
