#include "exporter/store/dictionary.h"

#include "exporter/profile/numbering.h"
#include "exporter/store/packing.h"

/* Far above what a writer puts in one block. */
#define MAX_ID (1 << 23)

static uint32_t count_ids(struct database *database, const char *sql)
{
	int64_t last = database_number(database, sql);

	if (last >= 0 && last < MAX_ID)
		return last + 1;
	database_set_damaged(database, "an id");
	return 1;
}

static GPtrArray *table_new(struct database *database, const char *sql, GDestroyNotify release)
{
	GPtrArray *table = g_ptr_array_new_with_free_func(release);

	g_ptr_array_set_size(table, count_ids(database, sql));
	return table;
}

struct dictionary *dictionary_new(struct database *database)
{
	struct dictionary *dictionary = g_new(struct dictionary, 1);

	dictionary->database = database;
	dictionary->strings = table_new(database, "SELECT max(id) FROM strings", g_free);
	dictionary->frames =
		table_new(database, "SELECT max(id) FROM frames", (GDestroyNotify)frame_unref);
	dictionary->labels =
		table_new(database, "SELECT max(id) FROM labels", (GDestroyNotify)labels_unref);
	dictionary->n_nodes = count_ids(database, "SELECT max(last) FROM nodes");
	dictionary->nodes = g_new0(uint64_t, dictionary->n_nodes);
	return dictionary;
}

void dictionary_free(struct dictionary *dictionary)
{
	g_ptr_array_unref(dictionary->strings);
	g_ptr_array_unref(dictionary->frames);
	g_ptr_array_unref(dictionary->labels);
	g_free(dictionary->nodes);
	g_free(dictionary);
}

static void *look_up(struct dictionary *dictionary, GPtrArray *table, uint64_t id, const char *sql,
		     void *(*read)(struct dictionary *dictionary, sqlite3_stmt *row))
{
	if (id < table->len && !table->pdata[id]) {
		sqlite3_stmt *row = database_start(dictionary->database, sql, id);

		if (database_step(dictionary->database, row))
			table->pdata[id] = read(dictionary, row);
	}
	if (id < table->len && table->pdata[id])
		return table->pdata[id];
	database_set_damaged(dictionary->database, "the table of strings, frames or labels");
	return NULL;
}

static void *read_string(struct dictionary *dictionary G_GNUC_UNUSED, sqlite3_stmt *row)
{
	return g_strdup((const char *)sqlite3_column_text(row, 0));
}

const char *dictionary_string(struct dictionary *dictionary, uint64_t id)
{
	return look_up(dictionary, dictionary->strings, id, "SELECT text FROM strings WHERE id = ?", read_string) ?:
		       "";
}

static const char *column_string(struct dictionary *dictionary, sqlite3_stmt *row, int column)
{
	return dictionary_string(dictionary, sqlite3_column_int64(row, column));
}

static void *read_frame(struct dictionary *dictionary, sqlite3_stmt *row)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct frame_line));

	for (struct unpacker in = unpack_column(row, 3); !unpacker_done(&in);) {
		struct frame_line line;

		line.function = dictionary_string(dictionary, unpack_number(&in));
		line.file = dictionary_string(dictionary, unpack_number(&in));
		line.line = unpack_number(&in);
		g_array_append_val(lines, line);
	}
	if (!lines->len)
		return NULL;
	return frame_new(column_string(dictionary, row, 0), column_string(dictionary, row, 1),
			 sqlite3_column_int64(row, 2), (void *)lines->data, lines->len);
}

struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id)
{
	return look_up(dictionary, dictionary->frames, id,
		       "SELECT mapping, build_id, offset, lines FROM frames WHERE id = ?",
		       read_frame);
}

static void *read_labels(struct dictionary *dictionary, sqlite3_stmt *row)
{
	return labels_new(&(struct labels){
		.type = column_string(dictionary, row, 0),
		.cgroup = column_string(dictionary, row, 1),
		.comm = column_string(dictionary, row, 2),
		.thread = column_string(dictionary, row, 3),
		.reason = column_string(dictionary, row, 4),
		.pid = sqlite3_column_int64(row, 5),
	});
}

struct labels *dictionary_labels(struct dictionary *dictionary, uint64_t id)
{
	return look_up(dictionary, dictionary->labels, id,
		       "SELECT type, cgroup, comm, thread, reason, pid FROM labels WHERE id = ?",
		       read_labels);
}

/* A row has the nodes that one window added. */
static void read_nodes(struct dictionary *dictionary, uint32_t id)
{
	sqlite3_stmt *row = database_start(
		dictionary->database,
		"SELECT first, data FROM nodes WHERE last >= ? ORDER BY last LIMIT 1", id);

	if (!database_step(dictionary->database, row))
		return;

	AUTO_UNPACKER struct unpacker in = unpack_compressed(dictionary->database, row, 1);

	for (uint64_t node = sqlite3_column_int64(row, 0);
	     node < dictionary->n_nodes && !unpacker_done(&in); node++) {
		uint64_t distance = unpack_number(&in), frame = unpack_number(&in);

		if (distance > 0 && distance <= node)
			dictionary->nodes[node] = pair(node - distance, frame);
	}
}

uint64_t dictionary_node(struct dictionary *dictionary, uint64_t id)
{
	if (id < dictionary->n_nodes && !dictionary->nodes[id])
		read_nodes(dictionary, id);
	if (id < dictionary->n_nodes && dictionary->nodes[id])
		return dictionary->nodes[id];
	database_set_damaged(dictionary->database, "the table of nodes");
	return 0;
}

struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	do {
		uint64_t key = dictionary_node(dictionary, node);

		g_ptr_array_add(frames, dictionary_frame(dictionary, pair_second(key)));
		node = pair_first(key);
	} while (node);
	return dictionary->database->error ? NULL : stack_new((void *)frames->pdata, frames->len);
}
