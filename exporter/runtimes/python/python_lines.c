#include "exporter/runtimes/python/python_lines.h"

#define NO_LINE 0

/* The kinds of entry from 3.11. Those below the first stay on the line. */
#define LOCATION_ONE_LINE 10 /* this and the next two move by 0, 1 and 2 lines */
#define LOCATION_NO_COLUMNS 13
#define LOCATION_NONE 15

struct table {
	const uint8_t *at, *end;
	int64_t line;
};

/* 3.9's co_lnotab: pairs of how far the next line's code begins, and how far its number moves. */
static int64_t search_starts(struct table table, int64_t offset_bytes, bool cut)
{
	for (; table.end - table.at >= 2; table.at += 2) {
		offset_bytes -= table.at[0];
		if (offset_bytes < 0)
			return table.line;
		table.line += (int8_t)table.at[1];
	}
	return cut ? NO_LINE : table.line;
}

/* 3.10's co_linetable: pairs of a range's length, and how far its line has moved. */
static int64_t search_ranges(struct table table, int64_t offset_bytes)
{
	for (; table.end - table.at >= 2; table.at += 2) {
		bool has_line = (int8_t)table.at[1] != INT8_MIN;

		table.line += has_line ? (int8_t)table.at[1] : 0;
		offset_bytes -= table.at[0];
		if (offset_bytes < 0)
			return has_line ? table.line : NO_LINE;
	}
	return NO_LINE;
}

/* Six bits to a byte, the lowest first, and the lowest of all is the sign. */
static int64_t read_signed(struct table *table)
{
	int64_t value = 0;

	for (int shift = 0; table->at < table->end && shift < 36; shift += 6) {
		value |= (int64_t)(*table->at & 0x3f) << shift;
		if (!(*table->at++ & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has the top bit. It holds a kind and a length. */
static int64_t search_locations(struct table table, int64_t offset_bytes)
{
	while (table.at < table.end) {
		int first = *table.at++, kind = first >> 3 & 0xf;

		if (!(first & 0x80))
			continue;
		if (kind >= LOCATION_NO_COLUMNS && kind != LOCATION_NONE)
			table.line += read_signed(&table);
		else if (kind >= LOCATION_ONE_LINE && kind != LOCATION_NONE)
			table.line += kind - LOCATION_ONE_LINE;
		offset_bytes -= 2L * ((first & 7) + 1);
		if (offset_bytes < 0)
			return kind == LOCATION_NONE ? NO_LINE : table.line;
	}
	return NO_LINE;
}

uint32_t python_line(const struct python_code *code, int64_t instruction)
{
	const uint8_t *start =
		code->bytes + code->size_bytes[PYTHON_NAME] + code->size_bytes[PYTHON_FILE];
	uint32_t size_bytes = code->size_bytes[PYTHON_LINES];
	struct table table = { start, start + size_bytes, code->first_line };
	int64_t line;

	if (instruction < 0)
		line = code->first_line;
	else if (code->minor == 9)
		line = search_starts(table, instruction, size_bytes == PYTHON_LINES_BYTES);
	else if (code->minor == 10)
		line = search_ranges(table, 2 * instruction);
	else
		line = search_locations(table, instruction);
	return line > 0 && line <= INT32_MAX ? line : NO_LINE;
}
