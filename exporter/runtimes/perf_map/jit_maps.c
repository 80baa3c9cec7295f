#include "exporter/runtimes/perf_map/jit_maps.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "exporter/runtimes/perf_map/jit_map.h"
#include "exporter/runtimes/runtime.h"

struct kept_map {
	struct jit_map *map;
	struct stat file; /* as it was when it was read */
	bool whole;
};

static void kept_map_free(gpointer data)
{
	jit_map_free(((struct kept_map *)data)->map);
	g_free(data);
}

GHashTable *jit_maps_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, kept_map_free);
}

static bool is_unchanged(const struct kept_map *kept, const struct stat *file)
{
	return kept->file.st_ino == file->st_ino && kept->file.st_size == file->st_size &&
	       memcmp(&kept->file.st_mtim, &file->st_mtim, sizeof(file->st_mtim)) == 0;
}

static bool has_grown(const struct kept_map *kept, const struct stat *file, const char *bytes)
{
	return kept->file.st_ino == file->st_ino && kept->file.st_size < file->st_size &&
	       jit_map_fits(kept->map, bytes, file->st_size);
}

/* NULL if the file was written anew once its process had gone, and so by another with that pid. */
static struct kept_map *read_map(GHashTable *maps, uint64_t key, bool gone, const struct stat *file,
				 const char *bytes)
{
	struct kept_map *kept = g_hash_table_lookup(maps, GSIZE_TO_POINTER(key));

	if (!kept || !is_unchanged(kept, file)) {
		if (!kept || !has_grown(kept, file, bytes)) {
			if (gone)
				return NULL;
			kept = g_new(struct kept_map, 1);
			kept->map = jit_map_new();
			g_hash_table_insert(maps, GSIZE_TO_POINTER(key), kept);
		}
		kept->whole = jit_map_update(kept->map, bytes, file->st_size);
		kept->file = *file;
	}
	return kept;
}

static GVariant *name_all(const struct kept_map *kept, const char *bytes, GVariantIter *addresses)
{
	GVariantBuilder lines;
	uint64_t address;

	g_variant_builder_init(&lines, G_VARIANT_TYPE("a(ayayu)"));
	while (g_variant_iter_next(addresses, "t", &address)) {
		g_autofree char *symbol = kept ? jit_map_find(kept->map, bytes, address) : NULL;
		struct frame_line line =
			symbol ? runtimes_parse_symbol(symbol) : (struct frame_line){};

		g_variant_builder_add(&lines, "(@ay@ayu)", message_text(line.function),
				      message_text(line.file), line.line);
	}
	return g_variant_builder_end(&lines);
}

int jit_maps_name(GHashTable *maps, const struct message *request, GVariant **ret,
		  struct error *err)
{
	g_autoptr(GVariantIter) addresses = NULL;
	struct stat file;
	gboolean gone;
	uint64_t key;

	g_variant_get(request->body, "(tbat)", &key, &gone, &addresses);
	if (fstat(request->fds[0], &file) < 0)
		return error_set(err, -errno, "%m");
	if (file.st_size > JIT_MAX_FILE_BYTES)
		return error_set(err, -EFBIG, "it is over %d MB", JIT_MAX_FILE_BYTES >> 20);

	/* One more byte, so that an empty file can be mapped too. */
	char *bytes = mmap(NULL, file.st_size + 1, PROT_READ, MAP_PRIVATE, request->fds[0], 0);

	if (bytes == MAP_FAILED)
		return error_set(err, -errno, "%m");

	const struct kept_map *kept = read_map(maps, key, gone, &file, bytes);
	bool usable = !kept || kept->whole;

	if (usable)
		*ret = name_all(kept, bytes, addresses);
	munmap(bytes, file.st_size + 1);
	return usable ? 0 :
			error_set(err, -E2BIG, "it names over %d pieces of code", JIT_MAX_ENTRIES);
}
