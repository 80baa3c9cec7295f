/*
 * The tables of a block's dictionary. Each is a list of entries with ids from 1, and only grows. An
 * entry is a length and that many bytes, and a row holds a few kilobytes of them: enough to
 * compress well and to need few lookups, and little enough to rewrite the last row with each
 * window.
 */
#pragma once

#include "exporter/base/numbering.h"
#include "exporter/model/labels.h"
#include "exporter/sinks/store/packing.h"

/* A row ends with the entry that takes it to this size, before compression. */
#define TABLE_ROW_BYTES 8192

enum table_kind {
	TABLE_STRINGS,
	TABLE_FRAMES,
	TABLE_NODES,
	TABLE_LABELS,
	TABLE_SERIES,
	TABLE_KINDS
};

/* An entry of TABLE_LABELS has a place for each of these and for the pid, before its other keys. */
static const char *const placed_keys[] = { LABEL_CGROUP, LABEL_COMM, LABEL_THREAD, LABEL_REASON,
					   NULL };

struct table_writer {
	struct database *database;
	enum table_kind kind;
	uint32_t count; /* of its entries, and so the id of the last */

	GString *row; /* the entries from `first` on */
	size_t entry_start;
	uint32_t first, last_saved;
};

void table_writer_init(struct table_writer *table, struct database *database, enum table_kind kind);
void table_writer_clear(struct table_writer *table);
/* The caller appends a new entry's bytes to what this returns, and then ends it. */
GString *table_begin_entry(struct table_writer *table);
void table_end_entry(struct table_writer *table);
/* Writes the entries that are not yet in the database. */
void table_save(struct table_writer *table);

struct table_row {
	uint32_t first, count;
	uint8_t *bytes;
	uint32_t *starts; /* of each entry's length, and then the end of the last */
};

/* Reads each row when one of its entries is asked for. */
struct table_reader {
	struct database *database;
	enum table_kind kind;
	uint32_t n_ids; /* with 0 */
	bool forgets;	/* keeps one row only: for a caller that goes through the ids in order */

	GArray *rows;		  /* struct table_row, in order */
	struct table_row current; /* the one of them that was used last */
};

void table_reader_init(struct table_reader *table, struct database *database, enum table_kind kind);
void table_reader_clear(struct table_reader *table);
/* Makes the row that has `id` the current one, or marks the database as damaged. */
bool table_seek(struct table_reader *table, uint64_t id);

/* Empty, with the database marked as damaged, if there is no such entry. */
static inline struct unpacker table_entry(struct table_reader *table, uint64_t id)
{
	const struct table_row *row = &table->current;

	if (id - row->first >= row->count && !table_seek(table, id))
		return (struct unpacker){};

	struct unpacker in = { .at = row->bytes + row->starts[id - row->first],
			       .end = row->bytes + row->starts[id - row->first + 1] };

	unpack_number(&in);
	return in;
}
