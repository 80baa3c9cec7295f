/* A cursor over untrusted little-endian bytes. Past the end it gives zeros, and sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct reader {
	const uint8_t *next;
	uint64_t left;
	uint64_t address; /* of `next`, as the file is linked */
	bool failed;
};

static inline bool reader_skip(struct reader *reader, uint64_t size)
{
	if (size > reader->left) {
		reader->left = 0;
		reader->failed = true;
	} else if (size) {
		reader->next += size;
		reader->left -= size;
		reader->address += size;
	}
	return !reader->failed;
}

/* A new cursor, `offset` bytes further on. */
static inline struct reader reader_at(struct reader reader, uint64_t offset)
{
	reader_skip(&reader, offset);
	return reader;
}

/* Splits off the next `size` bytes. */
static inline struct reader reader_take(struct reader *reader, uint64_t size)
{
	struct reader part = *reader;

	part.failed = !reader_skip(reader, size);
	part.left = part.failed ? 0 : size;
	return part;
}

/* `size` is from 1 to 8. */
static inline uint64_t reader_unsigned(struct reader *reader, unsigned int size)
{
	const uint8_t *bytes = reader->next;
	uint64_t value = 0;

	if (size <= reader->left)
		memcpy(&value, bytes, size);
	reader_skip(reader, size);
	return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t reader_signed(struct reader *reader, unsigned int size)
{
	return sign_extend(reader_unsigned(reader, size), 8 * size);
}

static inline uint8_t reader_byte(struct reader *reader)
{
	return reader_unsigned(reader, 1);
}

static inline uint64_t reader_leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int bits = 7; bits <= 70; bits += 7) {
		uint8_t byte = reader_byte(reader);

		value |= (uint64_t)(byte & 0x7f) << (bits - 7);
		if (!(byte & 0x80))
			return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
	}
	reader_skip(reader, UINT64_MAX);
	return 0;
}

static inline uint64_t reader_uleb(struct reader *reader)
{
	return reader_leb128(reader, false);
}

static inline int64_t reader_sleb(struct reader *reader)
{
	return (int64_t)reader_leb128(reader, true);
}

/* "" if the string does not end. */
static inline const char *reader_string(struct reader *reader)
{
	const char *text = (const char *)reader->next;

	return reader_skip(reader, reader->left ? strnlen(text, reader->left) + 1 : 1) ? text : "";
}
