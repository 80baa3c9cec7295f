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

void mapped_file_pin(struct mapped_file *source)
{
	const struct unwind_code *code = &source->mapping.code;
	g_autofree char *link =
		g_strdup_printf("%u/map_files/%llx-%llx", source->tid,
				code->file_start ?: code->start, code->file_end ?: code->end);

	source->mapped_fd = openat(source->procfs_fd, link, O_PATH | O_CLOEXEC);
	source->root_fd = open_root(source->procfs_fd, source->tid);
	if (source->root_fd < 0)
		source->root_fd = open_root(source->procfs_fd, source->parent_pid);
	if (source->root_fd < 0)
		source->root_fd = open_root(source->procfs_fd, source->elder_pid);
	source->mount_id = file_mount_id(source->mapped_fd);
	source->root_mount_id = file_mount_id(source->root_fd);
}

void mapped_file_clear(struct mapped_file *source)
{
	fd_clear(&source->mapped_fd);
	fd_clear(&source->root_fd);
}

/* Every 64-bit process has the same one. */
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
 * overlayfs and btrfs report other device numbers than the kernel holds, and overlayfs other inode
 * numbers. So each is compared only where the way to the file leaves room for doubt.
 */
enum way {
	BY_MAPPING,
	BY_PATH_IN_ITS_ROOT,
	BY_PATH_ON_THE_HOST,
};

/* The kernel's own encoding. */
#define MINOR_BITS 20

/* Takes over `path_fd`, and returns it or an errno. */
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

/* A service's or a container's own root is not the host's, but serves where pid 1 is closed to us.
 */
static int open_on_the_host(const struct mapped_file *source)
{
	const struct mapping *mapping = &source->mapping;
	AUTO_CLOSE int root_fd = open_root(source->procfs_fd, 1);
	int fd = keep_if_same(path_fd_open_in_root(root_fd, mapping->path), mapping,
			      BY_PATH_ON_THE_HOST);

	if (fd >= 0)
		return fd;
	return keep_if_same(path_fd_open(AT_FDCWD, mapping->path), mapping, BY_PATH_ON_THE_HOST);
}

int mapped_file_open(const struct mapped_file *source)
{
	const struct mapping *mapping = &source->mapping;

	if (mapping->code.key == VDSO_KEY)
		return open_vdso();

	int fd = keep_if_same(fcntl(source->mapped_fd, F_DUPFD_CLOEXEC, 0), mapping, BY_MAPPING);

	if (fd < 0)
		fd = keep_if_same(path_fd_open_in_root(source->root_fd, mapping->path), mapping,
				  BY_PATH_IN_ITS_ROOT);
	return fd >= 0 ? fd : open_on_the_host(source);
}
