#include "exporter/runtimes/go/go_heap_layout.h"

#include "exporter/runtimes/go/go_variables.h"

static GArray *variables_of(const struct go_program *program, const char *name)
{
	struct go_range routine = {};
	struct go_function function;

	for (uint32_t i = 0; !routine.end && i < program->table.n_functions; i++)
		if (pclntab_function(&program->table, i, &function) &&
		    g_str_equal(function.name, name))
			routine = (struct go_range){ function.start, function.end };
	return go_list_variables(program, routine, OPCODE_MOV);
}

struct go_heap_layout go_heap_layout_find(const struct elf_file *file)
{
	struct go_heap_layout layout = {};
	struct go_program program;

	if (!image_init(&program.image, file->elf) ||
	    !pclntab_init(&program.table, &program.image) ||
	    !go_find_text(&program, &layout.text, &layout.text_offset))
		return (struct go_heap_layout){};
	if (program.image.machine.is_arm64)
		return layout;

	/* The first walks the list. The second loads mcache0, and then the rate. */
	g_autoptr(GArray) flushed = variables_of(&program, "runtime.mProf_FlushLocked");
	g_autoptr(GArray) sampled = variables_of(&program, "runtime.profilealloc");

	if (flushed->len == 1 && sampled->len >= 2) {
		layout.buckets = g_array_index(flushed, uint64_t, 0);
		layout.rate = g_array_index(sampled, uint64_t, 1);
	}
	return layout;
}

int go_heap_layout_request(struct worker *worker, const struct worker_file *file,
			   struct go_heap_layout *ret, struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &go_heap_method, file);
	g_autoptr(GVariant) reply = NULL;
	int r = worker_call_send(&call, NULL, &reply, err);

	if (r == 0)
		g_variant_get(reply, go_heap_method.reply_type, &ret->text.start, &ret->text.end,
			      &ret->text_offset, &ret->buckets, &ret->rate);
	return r;
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	int r = elf_file_map(request->fd, &file, err);

	if (r < 0)
		return r;

	struct go_heap_layout layout = go_heap_layout_find(file);

	*ret_reply = g_variant_new(go_heap_method.reply_type, layout.text.start, layout.text.end,
				   layout.text_offset, layout.buckets, layout.rate);
	return 0;
}

const struct worker_method go_heap_method = {
	.name = "go-heap",
	.request_type = "()",
	.reply_type = "(ttttt)", /* a struct go_heap_layout */
	.handle = handle,
};
