#include "exporter/base/path_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

int path_fd_open(int directory_fd, const char *path, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = resolve | RESOLVE_NO_MAGICLINKS };
	int fd = syscall(SYS_openat2, directory_fd, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

int path_fd_reopen(int path_fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	/* O_NONBLOCK, or the holder of a lease on the file could keep us waiting. */
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}
