#include "exporter/runtimes/runtime.h"

extern const struct runtime python_runtime, java_runtime, node_runtime, go_runtime;

const struct runtime *const runtimes[] = { &python_runtime, &java_runtime, &node_runtime,
					   &go_runtime, NULL };

int runtimes_find_interpreter(const struct elf_file *file, struct interpreter *ret,
			      struct error *err)
{
	int r = 0;

	*ret = (struct interpreter){};
	for (const struct runtime *const *runtime = runtimes; *runtime && r == 0; runtime++) {
		if ((*runtime)->find_interpreter)
			r = (*runtime)->find_interpreter(file, ret, err);
		if (r > 0)
			ret->kind = (*runtime)->kind;
	}
	return r;
}

struct frame *runtimes_name_frame(const struct record_interpreted *record)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->kind && (*runtime)->kind == record->kind)
			return (*runtime)->name_frame(record);
	return NULL;
}

struct frame_line runtimes_read_symbol(char *symbol)
{
	struct frame_line line = { .function = symbol };

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->read_symbol && (*runtime)->read_symbol(symbol, &line))
			break;
	return line;
}

static bool is_interpreted(const struct frame *frame)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if (g_strcmp0((*runtime)->frame_kind, frame->kind) == 0)
			return true;
	return false;
}

/* Whether the frame is a loop's, and is in the middle of an inlined call. */
static bool needs_split(struct frame *const *frames, uint32_t index)
{
	return index && frames[index]->n_lines > 1 && is_interpreted(frames[index - 1]);
}

static struct frame *part_of(const struct frame *frame, uint32_t first, uint32_t n_lines)
{
	return frame_new(frame->kind, frame->mapping, frame->build_id, frame->offset,
			 frame->lines + first, n_lines);
}

struct stack *runtimes_stack_new(struct frame *const *frames, uint32_t n_frames)
{
	g_autoptr(GPtrArray) placed = NULL;
	uint32_t first = 0;

	while (first < n_frames && !needs_split(frames, first))
		first++;
	if (first == n_frames)
		return stack_new(frames, n_frames);

	placed = g_ptr_array_sized_new(n_frames + 1);
	for (uint32_t i = 0, run_start = 0; i < n_frames; i++) {
		struct frame *frame = frames[i];
		uint32_t n_inlined = frame->n_lines - 1;

		if (run_start < placed->len && n_inlined) {
			g_ptr_array_insert(placed, run_start, part_of(frame, 0, n_inlined));
			frame = part_of(frame, n_inlined, 1);
			frame_unref(frames[i]);
		}
		g_ptr_array_add(placed, frame);
		if (!is_interpreted(frame))
			run_start = placed->len;
	}
	return stack_new((struct frame **)placed->pdata, placed->len);
}
