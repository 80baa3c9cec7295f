/* The walk of a CPython thread's frames. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

#define MAX_READS 500

struct process {
	struct input input;
	int n_reads;
};

/* Every address shows the input, so that any pointer leads somewhere, until the process ends. */
static bool read_memory(void *context, __u64 address, void *ret, __u32 size_bytes)
{
	struct process *process = context;

	for (size_t i = 0; i < size_bytes; i++)
		((uint8_t *)ret)[i] = process->input.bytes[(address + i) % process->input.size];
	process->n_reads += 1 + size_bytes / 64;
	return process->n_reads < MAX_READS;
}

static void symbolize(void *context G_GNUC_UNUSED, const struct record_interpreted *record)
{
	AUTO(frame_unref) struct frame *frame = runtimes_symbolize_frame(record);

	g_assert_true(*frame->lines[0].function);
	g_assert_true(g_utf8_validate(frame->lines[0].function, -1, NULL));
}

/* The input begins with a struct python_file_data. */
FUZZ(python_walk)
{
	struct runtime_walk walk = { .interpreter.runtime_id = RUNTIME_ID_python };
	struct process process = { .input = input };

	if (input.size < sizeof(struct python_file_data))
		return;
	memcpy(walk.interpreter.data, input.bytes, sizeof(struct python_file_data));
	runtimes_walk(&walk, &(struct runtime_env){ read_memory, symbolize, .context = &process });
	g_assert_cmpuint(walk.result.stack.status, !=, UNWIND_GOING);
	g_assert_cmpuint(walk.result.stack.n_words, <=, UNWIND_MAX_FRAMES);
}
