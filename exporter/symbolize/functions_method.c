#include "exporter/symbolize/functions_method.h"

#include "exporter/symbolize/symbols.h"

int functions_request(struct worker *worker, const struct worker_file *file,
		      const char *const *symbols, struct function_extent *ret, struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new_strv(symbols, -1));
	struct worker_call call = worker_call_begin(worker, &functions_method, file);
	g_autoptr(GVariant) reply = NULL;

	int r = worker_call_send(&call, body, &reply, err);
	if (r < 0)
		return r;
	if (g_variant_n_children(reply) != g_variant_n_children(body))
		return worker_call_reject(&call, err);
	for (size_t i = 0; symbols[i]; i++)
		g_variant_get_child(reply, i, "(tt)", &ret[i].offset, &ret[i].size_bytes);
	return 0;
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	g_autofree const char **symbols = g_variant_get_strv(request->body, NULL);
	AUTO(elf_file_free) struct elf_file *file = NULL;

	int r = elf_file_map(request->fd, &file, err);
	if (r < 0)
		return r;
	*ret_reply = symbols_locate(file, symbols);
	return 0;
}

const struct worker_method functions_method = {
	.name = "functions",
	.request_type = "as",
	.reply_type = "a(tt)", /* a struct function_extent for each symbol */
	.handle = handle,
};
