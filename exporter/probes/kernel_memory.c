#include "exporter/probes/kernel_memory.h"

#include <glib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/hash.h"

#define FDINFO "/proc/self/fdinfo"
#define REFRESH_NS (60 * NS_PER_SECOND)

struct kernel_memory {
	/* By the object's id, since objects share maps through copied descriptors. */
	GHashTable *paths;
	uint64_t bytes;
	int64_t due_ns;
};

/* Returns the file's line that begins with `start`, or NULL. */
static char *read_line(const char *path, const char *start)
{
	g_autofree char *text = NULL;
	const char *line =
		g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, start) : NULL;

	return line ? g_strndup(line, strcspn(line, "\n")) : NULL;
}

struct kernel_memory *kernel_memory_new(void)
{
	struct kernel_memory *memory = g_new0(struct kernel_memory, 1);
	g_autoptr(GDir) directory = g_dir_open(FDINFO, 0, NULL);

	memory->paths = g_hash_table_new_full(hash_table_text, g_str_equal, g_free, g_free);
	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *path = g_build_filename(FDINFO, name, NULL);
		g_autofree char *size = read_line(path, "memlock:");
		char *id = size ? read_line(path, "map_id:") ?: read_line(path, "prog_id:") : NULL;

		if (id)
			g_hash_table_insert(memory->paths, id, g_steal_pointer(&path));
	}
	return memory;
}

void kernel_memory_free(struct kernel_memory *memory)
{
	if (!memory)
		return;
	g_hash_table_unref(memory->paths);
	g_free(memory);
}

static void add_object(gpointer id G_GNUC_UNUSED, gpointer path, gpointer bytes)
{
	g_autofree char *size = read_line(path, "memlock:");

	if (size)
		*(uint64_t *)bytes += g_ascii_strtoull(size + strlen("memlock:"), NULL, 10);
}

uint64_t kernel_memory_bytes(struct kernel_memory *memory)
{
	if (clock_monotonic_ns() >= memory->due_ns) {
		memory->due_ns = clock_monotonic_ns() + REFRESH_NS;
		memory->bytes = 0;
		g_hash_table_foreach(memory->paths, add_object, &memory->bytes);
	}
	return memory->bytes;
}
