#include "exporter/sinks/store/rollup.h"

#include "exporter/base/clock.h"
#include "exporter/sinks/store/samples.h"
#include "exporter/sinks/store/traced.h"

/* A window belongs to the period in which it starts. */
static const int64_t period_ns[COARSEST_LEVEL + 1] = { 0, 600 * NS_PER_SECOND,
						       3600 * NS_PER_SECOND };

struct packed_type {
	uint64_t name, period, lost;
};

static void merge_types(GArray *types, struct database *database, sqlite3_stmt *window, int column)
{
	AUTO_UNPACKER struct unpacker in = unpack_column(database, window, column);

	while (!unpacker_done(&in)) {
		uint64_t name = unpack_number(&in), period = unpack_number(&in);
		guint i = 0;

		while (i < types->len && g_array_index(types, struct packed_type, i).name != name)
			i++;
		g_array_set_size(types, MAX(types->len, i + 1));

		struct packed_type *type = &g_array_index(types, struct packed_type, i);

		*type = (struct packed_type){ name, MAX(type->period, period),
					      type->lost + unpack_number(&in) };
	}
}

static GString *pack_types(const GArray *types)
{
	GString *out = g_string_new(NULL);

	for (guint i = 0; i < types->len; i++) {
		const struct packed_type *type = &g_array_index(types, struct packed_type, i);

		varint_append(out, type->name);
		varint_append(out, type->period);
		varint_append(out, type->lost);
	}
	return out;
}

#define NO_SERIES UINT32_MAX

static uint32_t advance(struct sample_cursor *cursor)
{
	return sample_cursor_next(cursor) ? cursor->series : NO_SERIES;
}

/* Every cursor is in order, so nothing is unpacked but the series at hand. */
static void merge_samples(struct sample_cursor *cursors, guint n_cursors, struct sample_packer *out)
{
	g_autofree uint32_t *heads = g_new(uint32_t, n_cursors);

	for (guint i = 0; i < n_cursors; i++)
		heads[i] = advance(&cursors[i]);
	for (uint32_t series = 0, next; series != NO_SERIES; series = next) {
		next = NO_SERIES;
		for (guint i = 0; i < n_cursors; i++) {
			if (heads[i] == series) {
				for (struct share share;
				     sample_cursor_next_share(&cursors[i], &share);)
					sample_packer_add(out, &share);
				heads[i] = advance(&cursors[i]);
			}
			next = MIN(next, heads[i]);
		}
	}
}

/* Merges the windows of the level below that came after the last one of `level`. */
static void roll_up(struct database *database, int level)
{
	g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(struct sample_cursor));
	g_autoptr(GArray) types = g_array_new(false, true, sizeof(struct packed_type));
	struct span span = {};
	sqlite3_stmt *rows =
		database_start(database,
			       "SELECT start_ns, end_ns, types, " TOTAL_COLUMNS ", " SHARE_COLUMNS
			       " FROM windows WHERE level = ?1 - 1 AND start_ns >="
			       " (SELECT ifnull(max(end_ns), 0) FROM windows WHERE level = ?1)",
			       level);

	g_array_set_clear_func(cursors, (GDestroyNotify)sample_cursor_clear);
	while (database_step(database, rows)) {
		struct sample_cursor cursor = sample_cursor_open(database, rows, 3, true);

		span = span_join(span, column_span(rows, 0));
		merge_types(types, database, rows, 2);
		g_array_append_val(cursors, cursor);
	}
	if (!cursors->len)
		return;

	struct sample_cursor *first = (void *)cursors->data;
	AUTO(sample_packer_free) struct sample_packer *samples = sample_packer_new(first->unit);
	g_autoptr(GString) packed_types = pack_types(types);

	merge_samples(first, cursors->len, samples);
	sample_packer_insert(samples, database, level, span, packed_types);
}

void roll_up_after(struct database *database, struct span span)
{
	for (int level = 1; level <= COARSEST_LEVEL; level++)
		if (span.from_ns / period_ns[level] != span.to_ns / period_ns[level])
			roll_up(database, level);
}

/*
 * A pin is widened to whole periods of level 1, so such a window keeps all its fine ones or none.
 */
bool pins_overlap(const GArray *pins, struct span span)
{
	span.from_ns -= span.from_ns % period_ns[1];
	span.to_ns += period_ns[1] - 1 - (span.to_ns - 1) % period_ns[1];
	for (guint i = 0; i < pins->len; i++)
		if (span_overlaps(g_array_index(pins, struct span, i), span))
			return true;
	return false;
}

static void sql_pinned(sqlite3_context *context, int argc G_GNUC_UNUSED, sqlite3_value **argv)
{
	int64_t start_ns = sqlite3_value_int64(argv[0]);

	sqlite3_result_int(context, pins_overlap(sqlite3_user_data(context),
						 (struct span){ start_ns, start_ns + 1 }));
}

static int copy_block(const char *path, const char *new_path, struct error *err)
{
	AUTO(database_close) struct database *database = database_open(path, DATABASE_READ);
	int r = create_private(new_path, err);

	if (r < 0)
		return r;

	sqlite3_stmt *copy = database_start(database, "VACUUM INTO ?");

	sqlite3_bind_text(copy, 1, new_path, -1, SQLITE_STATIC);
	database_step(database, copy);
	return database_check(database, err);
}

int block_thin(const char *path, const char *new_path, enum block_state state, const GArray *pins,
	       struct error *err)
{
	int r = copy_block(path, new_path, err);

	if (r < 0)
		return r;

	AUTO(database_close) struct database *database = database_open(new_path, DATABASE_WRITE);

	sqlite3_create_function(database->handle, "pinned", 1, SQLITE_UTF8, (void *)pins,
				sql_pinned, NULL, NULL);
	database_run(database, "PRAGMA journal_mode = OFF; BEGIN");
	for (int level = 1; level <= COARSEST_LEVEL; level++)
		roll_up(database, level);
	database_run(database, "DELETE FROM windows WHERE level = 0 AND NOT pinned(start_ns)");
	if (traced_is_stored(database))
		database_run(database, "DELETE FROM spans WHERE NOT pinned(start_ns)");
	if (state == BLOCK_PINNED)
		database_run(database,
			     "DELETE FROM windows WHERE level > 1 OR NOT pinned(start_ns);"
			     "DELETE FROM stalls WHERE NOT pinned(start_ns)");
	database_run(database, "COMMIT");
	return database_check(database, err);
}

struct span block_span(struct database *database)
{
	sqlite3_stmt *row =
		database_start(database, "SELECT min(start_ns), max(end_ns) FROM windows");

	return database_step(database, row) ? column_span(row, 0) : (struct span){};
}
