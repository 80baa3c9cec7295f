#include "exporter/runtimes/interpreter_method.h"

#include <errno.h>

#include "exporter/runtimes/runtime.h"

int interpreter_request(struct worker *worker, const struct worker_file *file,
			struct interpreter *ret, struct coroutine_file *ret_coroutines,
			struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &interpreter_method, file);
	g_autoptr(GVariant) reply = NULL, found = NULL, coroutines = NULL;
	const char *problem;

	int r = worker_call_send(&call, NULL, &reply, err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(@ay^&ay@" COROUTINE_FILE_TYPE ")", &found, &problem, &coroutines);
	if (g_variant_get_size(found) != sizeof(*ret))
		return worker_call_reject(&call, err);
	*ret_coroutines = coroutine_file_parse(coroutines);
	if (*problem)
		return error_set(err, -ENOTSUP, "%.200s", problem);
	g_variant_store(found, ret);
	return 0;
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct interpreter found;

	int r = elf_file_map(request->fd, &file, err);
	if (r < 0)
		return r;

	const char *problem = runtimes_find_interpreter(file, &found, err) < 0 ? err->message : "";
	GVariant *bytes = g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &found, sizeof(found), 1);

	*ret_reply = g_variant_new("(@ay^ay@" COROUTINE_FILE_TYPE ")", bytes, problem,
				   coroutine_file_find(file));
	return 0;
}

const struct worker_method interpreter_method = {
	.name = "interpreter",
	.request_type = "()",
	/* A struct interpreter; why it cannot be walked, or ""; its coroutines. */
	.reply_type = "(ayay" COROUTINE_FILE_TYPE ")",
	.handle = handle,
};
