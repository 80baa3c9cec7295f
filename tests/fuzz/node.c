/* The readers of V8's exports, frames and scripts. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/node/node_describe.h"
#include "exporter/runtimes/node/node_lines.h"
#include "exporter/runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

/* The input is at address 0, and zeros follow it for a while. */
#define MEMORY_BYTES 4096

static size_t read_input(void *context, uint64_t address, void *ret, size_t size_bytes)
{
	const struct input *input = context;
	size_t end = MAX(input->size, MEMORY_BYTES);

	if (address >= end)
		return 0;
	size_bytes = MIN(size_bytes, end - address);
	memset(ret, 0, size_bytes);
	if (address < input->size)
		memcpy(ret, input->bytes + address, MIN(size_bytes, input->size - address));
	return size_bytes;
}

/* A process's memory, from the start of its program. */
FUZZ(node_exports)
{
	struct node_layout layout;
	struct error err = {};
	int r = node_describe(&(struct memory){ read_input, &input }, 0, &layout, &err);

	if (!refused(r, &err) && r)
		g_assert_cmpuint(layout.script_type | layout.stream_bytes, !=, 0);
}

/* The other two have a layout at address 0 without its sizes of bytecodes, and then these. */
struct scene {
	uint64_t script, pc, sp, fp;
};

static struct scene read_scene(struct input *input, struct node_layout *ret)
{
	size_t layout_bytes = offsetof(struct node_layout, bytecode_sizes);
	struct scene scene;

	read_input(input, 0, ret, layout_bytes);
	memset(ret->bytecode_sizes, 0x12, sizeof(ret->bytecode_sizes));
	read_input(input, (layout_bytes + 7) & ~7UL, &scene, sizeof(scene));
	return scene;
}

FUZZ(node_script)
{
	struct node_layout layout;
	struct scene scene = read_scene(&input, &layout);
	g_autoptr(GArray) starts =
		node_list_lines(&(struct memory){ read_input, &input }, &layout, scene.script, 0);

	for (guint i = 1; starts && i < starts->len; i++)
		g_assert_cmpuint(g_array_index(starts, uint32_t, i - 1), <,
				 g_array_index(starts, uint32_t, i));
}

static bool read_all(void *input, __u64 address, void *ret, __u32 size_bytes)
{
	return read_input(input, address, ret, size_bytes) == size_bytes;
}

static uint32_t find_line(void *context G_GNUC_UNUSED,
			  const struct script_ref *script G_GNUC_UNUSED, uint32_t offset)
{
	return offset;
}

static void symbolize(void *input G_GNUC_UNUSED, const struct record_interpreted *record)
{
	AUTO(frame_unref)
	struct frame *frame =
		runtimes_symbolize_with_lines(record, &(struct line_finder){ .find = find_line });

	for (uint32_t i = 0; i < frame->n_lines; i++)
		g_assert_true(*frame->lines[i].function &&
			      g_utf8_validate(frame->lines[i].function, -1, NULL));
}

static bool knows_nothing(void *input G_GNUC_UNUSED, __u64 frame G_GNUC_UNUSED)
{
	return false;
}

/* As a caller and as the leaf, in V8's heap and in its file. */
FUZZ(node_frame)
{
	struct runtime_env env = { read_all, symbolize, &input, knows_nothing };
	struct jit_walk jit = { .env = (uintptr_t)&env, .layout.runtime_id = RUNTIME_ID_node };
	struct scene scene = read_scene(&input, (struct node_layout *)jit.layout.data);
	g_autofree void *state = NULL;

	for (int variant = 0; variant < 4; variant++) {
		struct unwind_walk walk = {
			.pc = scene.pc % MEMORY_BYTES,
			.registers = { [UNWIND_SP] = scene.sp, [UNWIND_FP] = scene.fp },
			.code = { .start = 64, .end = MEMORY_BYTES, .key = variant / 2 },
			.interrupted = variant % 2,
			.n_frames = 1 - variant % 2,
		};

		jit.n_steps = 0;
		runtimes_unwind_frame(&state, &jit, &walk);
		g_assert_true(!walk.word || walk.word >> 61 == FRAME_INTERPRETED >> 61);
	}
}
