/*
 * Writes protobuf's wire format straight into a buffer, with no tree of messages in between. The
 * tests read it back with protobuf-c.
 */
#pragma once

#include "exporter/base/varint.h"

enum protobuf_wire_type {
	PROTOBUF_VARINT = 0,
	PROTOBUF_FIXED64 = 1,
	PROTOBUF_DELIMITED = 2,
};

static inline void protobuf_put_tag(GString *out, unsigned int field, enum protobuf_wire_type type)
{
	varint_append(out, field << 3 | type);
}

/* For every integer type but the sint ones, and for bools and enums. */
static inline void protobuf_put_number(GString *out, unsigned int field, uint64_t number)
{
	protobuf_put_tag(out, field, PROTOBUF_VARINT);
	varint_append(out, number);
}

/* The same, but leaves out a zero, which is what readers take a missing field for. */
static inline void protobuf_put_nonzero(GString *out, unsigned int field, uint64_t number)
{
	if (number)
		protobuf_put_number(out, field, number);
}

/* For sint32 and sint64. */
static inline void protobuf_put_signed(GString *out, unsigned int field, int64_t number)
{
	protobuf_put_number(out, field, (uint64_t)number << 1 ^ -(uint64_t)(number < 0));
}

static inline void protobuf_put_fixed(GString *out, unsigned int field, uint64_t bits)
{
	bits = GUINT64_TO_LE(bits);
	protobuf_put_tag(out, field, PROTOBUF_FIXED64);
	bytes_append(out, &bits, sizeof(bits));
}

static inline void protobuf_put_double(GString *out, unsigned int field, double number)
{
	uint64_t bits;

	memcpy(&bits, &number, sizeof(bits));
	protobuf_put_fixed(out, field, bits);
}

static inline void protobuf_put_bytes(GString *out, unsigned int field, const char *bytes,
				      size_t size)
{
	protobuf_put_tag(out, field, PROTOBUF_DELIMITED);
	varint_append(out, size);
	bytes_append(out, bytes, size);
}

static inline void protobuf_put_text(GString *out, unsigned int field, const char *text)
{
	protobuf_put_bytes(out, field, text, strlen(text));
}

/* Begins a nested message or a packed list. Pass the result to protobuf_end(). */
static inline size_t protobuf_begin(GString *out, unsigned int field)
{
	protobuf_put_tag(out, field, PROTOBUF_DELIMITED);
	return delimited_begin(out);
}

static inline void protobuf_end(GString *out, size_t start)
{
	delimited_end(out, start);
}
