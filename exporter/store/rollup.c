#include "exporter/store/rollup.h"

#include "exporter/base/clock.h"
#include "exporter/store/packing.h"

/* A window belongs to the period in which it starts. */
static const int64_t period_ns[COARSEST_LEVEL + 1] = { 0, 600 * NS_PER_SECOND,
						       3600 * NS_PER_SECOND };

struct packed_type {
	uint64_t name, period, lost;
};

static void merge_types(GArray *types, struct unpacker in)
{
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

static GByteArray *pack_types(const GArray *types)
{
	GByteArray *out = g_byte_array_new();

	for (guint i = 0; i < types->len; i++) {
		const struct packed_type *type = &g_array_index(types, struct packed_type, i);

		pack_number(out, type->name);
		pack_number(out, type->period);
		pack_number(out, type->lost);
	}
	return out;
}

/* A cursor at its end has these, which sort after all others. */
#define NO_LABELS UINT32_MAX

static void advance(struct sample_cursor *cursor)
{
	if (!sample_cursor_next(cursor))
		cursor->sample.labels = NO_LABELS;
}

static void keep_lower(struct packed_sample *lowest, const struct packed_sample *sample)
{
	if (packed_sample_compare(sample, lowest) < 0)
		*lowest = (struct packed_sample){ sample->labels, sample->node, sample->cpu, 0, 0 };
}

/* Every cursor is in order, so nothing is unpacked but the sample at hand. */
static void merge_samples(struct sample_cursor *cursors, guint n_cursors, struct sample_packer *out)
{
	struct packed_sample next = { .labels = NO_LABELS };

	for (guint i = 0; i < n_cursors; i++) {
		advance(&cursors[i]);
		keep_lower(&next, &cursors[i].sample);
	}
	while (next.labels != NO_LABELS) {
		struct packed_sample sum = next;

		next = (struct packed_sample){ .labels = NO_LABELS };
		for (struct sample_cursor *cursor = cursors; cursor < cursors + n_cursors;
		     cursor++) {
			for (; packed_sample_compare(&cursor->sample, &sum) == 0; advance(cursor)) {
				sum.count += cursor->sample.count;
				sum.value += cursor->sample.value;
			}
			keep_lower(&next, &cursor->sample);
		}
		sample_packer_add(out, &sum);
	}
}

/* Merges the windows of the level below that came after the last one of `level`. */
static void roll_up(struct database *database, int level)
{
	g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(struct sample_cursor));
	g_autoptr(GArray) types = g_array_new(false, true, sizeof(struct packed_type));
	struct span span = {};
	sqlite3_stmt *rows = database_start(
		database,
		"SELECT start_ns, end_ns, types, labels, nodes, cpus, counts, amounts FROM windows"
		" WHERE level = ?1 - 1 AND start_ns >="
		" (SELECT ifnull(max(end_ns), 0) FROM windows WHERE level = ?1)",
		level);

	g_array_set_clear_func(cursors, (GDestroyNotify)sample_cursor_clear);
	while (database_step(database, rows)) {
		struct sample_cursor cursor = sample_cursor_open(database, rows, 3);

		span = span_join(span, column_span(rows, 0));
		merge_types(types, unpack_column(rows, 2));
		g_array_append_val(cursors, cursor);
	}
	if (!cursors->len)
		return;

	struct sample_cursor *first = (void *)cursors->data;
	AUTO(sample_packer_free) struct sample_packer *samples = sample_packer_new(first->period);
	g_autoptr(GByteArray) packed_types = pack_types(types);

	merge_samples(first, cursors->len, samples);
	insert_window(database, level, span, packed_types, samples);
}

void roll_up_after(struct database *database, struct span span)
{
	for (int level = 1; level <= COARSEST_LEVEL; level++)
		if (span.from_ns / period_ns[level] != span.to_ns / period_ns[level])
			roll_up(database, level);
}

/* Pins hold whole periods of level 1, so that such a window has all its fine ones or none. */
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
