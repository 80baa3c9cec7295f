#include "exporter/symbolize/debug_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "exporter/base/path_fd.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

bool build_id_is_valid(const char *build_id)
{
	size_t length = strspn(build_id, "0123456789abcdef");

	return !build_id[length] && length > 2 && length <= 2 * BUILD_ID_MAX_BYTES;
}

/* Some of the kernel's own files look regular, but opening or reading them has effects. */
static bool is_plain_file(int fd)
{
	struct statfs filesystem;
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
	       fstatfs(fd, &filesystem) == 0 && filesystem.f_type != PROC_SUPER_MAGIC &&
	       filesystem.f_type != SYSFS_MAGIC;
}

/* Takes `fd`, which may be an error. */
static void add_candidate(struct message *answer, int fd)
{
	if (fd >= 0 && answer->n_fds < MESSAGE_MAX_FDS && is_plain_file(fd))
		answer->fds[answer->n_fds++] = fd;
	else if (fd >= 0)
		close(fd);
}

static void add_inside(struct message *answer, int root_fd, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename("/", directory, name, NULL);

	if (root_fd >= 0)
		add_candidate(answer, path_fd_open_in_root(root_fd, path));
}

/* Returns the link's path relative to a debug directory, or NULL. */
static char *linked_path(const struct debug_query *query, const char *directory)
{
	if (query->supplement)
		return g_strdup(strstr(query->link, "/.dwz/"));
	return *query->link ? g_build_filename(directory, query->link, NULL) : NULL;
}

void debug_files_open(const struct debug_query *query, const struct worker_file *file,
		      const char *host_directory, struct message *answer)
{
	const char *id = query->build_id, *link = query->link;
	g_autofree char *directory = g_path_get_dirname(file->path);
	g_autofree char *hidden = g_build_filename(directory, ".debug", NULL);
	g_autofree char *by_link = linked_path(query, directory);
	g_autofree char *by_id = build_id_is_valid(id) ?
					 g_strdup_printf(".build-id/%.2s/%s.debug", id, id + 2) :
					 NULL;

	if (by_id)
		add_inside(answer, file->root_fd, DEBUG_DIRECTORY, by_id);
	if (*link == '/') {
		add_inside(answer, file->root_fd, "/", link);
	} else if (*link) {
		add_inside(answer, file->root_fd, directory, link);
		add_inside(answer, file->root_fd, hidden, link);
	}
	if (by_link)
		add_inside(answer, file->root_fd, DEBUG_DIRECTORY, by_link);

	AUTO_CLOSE int host_fd = open(host_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	/* The host's own links by build id may leave the directory, and Fedora's do. */
	if (by_id && host_fd >= 0)
		add_candidate(answer, path_fd_open(host_fd, by_id));
	if (by_link)
		add_inside(answer, host_fd, "/", by_link);
}
