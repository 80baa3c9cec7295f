/*
 * openat2() would resolve a path inside a root in one call, but seccomp cannot see its flags, so
 * sandboxes forbid it: systemd does under DynamicUser=. This walk gives the kernel one name at a
 * time, and never ".." or a link to follow, so no race can lead it out of the root.
 */
#include "exporter/base/path_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <unistd.h>

#include "exporter/base/cleanup.h"

/* Each ".." and absolute link restarts from the root, so a hostile path could take long. */
#define MAX_STEPS 2048
#define MAX_LINKS 40

struct walk {
	int root_fd;
	int fd;		/* the current directory, or -1 at the root */
	GString *done;	/* the path from the root to there, which has no links */
	GString *ahead; /* what is left to resolve */
	int links_left;
};

static int walk_fd(const struct walk *walk)
{
	return walk->fd < 0 ? walk->root_fd : walk->fd;
}

static void walk_restart(struct walk *walk)
{
	fd_clear(&walk->fd);
	g_string_truncate(walk->done, 0);
}

static void walk_to_parent(struct walk *walk)
{
	const char *last = strrchr(walk->done->str, '/');

	g_string_prepend_len(walk->ahead, walk->done->str, last ? last - walk->done->str : 0);
	walk_restart(walk);
}

static int walk_to_child(struct walk *walk, const char *name)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(walk_fd(walk), name, target, sizeof(target));

	if (length > 0) {
		if (!walk->links_left--)
			return -ELOOP;
		if (*target == '/')
			walk_restart(walk);
		g_string_prepend_len(walk->ahead, target, length);
		return 0;
	}

	int fd = openat(walk_fd(walk), name,
			O_PATH | O_NOFOLLOW | O_CLOEXEC | (walk->ahead->len ? O_DIRECTORY : 0));

	if (fd < 0)
		return -errno;
	fd_clear(&walk->fd);
	walk->fd = fd;
	g_string_append_printf(walk->done, "/%s", name);
	return 0;
}

static int walk_step(struct walk *walk)
{
	size_t start = strspn(walk->ahead->str, "/");
	g_autofree char *name =
		g_strndup(walk->ahead->str + start, strcspn(walk->ahead->str + start, "/"));

	g_string_erase(walk->ahead, 0, start + strlen(name));
	if (g_str_equal(name, ".."))
		walk_to_parent(walk);
	else if (*name && !g_str_equal(name, "."))
		return walk_to_child(walk, name);
	return 0;
}

int path_fd_open(int directory_fd, const char *path)
{
	int fd = openat(directory_fd, path, O_PATH | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int resolve(int root_fd, const char *path, int max_links)
{
	g_autoptr(GString) done = g_string_new(NULL);
	g_autoptr(GString) ahead = g_string_new(path);
	struct walk walk = { root_fd, -1, done, ahead, max_links };
	int r = 0;

	for (int steps = 0; ahead->len && r == 0; steps++)
		r = steps < MAX_STEPS ? walk_step(&walk) : -ELOOP;
	if (r < 0)
		fd_clear(&walk.fd);
	return r ?: walk.fd < 0 ? -EISDIR : walk.fd;
}

int path_fd_open_in_root(int root_fd, const char *path)
{
	return resolve(root_fd, path, MAX_LINKS);
}

int path_fd_open_in_root_no_symlinks(int root_fd, const char *path)
{
	return resolve(root_fd, path, 0);
}

int path_fd_reopen(int path_fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	/* O_NONBLOCK, or the holder of a lease on the file could keep us waiting. */
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}
