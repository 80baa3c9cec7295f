/* The parsers of what a process says about its own functions, in a file or in its memory. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/perf_map/jit_map.h"
#include "exporter/runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

/* The seeds' code lies below this. */
#define CODE_END 0x400

/* A file gives the same symbols whether it is read at once or in two pieces. */
FUZZ(jit_map)
{
	AUTO(jit_map_free) struct jit_map *whole = jit_map_new();
	AUTO(jit_map_free) struct jit_map *pieces = jit_map_new();
	const char *file = (const char *)input.bytes;

	jit_map_update(whole, file, input.size);
	jit_map_update(pieces, file, input.size / 2);
	g_assert_true(jit_map_is_prefix_of(pieces, file, input.size));
	jit_map_update(pieces, file, input.size);
	for (uint64_t address = 0; address < CODE_END; address += 16) {
		g_autofree char *symbol = jit_map_find(whole, file, address);
		g_autofree char *again = jit_map_find(pieces, file, address);

		g_assert_cmpstr(symbol, ==, again);
		if (symbol)
			g_assert_nonnull(runtimes_parse_symbol(symbol).function);
	}
}

/*
 * A version, a width and an instruction, a byte each; then a name, a file and a table, in thirds.
 */
FUZZ(python_code)
{
	struct record_python record = { .head.runtime_id = RUNTIME_ID_python,
					.code.first_line = 1 };

	if (input.size < 3)
		return;

	size_t part_bytes = MIN((input.size - 3) / PYTHON_PARTS, PYTHON_NAME_BYTES);

	record.code.minor = input.bytes[0];
	memset(record.code.width_bytes, input.bytes[1], sizeof(record.code.width_bytes));
	record.instruction = input.bytes[2] - 2;
	for (int part = 0; part < PYTHON_PARTS; part++)
		record.code.size_bytes[part] = part_bytes;
	memcpy(record.code.bytes, input.bytes + 3, PYTHON_PARTS * part_bytes);

	AUTO(frame_unref) struct frame *frame = runtimes_symbolize_frame(&record.head);

	g_assert_true(*frame->lines[0].function);
	g_assert_true(g_utf8_validate(frame->lines[0].function, -1, NULL));
}
