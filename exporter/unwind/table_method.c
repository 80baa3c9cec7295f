#include "exporter/unwind/table_method.h"

#include <errno.h>

#include "exporter/base/elf_file.h"
#include "exporter/unwind/table.h"

int unwind_table_request(struct worker *worker, const struct worker_file *file, GBytes **ret,
			 struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &unwind_table_method, file);
	g_autoptr(GVariant) reply = NULL;

	int r = worker_call_send(&call, NULL, &reply, err);
	if (r < 0)
		return r;

	g_autoptr(GBytes) table = g_variant_get_data_as_bytes(reply);

	if (!unwind_table_is_valid(table))
		return worker_call_reject(&call, err);
	*ret = g_steal_pointer(&table);
	return 0;
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	g_autoptr(GBytes) table = NULL;

	int r = elf_file_map(request->fd, &file, err) ?: unwind_table_build(file->elf, &table, err);
	if (r < 0)
		return r;
	if (g_bytes_get_size(table) > MESSAGE_MAX_BYTES)
		return error_set(err, -E2BIG, "its unwind table is over %d MB",
				 MESSAGE_MAX_BYTES >> 20);
	*ret_reply = g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, table, true);
	return 0;
}

const struct worker_method unwind_table_method = {
	.name = "unwind_table",
	.request_type = "()",
	.reply_type = "ay",
	.handle = handle,
};
