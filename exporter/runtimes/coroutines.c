#include "exporter/runtimes/coroutines.h"

#include "exporter/runtimes/runtime.h"

#define MAX_DESCRIPTION_BYTES 4096
#define MAX_PROBLEM_BYTES 200

static GVariant *reply_new(uint32_t id, GBytes *description, const char *problem)
{
	GVariant *bytes = description ? g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING,
								 description, true) :
					g_variant_new_array(G_VARIANT_TYPE_BYTE, NULL, 0);

	return g_variant_new("(u@ay^ay)", id, bytes, problem);
}

GVariant *coroutine_file_find(const struct elf_file *file)
{
	for (uint32_t i = 0; runtimes[i]; i++) {
		const struct coroutine_runtime *runtime = runtimes[i]->coroutines;
		g_autoptr(GBytes) description = NULL;
		struct error err;
		int r = runtime ? runtime->describe_file(file, &description, &err) : 0;

		if (r != 0)
			return reply_new(i + 1, description, r < 0 ? err.message : "");
	}
	return reply_new(0, NULL, "");
}

struct coroutine_file coroutine_file_parse(GVariant *found)
{
	struct coroutine_file file = {};
	g_autoptr(GVariant) bytes = NULL;
	const char *problem;
	uint32_t id;

	g_variant_get(found, "(u@ay^&ay)", &id, &bytes, &problem);
	for (uint32_t i = 0; runtimes[i]; i++)
		if (i + 1 == id)
			file.runtime = runtimes[i]->coroutines;
	if (file.runtime && *problem)
		file.problem = g_strndup(problem, MAX_PROBLEM_BYTES);
	else if (file.runtime && g_variant_get_size(bytes) <= MAX_DESCRIPTION_BYTES)
		file.description =
			g_bytes_new(g_variant_get_data(bytes), g_variant_get_size(bytes));
	return file;
}

void coroutine_file_clear(struct coroutine_file *file)
{
	g_clear_pointer(&file->description, g_bytes_unref);
	g_clear_pointer(&file->problem, g_free);
	file->runtime = NULL;
}
