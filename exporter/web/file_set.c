#include "exporter/web/file_set.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "exporter/base/cleanup.h"

#define MAX_FILE_BYTES (1 << 20)

static GBytes *unreadable(const char *path, const char *cause, struct error *err)
{
	error_set(err, -EIO, "cannot read %s: %s", path, cause);
	return NULL;
}

static GBytes *read_file(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return unreadable(path, g_strerror(errno), err);
	if (!S_ISREG(status.st_mode))
		return unreadable(path, "it is not a regular file", err);
	if (status.st_size > MAX_FILE_BYTES)
		return unreadable(path, "it is larger than the limit of 1MB", err);

	char *text = g_malloc0(status.st_size + 1);
	ssize_t size_bytes = read(fd, text, status.st_size);

	if (size_bytes >= 0)
		return g_bytes_new_take(text, size_bytes);
	unreadable(path, g_strerror(errno), err);
	g_free(text);
	return NULL;
}

GHashTable *file_set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				     (GDestroyNotify)g_bytes_unref);
}

GBytes *file_set_read(GHashTable *set, const char *path, struct error *err)
{
	GBytes *contents = g_hash_table_lookup(set, path);

	if (!contents) {
		contents = read_file(path, err);
		g_hash_table_insert(set, g_strdup(path), contents);
	}
	return contents;
}

bool file_set_changed(GHashTable *set)
{
	GHashTableIter iter;
	void *path, *before;

	g_hash_table_iter_init(&iter, set);
	while (g_hash_table_iter_next(&iter, &path, &before)) {
		struct error ignored;
		g_autoptr(GBytes) now = read_file(path, &ignored);

		if (now && before ? !g_bytes_equal(now, before) : now != before)
			return true;
	}
	return false;
}
