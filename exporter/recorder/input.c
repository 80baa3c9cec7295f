#include "exporter/recorder/input.h"

#include "exporter/probes/kernel_memory.h"

struct kernel_input {
	struct stacks *stacks;
	struct kernel_memory *memory;
};

static GArray *cut(void *context, bool ends_window)
{
	return stacks_cut(((struct kernel_input *)context)->stacks, ends_window);
}

static bool is_ready(void *context, struct trace *trace)
{
	return stacks_is_ready(((struct kernel_input *)context)->stacks, trace);
}

static struct stack *symbolize(void *context, struct trace *trace)
{
	return stacks_symbolize(((struct kernel_input *)context)->stacks, trace);
}

static struct input_usage usage(void *context)
{
	struct kernel_input *kernel = context;

	return (struct input_usage){ .files = stacks_files_usage(kernel->stacks),
				     .probe_bytes = kernel_memory_bytes(kernel->memory) };
}

struct input kernel_input_new(struct stacks *stacks)
{
	struct kernel_input *kernel = g_new(struct kernel_input, 1);

	*kernel = (struct kernel_input){ .stacks = stacks, .memory = kernel_memory_new() };
	return (struct input){
		.cut = cut,
		.is_ready = is_ready,
		.symbolize = symbolize,
		.usage = usage,
		.context = kernel,
		.control = probes_control(stacks_probes(stacks)),
	};
}

void kernel_input_clear(struct input *input)
{
	struct kernel_input *kernel = g_steal_pointer(&input->context);

	if (kernel)
		kernel_memory_free(kernel->memory);
	g_free(kernel);
}
