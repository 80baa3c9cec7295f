#include "exporter/stacks/file.h"

#include <sys/mman.h>

void backoff_fail(struct backoff *backoff, int64_t now_ns)
{
	backoff->until_ns =
		now_ns + (NS_PER_SECOND << MIN(backoff->failures, BACKOFF_MAX_DOUBLINGS));
	backoff->failures++;
}

struct file *file_ref(struct file *file)
{
	return g_rc_box_acquire(file);
}

static void free_table(struct file *file)
{
	if (file->table_is_mapped)
		munmap((void *)file->table, file->table_bytes);
	else
		g_free((void *)file->table);
}

static void file_clear(gpointer data)
{
	struct file *file = data;

	free_table(file);
	file_pin_free(file->pin);
	coroutine_file_clear(&file->coroutines);
	g_free(file->path);
}

void file_unref(struct file *file)
{
	g_rc_box_release_full(file, file_clear);
}

const union unwind_block *file_table(struct file *file)
{
	return file->table;
}

void file_set_table(struct file *file, GBytes *table)
{
	union unwind_block *blocks = g_bytes_unref_to_data(table, &file->table_bytes);

	blocks->header.file_id = file->id;
	file->table = blocks;
}

void file_set_mapped_table(struct file *file, const void *mapping)
{
	free_table(file);
	file->table = mapping;
	file->table_is_mapped = true;
}
