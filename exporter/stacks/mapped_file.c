#include "exporter/stacks/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/path_fd.h"

static int open_root(int procfs_fd, uint32_t pid)
{
	g_autofree char *link = g_strdup_printf("%u/root", pid);

	return openat(procfs_fd, link, O_PATH | O_CLOEXEC);
}

static struct statx cached_status(int fd)
{
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_NLINK,
			    &status) < 0)
		return (struct statx){};
	return status;
}

uint64_t file_mount_id(int fd)
{
	return cached_status(fd).stx_mnt_id;
}

bool file_is_linked(int fd)
{
	return cached_status(fd).stx_nlink;
}

struct mapped_file mapped_file_of(int procfs_fd, const struct mapping *mapping,
				  const struct thread_state *thread)
{
	return (struct mapped_file){
		.mapping = *mapping,
		.procfs_fd = procfs_fd,
		.tid = thread->task.tid,
		.parent_pid = thread->parent_pid,
		.elder_pid = thread->elder_pid,
		.mapped_fd = -1,
		.root_fd = -1,
	};
}

void mapped_file_pin(struct mapped_file *mapped)
{
	const struct unwind_code *code = &mapped->mapping.code;
	g_autofree char *link =
		g_strdup_printf("%u/map_files/%llx-%llx", mapped->tid,
				code->file_start ?: code->start, code->file_end ?: code->end);

	mapped->mapped_fd = openat(mapped->procfs_fd, link, O_PATH | O_CLOEXEC);
	mapped->root_fd = open_root(mapped->procfs_fd, mapped->tid);
	if (mapped->root_fd < 0)
		mapped->root_fd = open_root(mapped->procfs_fd, mapped->parent_pid);
	if (mapped->root_fd < 0)
		mapped->root_fd = open_root(mapped->procfs_fd, mapped->elder_pid);
	mapped->mount_id = file_mount_id(mapped->mapped_fd);
	mapped->root_mount_id = file_mount_id(mapped->root_fd);
}

void mapped_file_clear(struct mapped_file *mapped)
{
	fd_clear(&mapped->mapped_fd);
	fd_clear(&mapped->root_fd);
}

/* Every 64-bit process has the same vDSO, so this copies the daemon's own. */
static int open_vdso(void)
{
	const ElfW(Ehdr) *image = (void *)getauxval(AT_SYSINFO_EHDR);

	if (!image)
		return -ENOENT;

	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (fd < 0 || write(fd, image, image->e_shoff + image->e_shnum * image->e_shentsize) < 0)
		return -errno;
	return g_steal_fd(&fd);
}

/*
 * overlayfs and btrfs report other device numbers to stat() than the probes see, and overlayfs also
 * other inode numbers. So those are compared only if the way the file was found leaves doubt.
 */
enum way {
	BY_MAPPING,
	BY_PATH_IN_ITS_ROOT,
	BY_PATH_ON_THE_HOST,
};

/* The kernel encodes a dev_t with this many bits for the minor number. */
#define MINOR_BITS 20

/* Takes over `path_fd`. Returns it if it is the mapped file and is readable, or else -errno. */
static int keep_if_same(int path_fd, const struct mapping *mapping, enum way way)
{
	AUTO_CLOSE int fd = path_fd;
	struct stat file;

	if (fd < 0)
		return fd;
	if (fstat(fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode) || file.st_size != mapping->size_bytes ||
	    file.st_mtim.tv_sec * (uint64_t)NS_PER_SECOND + file.st_mtim.tv_nsec !=
		    (uint64_t)mapping->modified_ns ||
	    (way != BY_MAPPING && (uint32_t)file.st_ino != (uint32_t)mapping->inode) ||
	    (way == BY_PATH_ON_THE_HOST &&
	     (major(file.st_dev) << MINOR_BITS | minor(file.st_dev)) != mapping->device))
		return -ESTALE;

	AUTO_CLOSE int readable_fd = path_fd_reopen(fd);

	return readable_fd < 0 ? readable_fd : g_steal_fd(&fd);
}

/* Tries the root of pid 1, and then the daemon's own, in case pid 1 is not accessible. */
static int open_on_the_host(const struct mapped_file *mapped)
{
	const struct mapping *mapping = &mapped->mapping;
	AUTO_CLOSE int root_fd = open_root(mapped->procfs_fd, 1);
	int fd = keep_if_same(path_fd_open_in_root(root_fd, mapping->path), mapping,
			      BY_PATH_ON_THE_HOST);

	if (fd >= 0)
		return fd;
	return keep_if_same(path_fd_open(AT_FDCWD, mapping->path), mapping, BY_PATH_ON_THE_HOST);
}

int mapped_file_open(const struct mapped_file *mapped)
{
	const struct mapping *mapping = &mapped->mapping;

	if (mapping->code.key == VDSO_KEY)
		return open_vdso();

	int fd = keep_if_same(fcntl(mapped->mapped_fd, F_DUPFD_CLOEXEC, 0), mapping, BY_MAPPING);

	if (fd < 0)
		fd = keep_if_same(path_fd_open_in_root(mapped->root_fd, mapping->path), mapping,
				  BY_PATH_IN_ITS_ROOT);
	return fd >= 0 ? fd : open_on_the_host(mapped);
}
