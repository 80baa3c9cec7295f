#include "exporter/runtimes/perf_map/jit_maps.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "exporter/runtimes/perf_map/jit_map.h"
#include "exporter/runtimes/runtime.h"

#define JIT_MAPPING "[jit]"

/* This keeps a reply under its size limit, whatever the file holds. */
#define MAX_ADDRESSES 4096

struct cached_map {
	struct jit_map *map;
	struct stat file; /* as it was when it was read */
	bool is_complete; /* it is within the limit on entries */
};

static void cached_map_free(gpointer data)
{
	jit_map_free(((struct cached_map *)data)->map);
	g_free(data);
}

static void *cache_new(int64_t idle_limit_ns G_GNUC_UNUSED)
{
	return g_hash_table_new_full(NULL, NULL, NULL, cached_map_free);
}

static void cache_forget(void *maps, uint64_t key)
{
	g_hash_table_remove(maps, GSIZE_TO_POINTER(key));
}

static bool is_unchanged(const struct cached_map *cached, const struct stat *file)
{
	return cached->file.st_ino == file->st_ino && cached->file.st_size == file->st_size &&
	       memcmp(&cached->file.st_mtim, &file->st_mtim, sizeof(file->st_mtim)) == 0;
}

static bool has_grown(const struct cached_map *cached, const struct stat *file, const char *bytes)
{
	return cached->file.st_ino == file->st_ino && cached->file.st_size < file->st_size &&
	       jit_map_is_prefix_of(cached->map, bytes, file->st_size);
}

/* Returns NULL if the file was rewritten after its process exited: another one has that pid. */
static struct cached_map *read_map(GHashTable *maps, uint64_t key, bool gone,
				   const struct stat *file, const char *bytes)
{
	struct cached_map *cached = g_hash_table_lookup(maps, GSIZE_TO_POINTER(key));

	if (!cached || !is_unchanged(cached, file)) {
		if (!cached || !has_grown(cached, file, bytes)) {
			if (gone)
				return NULL;
			cached = g_new(struct cached_map, 1);
			cached->map = jit_map_new();
			g_hash_table_insert(maps, GSIZE_TO_POINTER(key), cached);
		}
		cached->is_complete = jit_map_update(cached->map, bytes, file->st_size);
		cached->file = *file;
	}
	return cached;
}

static GVariant *symbolize_all(const struct cached_map *cached, const char *bytes,
			       GVariantIter *addresses)
{
	GVariantBuilder lines;
	uint64_t address;

	g_variant_builder_init(&lines, G_VARIANT_TYPE("a(ayayu)"));
	while (g_variant_iter_next(addresses, "t", &address)) {
		g_autofree char *symbol = cached ? jit_map_find(cached->map, bytes, address) : NULL;
		struct frame_line line =
			symbol ? runtimes_parse_symbol(symbol) : (struct frame_line){};

		g_variant_builder_add(&lines, "(@ay@ayu)", message_text(line.function),
				      message_text(line.file), line.line);
	}
	return g_variant_builder_end(&lines);
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	g_autoptr(GVariantIter) addresses = NULL;
	struct stat file;
	gboolean gone;

	g_variant_get(request->body, "(bat)", &gone, &addresses);
	if (fstat(request->fd, &file) < 0)
		return error_set(err, -errno, "%m");
	if (file.st_size > JIT_MAX_FILE_BYTES)
		return error_set(err, -EFBIG, "it is over %d MB", JIT_MAX_FILE_BYTES >> 20);

	/* One more byte, so that an empty file can be mapped too. */
	char *bytes = mmap(NULL, file.st_size + 1, PROT_READ, MAP_PRIVATE, request->fd, 0);

	if (bytes == MAP_FAILED)
		return error_set(err, -errno, "%m");

	const struct cached_map *cached =
		read_map(request->cache, request->key, gone, &file, bytes);
	bool usable = !cached || cached->is_complete;

	if (usable)
		*ret_reply = symbolize_all(cached, bytes, addresses);
	munmap(bytes, file.st_size + 1);
	return usable ? 0 :
			error_set(err, -E2BIG, "it names over %d pieces of code", JIT_MAX_ENTRIES);
}

static bool read_jit_frames(GVariant *reply, gpointer *addresses, size_t n_addresses,
			    GHashTable *frames)
{
	if (g_variant_n_children(reply) != n_addresses)
		return false;
	for (size_t i = 0; i < n_addresses; i++) {
		struct frame_line line = {};

		g_variant_get_child(reply, i, "(^&ay^&ayu)", &line.function, &line.file,
				    &line.line);
		if (MAX(strlen(line.function), strlen(line.file)) > MESSAGE_MAX_TEXT_BYTES)
			return false;
		if (*line.function)
			g_hash_table_insert(
				frames, addresses[i],
				frame_new(FRAME_KIND_JIT, JIT_MAPPING, "", 0, &line, 1));
	}
	return true;
}

int jit_maps_request(struct worker *worker, const struct worker_file *file, bool process_gone,
		     GHashTable *frames, struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &jit_maps_method, file);
	guint n_addresses;
	g_autofree gpointer *addresses = g_hash_table_get_keys_as_array(frames, &n_addresses);

	for (size_t done = 0; done < n_addresses; done += MAX_ADDRESSES) {
		size_t n = MIN(n_addresses - done, MAX_ADDRESSES);
		GVariant *batch = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, addresses + done,
							    n, sizeof(*addresses));
		g_autoptr(GVariant) body =
			g_variant_ref_sink(g_variant_new("(b@at)", process_gone, batch));
		g_autoptr(GVariant) reply = NULL;

		int r = worker_call_send(&call, body, &reply, err);
		if (r < 0)
			return r;
		if (!read_jit_frames(reply, addresses + done, n, frames))
			return worker_call_reject(&call, err);
	}
	return 0;
}

const struct worker_method jit_maps_method = {
	.name = "jit_maps",
	.request_type = "(bat)",  /* whether the process has gone; addresses */
	.reply_type = "a(ayayu)", /* each one's function, or "", and its file and line */
	.handle = handle,
	.cache_new = cache_new,
	.cache_forget = cache_forget,
};
