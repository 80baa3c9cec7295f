#include "exporter/runtimes/runtime.h"

static struct label_source find_labels(const struct elf_file *file)
{
	uint64_t data = 0;

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->find_labels && (*runtime)->find_labels(file, &data))
			return (struct label_source){ runtime - runtimes + 1, data };
	return (struct label_source){};
}

int runtimes_find_interpreter(const struct elf_file *file, struct interpreter *ret,
			      struct error *err)
{
	int r = 0;

	*ret = (struct interpreter){};
	for (const struct runtime *const *runtime = runtimes; *runtime && r == 0; runtime++) {
		if ((*runtime)->find_interpreter)
			r = (*runtime)->find_interpreter(file, ret, err);
		if (r > 0)
			ret->runtime_id = runtime - runtimes + 1;
	}
	ret->labels = find_labels(file);
	return r;
}

int runtimes_describe_process(int process_fd, struct jit_layout *ret, struct error *err)
{
	int r = 0;

	*ret = (struct jit_layout){};
	for (const struct runtime *const *runtime = runtimes; *runtime && r == 0; runtime++) {
		if ((*runtime)->describe_process)
			r = (*runtime)->describe_process(process_fd, ret, err);
		if (r > 0)
			ret->runtime_id = runtime - runtimes + 1;
	}
	return r;
}

/* Ids come from workers, so they can be wrong. Such an id gets a runtime that can do nothing. */
static const struct runtime *runtime_of(uint32_t id)
{
	static const struct runtime none;

	for (uint32_t i = 0; runtimes[i]; i++)
		if (i + 1 == id)
			return runtimes[i];
	return &none;
}

void runtimes_list_threads(int process_fd, const struct jit_layout *layout, GArray *ret)
{
	const struct runtime *runtime = runtime_of(layout->runtime_id);

	if (runtime->list_threads)
		runtime->list_threads(process_fd, layout, ret);
}

GArray *runtimes_list_lines(int process_fd, const struct jit_layout *layout,
			    const struct script_ref *script)
{
	const struct runtime *runtime = runtime_of(layout->runtime_id);

	return runtime->list_lines ? runtime->list_lines(process_fd, layout, script) : NULL;
}

int runtimes_unwind_frame(void **state, struct jit_walk *jit, struct unwind_walk *walk)
{
	const struct runtime *runtime = runtime_of(jit->layout.runtime_id);

	if (!runtime->unwind_frame)
		return UNWIND_JIT_UNKNOWN;
	*state = *state ?: g_malloc0(runtime->state_bytes);
	return runtime->unwind_frame(*state, jit, walk);
}

void runtimes_walk(struct runtime_walk *walk, struct runtime_env *env)
{
	const struct runtime *runtime = runtime_of(walk->interpreter.runtime_id);
	struct interpreted_stack *stack = &walk->result.stack;

	stack->n_words = stack->n_groups = 0;
	stack->status = UNWIND_GOING;
	if (runtime->step) {
		g_autofree void *state = g_malloc0(runtime->state_bytes);

		runtime->begin(state, walk, env);
		for (int i = 0; i < RUNTIME_MAX_STEPS && stack->status == UNWIND_GOING; i++)
			stack->status = runtime->step(state, walk, env);
	}
	if (stack->status == UNWIND_GOING)
		stack->status = UNWIND_TRUNCATED;
}

struct frame *runtimes_symbolize_frame(const struct record_interpreted *record)
{
	const struct runtime *runtime = runtime_of(record->runtime_id);

	return runtime->symbolize_frame ? runtime->symbolize_frame(record) : NULL;
}

struct frame *runtimes_symbolize_with_lines(const struct record_interpreted *record,
					    const struct line_finder *lines)
{
	const struct runtime *runtime = runtime_of(record->runtime_id);

	return runtime->symbolize_in_script ? runtime->symbolize_in_script(record, lines) :
					      runtimes_symbolize_frame(record);
}

struct frame_line runtimes_parse_symbol(char *symbol)
{
	struct frame_line line = { .function = symbol };

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->parse_symbol && (*runtime)->parse_symbol(symbol, &line))
			break;
	return line;
}

static bool is_interpreted(const struct frame *frame)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->step && g_str_equal((*runtime)->frame_kind, frame->kind))
			return true;
	return false;
}

/* Whether the frame is a call of an eval loop that is inside an inlined function. */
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
	for (uint32_t i = 0, group_start = 0; i < n_frames; i++) {
		struct frame *frame = frames[i];
		uint32_t n_inlined = frame->n_lines - 1;

		if (group_start < placed->len && n_inlined) {
			g_ptr_array_insert(placed, group_start, part_of(frame, 0, n_inlined));
			frame = part_of(frame, n_inlined, 1);
			frame_unref(frames[i]);
		}
		g_ptr_array_add(placed, frame);
		if (!is_interpreted(frame))
			group_start = placed->len;
	}
	return stack_new((struct frame **)placed->pdata, placed->len);
}
