#include "exporter/sinks/store/table.h"

/* Far above what a writer puts in one block. */
#define MAX_ID (1 << 23)

#define STATEMENTS(table)                                                                   \
	{                                                                                   \
		.name = "the table of " table,                                              \
		.save = "REPLACE INTO " table "(first, count, entries) VALUES (?, ?, ?)",   \
		.count = "SELECT first + count FROM " table " ORDER BY first DESC LIMIT 1", \
		.find = "SELECT first, count, entries FROM " table                          \
			" WHERE first <= ? ORDER BY first DESC LIMIT 1",                    \
	}

static const struct {
	const char *name, *save, *count, *find;
} statements[TABLE_KINDS] = {
	[TABLE_STRINGS] = STATEMENTS("strings"), [TABLE_FRAMES] = STATEMENTS("frames"),
	[TABLE_NODES] = STATEMENTS("nodes"),	 [TABLE_LABELS] = STATEMENTS("labels"),
	[TABLE_SERIES] = STATEMENTS("series"),
};

void table_writer_init(struct table_writer *table, struct database *database, enum table_kind kind)
{
	*table = (struct table_writer){ database, kind, .row = g_string_new(NULL), .first = 1 };
}

void table_writer_clear(struct table_writer *table)
{
	g_string_free(table->row, true);
}

GString *table_begin_entry(struct table_writer *table)
{
	table->entry_start = delimited_begin(table->row);
	return table->row;
}

void table_end_entry(struct table_writer *table)
{
	table->count++;
	delimited_end(table->row, table->entry_start);
	if (table->row->len >= TABLE_ROW_BYTES) {
		table_save(table);
		g_string_truncate(table->row, 0);
		table->first = table->count + 1;
	}
}

void table_save(struct table_writer *table)
{
	if (table->last_saved == table->count)
		return;

	sqlite3_stmt *save = database_start(table->database, statements[table->kind].save,
					    table->first, table->count + 1 - table->first);

	bind_packed_quickly(table->database, save, 3, table->row);
	database_finish(table->database, save);
	table->last_saved = table->count;
}

static void row_clear(gpointer data)
{
	struct table_row *row = data;

	g_free(row->bytes);
	g_free(row->starts);
}

void table_reader_init(struct table_reader *table, struct database *database, enum table_kind kind)
{
	int64_t n_ids = database_number(database, statements[kind].count);

	if (n_ids < 0 || n_ids > MAX_ID) {
		database_set_damaged(database, statements[kind].name);
		n_ids = 0;
	}
	*table = (struct table_reader){
		database, kind, n_ids, .rows = g_array_new(false, false, sizeof(struct table_row))
	};
	g_array_set_clear_func(table->rows, row_clear);
}

void table_reader_clear(struct table_reader *table)
{
	g_array_unref(table->rows);
}

/* Empty if it cannot be read. */
static struct table_row read_row(struct table_reader *table, uint32_t id)
{
	sqlite3_stmt *found = database_start(table->database, statements[table->kind].find, id);

	if (!database_step(table->database, found))
		return (struct table_row){};

	struct unpacker in = unpack_column(table->database, found, 2);
	uint32_t count = MIN((size_t)sqlite3_column_int64(found, 1), unpacker_left(&in));
	struct table_row row = { sqlite3_column_int64(found, 0), 0, in.owned,
				 g_new(uint32_t, count + 1) };

	for (row.starts[0] = 0; row.count < count && !unpacker_done(&in);) {
		/* Each length must be read before the next can be found, so a fast path pays. */
		if (G_LIKELY(*in.at < MIN(unpacker_left(&in), 0x80)))
			in.at += 1 + *in.at;
		else
			unpack_entry(&in);
		row.starts[++row.count] = in.at - row.bytes;
	}
	return row;
}

static bool row_holds(const struct table_row *row, uint64_t id)
{
	return id - row->first < row->count;
}

bool table_seek(struct table_reader *table, uint64_t id)
{
	guint low = 0;

	if (table->forgets)
		g_array_set_size(table->rows, 0);
	for (guint high = table->rows->len; low < high;) {
		guint middle = (low + high) / 2;

		table->current = g_array_index(table->rows, struct table_row, middle);
		if (row_holds(&table->current, id))
			return true;
		if (id < table->current.first)
			high = middle;
		else
			low = middle + 1;
	}

	struct table_row row = id && id < table->n_ids ? read_row(table, id) : (struct table_row){};

	/* No id from `n_ids` on may ever be found. */
	if (row.first && (uint64_t)row.first + row.count <= table->n_ids && row_holds(&row, id)) {
		g_array_insert_val(table->rows, low, row);
		table->current = row;
		return true;
	}
	row_clear(&row);
	table->current = (struct table_row){};
	database_set_damaged(table->database, statements[table->kind].name);
	return false;
}
