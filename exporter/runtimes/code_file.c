#include "exporter/runtimes/code_file.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/symbolize/symbolize.h"

#define MAX_OPEN_FILES 256

struct open_file {
	const struct code_file *kind;
	void *opened; /* NULL if it could not be read */
	int64_t used_ns;
};

struct cache {
	GHashTable *files; /* by key */
	int64_t idle_limit_ns;
};

const struct code_file *code_file_find(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		for (const struct code_file *kind = (*runtime)->code_files; kind && kind->pattern;
		     kind++)
			if (g_pattern_match_simple(kind->pattern, name))
				return kind;
	return NULL;
}

static void rename_frame(struct frame **frame, const char *kind, const char *name)
{
	struct frame *old = *frame;

	if (!*name || !strstr(old->lines[0].function, "+0x"))
		return;
	*frame = frame_new(kind, old->mapping, old->build_id, old->offset,
			   &(struct frame_line){ .function = name }, 1);
	frame_unref(old);
}

int code_file_request(struct worker *worker, const struct worker_file *file,
		      const uint64_t *offsets, size_t n_offsets, struct frame **frames,
		      struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &code_file_method, file);
	const char *kind = code_file_find(file->path)->frame_kind;
	GVariant *list = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets, n_offsets,
						   sizeof(*offsets));
	g_autoptr(GVariant) reply = NULL;
	size_t n_names;

	int r = worker_call_send(&call, g_variant_new("(^ay@at)", file->path, list), &reply, err);
	if (r < 0)
		return r;

	g_autofree const char **names = g_variant_get_bytestring_array(reply, &n_names);

	for (size_t i = 0; i < n_names; i++)
		if (strlen(names[i]) > MESSAGE_MAX_TEXT_BYTES)
			return worker_call_reject(&call, err);
	if (n_names != n_offsets)
		return worker_call_reject(&call, err);
	for (size_t i = 0; i < n_offsets; i++) {
		frames[i] = frames[i] ?: unsymbolized_frame_new(kind, file->path, offsets[i]);
		rename_frame(&frames[i], kind, names[i]);
	}
	return 0;
}

static void open_file_free(gpointer data)
{
	struct open_file *file = data;

	if (file->opened)
		file->kind->close(file->opened);
	g_free(file);
}

static void *cache_new(int64_t idle_limit_ns)
{
	struct cache cache = { g_hash_table_new_full(NULL, NULL, NULL, open_file_free),
			       idle_limit_ns };

	return g_memdup2(&cache, sizeof(cache));
}

static void cache_forget(void *cache, uint64_t key)
{
	g_hash_table_remove(((struct cache *)cache)->files, GSIZE_TO_POINTER(key));
}

static gboolean is_idle(gpointer key G_GNUC_UNUSED, gpointer file, gpointer cache)
{
	return clock_monotonic_ns() - ((struct open_file *)file)->used_ns >
	       ((struct cache *)cache)->idle_limit_ns;
}

static void cache_trim(void *data, bool may_measure_heap G_GNUC_UNUSED)
{
	struct cache *cache = data;

	g_hash_table_foreach_remove(cache->files, is_idle, cache);
	if (g_hash_table_size(cache->files) > MAX_OPEN_FILES)
		g_hash_table_remove_all(cache->files);
}

static struct open_file *open_cached(const struct worker_request *request,
				     const struct code_file *kind)
{
	GHashTable *files = ((struct cache *)request->cache)->files;
	struct open_file *file = g_hash_table_lookup(files, GSIZE_TO_POINTER(request->key));

	if (!file) {
		file = g_new(struct open_file, 1);
		*file = (struct open_file){ .kind = kind, .opened = kind->open(request->fd) };
		g_hash_table_insert(files, GSIZE_TO_POINTER(request->key), file);
	}
	file->used_ns = clock_monotonic_ns();
	return file;
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	g_autoptr(GVariant) list = NULL;
	GVariantBuilder reply;
	const char *path;
	size_t n_offsets;

	g_variant_get(request->body, "(^&ay@at)", &path, &list);

	const struct code_file *kind = code_file_find(path);
	const uint64_t *offsets = g_variant_get_fixed_array(list, &n_offsets, sizeof(*offsets));
	const struct open_file *file = kind ? open_cached(request, kind) : NULL;

	if (!file || !file->opened)
		return error_set(err, -ENOEXEC, "no runtime knows its format");
	g_variant_builder_init(&reply, G_VARIANT_TYPE_BYTESTRING_ARRAY);
	for (size_t i = 0; i < n_offsets; i++) {
		g_autofree char *name = file->kind->name_at(file->opened, offsets[i]);

		g_variant_builder_add_value(&reply, message_text(name));
	}
	*ret_reply = g_variant_builder_end(&reply);
	return 0;
}

const struct worker_method code_file_method = {
	.name = "code_file",
	.request_type = "(ayat)", /* the file's path, and offsets */
	.reply_type = "aay",	  /* the function at each, or "" */
	.handle = handle,
	.cache_new = cache_new,
	.cache_forget = cache_forget,
	.cache_trim = cache_trim,
};
