/*
 * The samples of a stored window: for each series, in order, its totals, and apart from those how
 * they divide among the CPUs, which few queries read. Each field has a blob of its own, since like
 * numbers compress best together.
 */
#pragma once

#include "exporter/sinks/store/packing.h"

#define TOTAL_COLUMNS "series, counts, amounts"
#define SHARE_COLUMNS "cpus, shares"

enum {
	COLUMN_SERIES,
	COLUMN_COUNTS,
	COLUMN_AMOUNTS,
	COLUMN_CPUS,
	COLUMN_SHARES,
	SAMPLE_COLUMNS
};

/* What one series had on one CPU. */
struct share {
	uint32_t series, cpu;
	uint64_t count, value;
};

struct sample_packer;

/* A value of count * `unit` takes next to no room. */
struct sample_packer *sample_packer_new(uint64_t unit);
void sample_packer_free(struct sample_packer *packer);
DEFINE_AUTO(struct sample_packer, sample_packer_free)
/* Series must come in order. Their CPUs may come in any, and more than once. */
void sample_packer_add(struct sample_packer *packer, const struct share *share);
/* Writes the window. `types` is the packed name, period and loss of each type. */
void sample_packer_insert(struct sample_packer *packer, struct database *database, int level,
			  struct span span, const GString *types);

struct sample_cursor {
	struct unpacker columns[SAMPLE_COLUMNS];
	uint64_t unit;
	/* The series at hand, and as much of its totals as has not been taken as shares. */
	uint32_t series, cpu;
	uint64_t count, value;
	bool regular, has_shares;
};

/* Reads TOTAL_COLUMNS from `first_column` on, and after them, if asked, SHARE_COLUMNS. */
struct sample_cursor sample_cursor_open(struct database *database, sqlite3_stmt *statement,
					int first_column, bool with_shares);
void sample_cursor_clear(struct sample_cursor *cursor);

/* Moves to the first or the next series, if there is one. */
static inline bool sample_cursor_next(struct sample_cursor *cursor)
{
	if (unpacker_done(&cursor->columns[COLUMN_SERIES]))
		return false;

	uint64_t amount = unpack_number(&cursor->columns[COLUMN_AMOUNTS]);

	cursor->series += unpack_number(&cursor->columns[COLUMN_SERIES]);
	cursor->cpu = 0;
	cursor->count = unpack_number(&cursor->columns[COLUMN_COUNTS]);
	cursor->value = amount ? amount - 1 : cursor->count * cursor->unit;
	cursor->regular = !amount;
	cursor->has_shares = true;
	return true;
}

/* Whoever reads shares must take all those of one series before moving to the next. */
bool sample_cursor_next_share(struct sample_cursor *cursor, struct share *ret);
