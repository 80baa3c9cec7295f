/* The parsers of what a process says about its own functions, in a file or in its memory. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/java/java_describe.h"
#include "exporter/runtimes/java/java_threads.h"
#include "exporter/runtimes/java/perf_data.h"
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

/* Every address can be read, and shows the input, so that any pointer leads somewhere. */
static size_t read_repeating(void *context, uint64_t address, void *ret, size_t size_bytes)
{
	const struct input *input = context;

	for (size_t i = 0; i < size_bytes; i++)
		((uint8_t *)ret)[i] = input->bytes[(address + i) % input->size];
	return size_bytes;
}

static size_t read_once(void *context, uint64_t address, void *ret, size_t size_bytes)
{
	const struct input *input = context;

	if (address >= input->size)
		return 0;
	return read_repeating(context, address, ret, MIN(size_bytes, input->size - address));
}

/* A process's memory, from libjvm.so at address 0. */
FUZZ(java_tables)
{
	struct java_layout layout;
	struct error err = {};

	if (!refused(java_describe(&(struct memory){ read_once, &input }, 0, &layout,
				   &(struct pause_clock){}, &err),
		     &err))
		g_assert_cmpuint(layout.name.width, <=, 8);
}

/* The block of counters is at address 1. */
FUZZ(java_counters)
{
	struct pause_clock clock;

	perf_data_find_pauses(&(struct memory){ read_once, &input }, 1, &clock);
	for (int counter = 0; counter < PAUSE_COUNTERS; counter++)
		g_assert_true(clock.addresses[counter] || !clock.readings[counter]);
}

/* The input begins with the layout. All addresses lead back into it. */
FUZZ(java_threads)
{
	struct java_threads_layout layout;
	g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct runtime_thread));

	if (read_once(&input, 0, &layout, sizeof(layout)) < sizeof(layout))
		return;
	layout.narrow_shift %= 32;
	java_threads_list(&(struct memory){ read_once, &input }, &layout, threads);
	for (guint i = 0; i < threads->len; i++)
		g_assert_true(g_utf8_validate(g_array_index(threads, struct runtime_thread, i).name,
					      -1, NULL));
}

static bool read_java(void *input, __u64 address, void *ret, __u32 size_bytes)
{
	return read_repeating(input, address, ret, size_bytes);
}

static void symbolize_java(void *input G_GNUC_UNUSED, const struct record_interpreted *record)
{
	AUTO(frame_unref) struct frame *frame = runtimes_symbolize_frame(record);

	for (uint32_t i = 0; i < frame->n_lines; i++)
		g_assert_true(*frame->lines[i].function &&
			      g_utf8_validate(frame->lines[i].function, -1, NULL));
}

static bool knows_nothing(void *input G_GNUC_UNUSED, __u64 frame G_GNUC_UNUSED)
{
	return false;
}

/* A layout, an instruction's address and the registers, which are all the memory too. */
FUZZ(java_frame)
{
	struct runtime_env env = { read_java, symbolize_java, &input, knows_nothing };
	struct jit_walk jit = { .env = (uintptr_t)&env, .layout.runtime_id = RUNTIME_ID_java };
	struct unwind_walk walk = {};
	g_autofree void *state = NULL;

	if (!input.size)
		return;
	read_repeating(&input, 0, jit.layout.data, sizeof(jit.layout.data));
	read_repeating(&input, sizeof(jit.layout.data), &walk.pc, sizeof(walk.pc));
	read_repeating(&input, sizeof(jit.layout.data) + 8, walk.registers, sizeof(walk.registers));
	for (int interrupted = 0; interrupted < 2; interrupted++) {
		walk.interrupted = interrupted;
		if (runtimes_unwind_frame(&state, &jit, &walk) == UNWIND_JIT_RULE)
			g_assert_cmphex(walk.word >> 61, ==, FRAME_INTERPRETED >> 61);
	}
}
