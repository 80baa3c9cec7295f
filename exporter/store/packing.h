/* The blobs of a block: runs of LEB128 numbers, some of them compressed. */
#pragma once

#include "exporter/profile/window.h"
#include "exporter/store/database.h"

void pack_number(GByteArray *out, uint64_t number);

/* These bind a parameter, counted from 1. The first borrows `bytes` until the statement has run. */
void bind_bytes(sqlite3_stmt *statement, int parameter, const GByteArray *bytes);
void bind_compressed(sqlite3_stmt *statement, int parameter, const GByteArray *bytes);

/* Reads a start and, from the next column, an end. */
static inline struct span column_span(sqlite3_stmt *statement, int column)
{
	return (struct span){ sqlite3_column_int64(statement, column),
			      sqlite3_column_int64(statement, column + 1) };
}

struct unpacker {
	const uint8_t *at, *end;
	uint8_t *owned;
};

/* Valid until the statement moves on. */
struct unpacker unpack_column(sqlite3_stmt *statement, int column);
/* Empty, with the database marked as damaged, if the blob's checksum fails. */
struct unpacker unpack_compressed(struct database *database, sqlite3_stmt *statement, int column);

static inline void unpacker_clear(struct unpacker *in)
{
	g_free(in->owned);
}

#define AUTO_UNPACKER __attribute__((cleanup(unpacker_clear)))

static inline bool unpacker_done(const struct unpacker *in)
{
	return in->at == in->end;
}

/* Past the end it gives 0, which is no id. */
static inline uint64_t unpack_number(struct unpacker *in)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; !unpacker_done(in); shift += 7) {
		uint8_t byte = *in->at++;

		number |= (uint64_t)(byte & 0x7f) << (shift & 63);
		if (byte < 0x80)
			break;
	}
	return number;
}

/*
 * The samples of a window, in order. Each field has a column of its own, since
 * like numbers compress best together.
 */
enum {
	COLUMN_LABELS,
	COLUMN_NODES,
	COLUMN_CPUS,
	COLUMN_COUNTS,
	COLUMN_AMOUNTS,
	SAMPLE_COLUMNS
};

struct packed_sample {
	uint32_t labels, node, cpu;
	uint64_t count, value;
};

/* The CPU comes last, so that a stack's samples from all CPUs lie together. */
static inline int packed_sample_compare(const void *a, const void *b)
{
	const struct packed_sample *x = a, *y = b;

	if (x->labels != y->labels)
		return x->labels < y->labels ? -1 : 1;
	if (x->node != y->node)
		return x->node < y->node ? -1 : 1;
	return (x->cpu > y->cpu) - (x->cpu < y->cpu);
}

struct sample_packer {
	GByteArray *columns[SAMPLE_COLUMNS];
	uint64_t period; /* a value of count * period takes next to no room */
	struct packed_sample last;
};

struct sample_packer *sample_packer_new(uint64_t period);
void sample_packer_free(struct sample_packer *packer);
DEFINE_AUTO(struct sample_packer, sample_packer_free)
void sample_packer_add(struct sample_packer *packer, const struct packed_sample *sample);

/* A copy reads on from the same place, for as long as the original has not been cleared. */
struct sample_cursor {
	struct unpacker columns[SAMPLE_COLUMNS];
	uint64_t period;
	struct packed_sample sample;
};

/* Reads the statement's columns from `first_column` on. */
struct sample_cursor sample_cursor_open(struct database *database, sqlite3_stmt *statement,
					int first_column);
void sample_cursor_clear(struct sample_cursor *cursor);
/* Moves to the first or the next sample, if there is one. */
bool sample_cursor_next(struct sample_cursor *cursor);

/* `types` is the packed name, period and loss of each type. */
void insert_window(struct database *database, int level, struct span span, const GByteArray *types,
		   const struct sample_packer *samples);
