/* LEB128 numbers, of which both protobuf and the history's blobs are made. */
#pragma once

#include <stdint.h>

#include "exporter/base/bytes.h"

#define VARINT_MAX_BYTES 10

/* Needs room for VARINT_MAX_BYTES. Returns the number's end. */
static inline char *varint_put(char *at, uint64_t number)
{
	/* Most numbers take one byte or two, at random, so this avoids a branch between them. */
	if (G_LIKELY(number < 0x4000)) {
		at[0] = (char)(number | (number >= 0x80) << 7);
		at[1] = (char)(number >> 7);
		return at + 1 + (number >= 0x80);
	}
	for (; number >= 0x80; number >>= 7)
		*at++ = (char)(number | 0x80);
	*at++ = (char)number;
	return at;
}

static inline void varint_append(GString *out, uint64_t number)
{
	size_t length = make_room(out, VARINT_MAX_BYTES);
	char *bytes = out->str;

	out->len = varint_put(bytes + length, number) - bytes;
}

/* Whatever is appended between these two calls gets its length in front of it. Pairs may nest. */
static inline size_t delimited_begin(GString *out)
{
	varint_append(out, 0);
	return out->len;
}

static inline void delimited_end(GString *out, size_t start)
{
	size_t length = out->len - start;

	for (; length >= 0x80; length >>= 7)
		g_string_insert_c(out, start++ - 1, (char)(length | 0x80));
	out->str[start - 1] = (char)length;
}
