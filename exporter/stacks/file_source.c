#include "exporter/stacks/file_source.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <link.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"

static int grab_root(int procfs_fd, uint32_t pid)
{
	g_autofree char *link = g_strdup_printf("%u/root", pid);

	return openat(procfs_fd, link, O_PATH | O_CLOEXEC);
}

void file_source_grab(struct file_source *source, int procfs_fd, const struct mapping *mapping,
		      const struct thread_state *thread)
{
	g_autofree char *link = g_strdup_printf("%u/map_files/%llx-%llx", thread->task.tid,
						mapping->code.start, mapping->code.end);

	source->mapping = *mapping;
	source->mapped_fd = openat(procfs_fd, link, O_PATH | O_CLOEXEC);
	source->root_fd = grab_root(procfs_fd, thread->task.tid);
	if (source->root_fd < 0)
		source->root_fd = grab_root(procfs_fd, thread->parent_pid);
}

void file_source_clear(struct file_source *source)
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
 * Device numbers say nothing here, as overlayfs and btrfs report others than the kernel holds.
 * overlayfs can also change inode numbers, so these are compared only for a file found by its path.
 */
static int reopen_if_same(int path_fd, const struct mapping *mapping, bool by_path)
{
	struct stat file;

	if (fstat(path_fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode) || file.st_size != mapping->size_bytes ||
	    file.st_mtim.tv_sec * (uint64_t)NS_PER_SECOND + file.st_mtim.tv_nsec !=
		    (uint64_t)mapping->modified_ns ||
	    (by_path && (uint32_t)file.st_ino != (uint32_t)mapping->inode))
		return -ESTALE;

	/* O_NONBLOCK, or the holder of a lease on the file could keep us waiting. */
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

static int open_below(int root_fd, const struct mapping *mapping)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	AUTO_CLOSE int path_fd = syscall(SYS_openat2, root_fd, mapping->path, &how, sizeof(how));

	return path_fd < 0 ? -errno : reopen_if_same(path_fd, mapping, true);
}

int file_source_open(const struct file_source *source)
{
	const struct mapping *mapping = &source->mapping;

	if (mapping->code.key == VDSO_KEY)
		return open_vdso();

	int fd = reopen_if_same(source->mapped_fd, mapping, false);

	if (fd < 0)
		fd = open_below(source->root_fd, mapping);
	if (fd >= 0)
		return fd;

	AUTO_CLOSE int own_root_fd = open("/", O_PATH | O_CLOEXEC);

	return open_below(own_root_fd, mapping);
}
