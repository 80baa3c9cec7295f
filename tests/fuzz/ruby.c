/* Ruby's walk, through memory that its process controls. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/ruby/ruby_layouts.h"
#include "exporter/runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

#define MAX_STEPS 64

/* Every address can be read, and shows the input, so that any pointer leads somewhere. */
static bool read_repeating(void *context, __u64 address, void *ret, __u32 size_bytes)
{
	const struct input *input = context;

	for (size_t i = 0; i < size_bytes; i++)
		((uint8_t *)ret)[i] = input->bytes[(address + i) % input->size];
	return true;
}

static void symbolize(void *context G_GNUC_UNUSED, const struct record_interpreted *record)
{
	AUTO(frame_unref) struct frame *frame = runtimes_symbolize_frame(record);

	g_assert_true(*frame->lines[0].function);
	g_assert_true(g_utf8_validate(frame->lines[0].function, -1, NULL));
	g_assert_true(g_utf8_validate(frame->lines[0].file, -1, NULL));
}

/* The input is all of the memory. Chance finds no context, so the frames then start at 0. */
FUZZ(ruby_frames)
{
	struct runtime_env env = { read_repeating, symbolize, .context = &input };
	struct runtime_walk walk = { .interpreter.runtime_id = RUNTIME_ID_ruby };
	struct ruby_file_data *data = (void *)walk.interpreter.data;
	struct ruby_state state = {};

	for (size_t i = 0; input.size && i < G_N_ELEMENTS(ruby_layouts); i++) {
		*data = (struct ruby_file_data){ .vm = 8, .tls_end = 8, .layout = ruby_layouts[i] };
		walk.thread_pointer = i % 2;
		walk.result.stack.n_words = 0;
		ruby_begin(&state, &walk, &env);
		ruby_step(&state, &walk, &env);
		state.phase = RUBY_READING_FRAME;
		state.next_frame = 0;
		state.frames_end = input.size;
		for (int step = 0; step < MAX_STEPS; step++)
			if (ruby_step(&state, &walk, &env) != UNWIND_GOING)
				break;
	}
}
