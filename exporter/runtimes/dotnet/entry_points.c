#include "exporter/runtimes/dotnet/entry_points.h"

#define BLOCK_METHODS 16
#define MAX_SIGNATURE_BYTES 4096
#define MAX_TYPE_DEPTH 64

/* The flags that begin a method's signature. */
#define HAS_ARGUMENTS 0x04
#define IS_SLOT 0x08
#define IS_MEMBER_REF 0x10
#define HAS_OWNER 0x40
#define HAS_MODULE 0x80

/* The first byte of a type's signature. The last three are ReadyToRun's own. */
enum element {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_REFERENCE,
	ELEMENT_STRUCT,
	ELEMENT_CLASS,
	ELEMENT_TYPE_PARAMETER,
	ELEMENT_ARRAY,
	ELEMENT_GENERIC,
	ELEMENT_FUNCTION = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_PARAMETER,
	ELEMENT_PARAMETER_ROW = 0x3b,
	ELEMENT_NATIVE_STRUCT = 0x3d,
	ELEMENT_IN_MODULE = 0x3f,
};

/* The tables' integers. The low bits of the first byte are as many ones as bytes follow. */
static int64_t read_integer(struct reader *reader, bool is_signed)
{
	struct reader first = *reader;
	unsigned int size_bytes = __builtin_ctz(~reader_byte(&first) | 0x10) + 1;
	uint64_t value = reader_unsigned(reader, size_bytes) >> (size_bytes < 5 ? size_bytes : 8);

	return is_signed ? sign_extend(value, size_bytes < 5 ? 7 * size_bytes : 32) :
			   (int64_t)value;
}

/* A signature's integers, of one, two or four bytes, the highest first. */
static uint32_t read_number(struct reader *reader)
{
	uint32_t first = reader_byte(reader);

	if (first < 0x80)
		return first;
	if (first < 0xc0)
		return (first & 0x3f) << 8 | reader_byte(reader);
	return (first & 0x1f) << 24 | __builtin_bswap32(reader_unsigned(reader, 3)) >> 8;
}

static void skip_numbers(struct reader *reader, uint32_t n)
{
	for (; n && !reader->failed; n--)
		read_number(reader);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static void skip_types(struct reader *reader, uint64_t n, int depth)
{
	reader->failed |= depth > MAX_TYPE_DEPTH;
	for (; n && !reader->failed; n--) {
		switch (reader_byte(reader)) {
		case ELEMENT_IN_MODULE:
			read_number(reader);
			n++;
			break;
		case ELEMENT_POINTER:
		case ELEMENT_REFERENCE:
		case ELEMENT_VECTOR:
		case ELEMENT_NATIVE_STRUCT:
			n++;
			break;
		case ELEMENT_STRUCT:
		case ELEMENT_CLASS:
		case ELEMENT_TYPE_PARAMETER:
		case ELEMENT_METHOD_PARAMETER:
		case ELEMENT_PARAMETER_ROW:
			read_number(reader);
			break;
		case ELEMENT_ARRAY: /* its element, its rank, its sizes and its lower bounds */
			skip_types(reader, 1, depth + 1);
			read_number(reader);
			skip_numbers(reader, read_number(reader));
			skip_numbers(reader, read_number(reader));
			break;
		case ELEMENT_GENERIC:
			skip_types(reader, 1, depth + 1);
			n += read_number(reader);
			break;
		case ELEMENT_FUNCTION: /* its calling convention, its result and its parameters */
			reader_byte(reader);
			n += read_number(reader) + 1;
			break;
		default:
			break;
		}
	}
}

/* Whether that type is defined in this assembly. A built-in one is defined where it has code. */
static bool is_own_type(struct reader type)
{
	uint8_t element = reader_byte(&type);

	if (element == ELEMENT_GENERIC)
		element = reader_byte(&type);
	if (element == ELEMENT_STRUCT || element == ELEMENT_CLASS)
		return read_number(&type) % 4 == 0;
	return element != ELEMENT_IN_MODULE;
}

static uint32_t read_method(struct reader *signature)
{
	uint32_t flags = read_number(signature);
	bool is_own = !(flags & (IS_SLOT | IS_MEMBER_REF | HAS_MODULE));

	if (flags & HAS_MODULE)
		read_number(signature);
	if (flags & HAS_OWNER) {
		is_own &= is_own_type(*signature);
		skip_types(signature, 1, 0);
	}

	uint32_t row = read_number(signature);

	if (flags & HAS_ARGUMENTS)
		skip_types(signature, read_number(signature), 0);
	return is_own && row ? row : METHOD_UNKNOWN;
}

/* An entry begins with the index of the code, above one flag or two. */
static bool add_entry(struct entry_points *points, struct reader entry, uint32_t method)
{
	uint32_t word = read_integer(&entry, false), piece = word >> (word & 1 ? 2 : 1);

	if (entry.failed || piece >= points->n_pieces)
		return false;

	uint32_t *known = &points->methods[piece];

	*known = *known && *known != method ? METHOD_UNKNOWN : method;
	return true;
}

/*
 * Each block of 16 methods is a binary tree. A node's two low bits say which children it has. The
 * left one follows it, and the other bits are the distance to the right one. A node with neither
 * stands for the one method below it, whose index they are. Returns whether the method has code.
 */
static bool find_in_block(struct reader *node, uint32_t index)
{
	for (uint32_t bit = BLOCK_METHODS / 2; bit; bit /= 2) {
		struct reader start = *node;
		uint32_t word = read_integer(node, false);

		if (word % 4 == 0)
			return word / 4 == index;
		if (!(word & (index & bit ? 2 : 1)))
			return false;
		if (index & bit)
			*node = reader_at(start, word / 4);
	}
	return true;
}

/* A sparse array by the method's row: a length, the offset of each block, and the blocks. */
bool entry_points_add_plain(struct entry_points *points, struct reader file, uint64_t offset)
{
	struct reader table = reader_at(file, offset);
	uint32_t header = read_integer(&table, false), offset_bytes = 1 << header % 4;

	for (uint32_t index = 0; index < header / 4; index++) {
		struct reader slot =
			reader_at(table, (uint64_t)index / BLOCK_METHODS * offset_bytes);
		struct reader entry = reader_at(table, reader_unsigned(&slot, offset_bytes));
		bool has_code = find_in_block(&entry, index % BLOCK_METHODS);

		if (slot.failed || entry.failed ||
		    (has_code && !add_entry(points, entry, index + 1)))
			return false;
	}
	return !table.failed;
}

/*
 * A hash table: its shape, the offset of each bucket and of the last one's end, and the buckets.
 * Each item of a bucket is a byte of its hash, and the distance to its signature and entry.
 */
bool entry_points_add_generic(struct entry_points *points, struct reader file, uint64_t offset)
{
	struct reader table = reader_at(file, offset);
	uint32_t header = reader_byte(&table), offset_bytes = 1 << header % 4;
	struct reader first = table;
	struct reader last = reader_at(table, (uint64_t)offset_bytes << header / 4 % 32);
	struct reader all = reader_take(&table, reader_unsigned(&last, offset_bytes));
	struct reader items = reader_at(all, reader_unsigned(&first, offset_bytes));

	for (uint32_t n = 0; items.left; n++) {
		reader_byte(&items);

		uint64_t from = items.next - file.next;
		struct reader entry = reader_at(file, from + read_integer(&items, true));

		if (entry.left > MAX_SIGNATURE_BYTES)
			entry.left = MAX_SIGNATURE_BYTES;

		uint32_t method = read_method(&entry);

		/* Several instances of a method can share its code. */
		if (n / 4 > points->n_pieces || !add_entry(points, entry, method))
			return false;
	}
	return !items.failed && !last.failed;
}
