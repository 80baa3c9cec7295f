/* The blobs of a block. Each is a zstd frame with a checksum, and holds LEB128 numbers. */
#pragma once

#include "exporter/base/varint.h"
#include "exporter/model/span.h"
#include "exporter/sinks/store/database.h"

/* Binds a parameter, counted from 1, until the statement has run. */
void bind_packed(struct database *database, sqlite3_stmt *statement, int parameter,
		 const GString *numbers);
/*
 * The same, but the blob is a quarter larger and decompresses twice as fast. Use it for the blobs
 * that every query reads.
 */
void bind_packed_quickly(struct database *database, sqlite3_stmt *statement, int parameter,
			 const GString *numbers);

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

/* Empty, with the database marked as damaged, if the blob's checksum fails. */
struct unpacker unpack_column(struct database *database, sqlite3_stmt *statement, int column);

static inline void unpacker_clear(struct unpacker *in)
{
	g_free(in->owned);
}

#define AUTO_UNPACKER __attribute__((cleanup(unpacker_clear)))

static inline size_t unpacker_left(const struct unpacker *in)
{
	return in->end - in->at;
}

static inline bool unpacker_done(const struct unpacker *in)
{
	return in->at == in->end;
}

/* Returns 0 past the end, and no entry has the id 0. */
static inline uint64_t unpack_number(struct unpacker *in)
{
	uint64_t number = 0;

	/* Most numbers take one byte or two, at random, so this avoids a branch between them. */
	if (G_LIKELY(unpacker_left(in) >= 2 && (in->at[0] & in->at[1]) < 0x80)) {
		uint64_t more = in->at[0] >> 7;

		number = (in->at[0] & 0x7f) | (in->at[1] << 7 & -more);
		in->at += 1 + more;
		return number;
	}
	for (unsigned int shift = 0; !unpacker_done(in); shift += 7) {
		uint8_t byte = *in->at++;

		number |= (uint64_t)(byte & 0x7f) << (shift & 63);
		if (byte < 0x80)
			break;
	}
	return number;
}

/* Takes a length, and gives that many bytes, or as many as there are. */
static inline struct unpacker unpack_entry(struct unpacker *in)
{
	uint64_t size = unpack_number(in);
	struct unpacker entry = { .at = in->at, .end = in->at + MIN(size, unpacker_left(in)) };

	in->at = entry.end;
	return entry;
}
