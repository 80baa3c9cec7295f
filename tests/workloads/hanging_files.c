/*
 * hanging_files DIRECTORY FILE OPERATION UID: mounts a file system whose every name is FILE, except
 * those that begin with a dot. It never answers that operation (getattr, open, read or flush) for
 * anyone but UID, and prints a line for each request that it holds.
 */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int file_fd;
static const char *hanging;
static uid_t served;

static void maybe_hang(const char *operation)
{
	if (fuse_get_context()->uid == served || strcmp(operation, hanging) != 0)
		return;
	dprintf(STDOUT_FILENO, "holding %s\n", operation);
	for (;;)
		pause();
}

static int on_getattr(const char *path, struct stat *ret, struct fuse_file_info *unused)
{
	(void)unused;
	maybe_hang("getattr");
	if (path[1] == '.')
		return -ENOENT;
	fstat(file_fd, ret);
	ret->st_mode = (path[1] ? S_IFREG : S_IFDIR) | 0755;
	return 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
	(void)path, (void)file;
	maybe_hang("open");
	return 0;
}

static int on_read(const char *path, char *ret, size_t size_bytes, off_t offset,
		   struct fuse_file_info *file)
{
	(void)path, (void)file;
	maybe_hang("read");
	return pread(file_fd, ret, size_bytes, offset);
}

static int on_flush(const char *path, struct fuse_file_info *file)
{
	(void)path, (void)file;
	maybe_hang("flush");
	return 0;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.getattr = on_getattr,
		.open = on_open,
		.read = on_read,
		.flush = on_flush,
	};

	if (argc != 5)
		return 2;
	file_fd = open(argv[2], O_RDONLY | O_CLOEXEC);
	hanging = argv[3];
	served = atoi(argv[4]);

	char *arguments[] = { argv[0], "-f", "-oallow_other,attr_timeout=0,max_threads=100",
			      argv[1] };

	return fuse_main(4, arguments, &operations, NULL);
}
