#include "exporter/runtimes/perf_map/jit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/path_fd.h"
#include "exporter/runtimes/procfs.h"

/* A file's times come from a clock that moves only at each tick. */
#define TICK_NS (10 * NS_PER_MS)

/* Returns the last number on a line: the file system uid, or the pid in its own namespace. */
static int64_t status_number(int process_fd, const char *line_start)
{
	g_autoptr(GString) text = procfs_read(process_fd, "status");
	char *line = strstr(text->str, line_start);

	if (!line)
		return -1;
	*strchrnul(line + 1, '\n') = '\0';
	return g_ascii_strtoll(strrchr(line, '\t'), NULL, 10);
}

static int64_t nanoseconds(struct timespec time)
{
	return CLAMP(time.tv_sec, 0, INT64_MAX / NS_PER_SECOND - 1) * NS_PER_SECOND + time.tv_nsec;
}

/* An older file was left by another process that had the same pid. */
static bool written_since(int64_t start_ns, const struct stat *file)
{
	struct timespec uptime;

	clock_gettime(CLOCK_BOOTTIME, &uptime);
	return nanoseconds(file->st_mtim) >=
	       clock_wall_ns() - nanoseconds(uptime) + start_ns - TICK_NS;
}

struct writer {
	int64_t uid;
	int64_t start_ns; /* since boot */
};

static struct writer writer_of(int process_fd)
{
	return (struct writer){ status_number(process_fd, "\nUid:\t"),
				procfs_start_ns(process_fd) };
}

/* Returns `path_fd` if that process can have written the file. Otherwise closes it, and fails. */
static int keep_if_own(struct writer writer, int path_fd)
{
	AUTO_CLOSE int found_fd = path_fd;
	struct stat file;

	if (fstat(found_fd, &file) < 0)
		return -ENOENT;
	if (!S_ISREG(file.st_mode))
		return -EINVAL;
	if (file.st_uid != 0 && file.st_uid != writer.uid)
		return -EPERM;
	if (!written_since(writer.start_ns, &file))
		return -ESTALE;
	return g_steal_fd(&found_fd);
}

/* Looks in the root directory of the process whose procfs directory is `process_fd`. */
static int find_perf_map(int process_fd, int64_t inner_pid)
{
	g_autofree char *path = g_strdup_printf("/tmp/perf-%" G_GINT64_FORMAT ".map", inner_pid);
	AUTO_CLOSE int root_fd = openat(process_fd, "root", O_PATH | O_CLOEXEC);

	return path_fd_open_in_root_no_symlinks(root_fd, path);
}

int jit_open_perf_map(int process_fd)
{
	int fd = find_perf_map(process_fd, status_number(process_fd, "\nNSpid:\t"));

	return fd < 0 ? fd : keep_if_own(writer_of(process_fd), fd);
}

int jit_open_orphaned_perf_map(int procfs_fd, const struct process_ref *process)
{
	AUTO_CLOSE int process_fd = procfs_open_pid(procfs_fd, process->pid);
	AUTO_CLOSE int parent_fd = procfs_open_pid(procfs_fd, process->parent_pid);

	/* If another program has the pid by now, the file may be that program's. */
	if (procfs_start_stack(process_fd))
		return -ESTALE;
	return keep_if_own((struct writer){ process->uid, process->start_ns },
			   find_perf_map(parent_fd, process->inner_pid));
}

int jit_open_jitdump(int process_fd)
{
	g_autofree char *name = g_strdup_printf("/jit-%" G_GINT64_FORMAT ".dump",
						status_number(process_fd, "\nNSpid:\t"));
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");
	const char *found = strstr(maps->str, name);
	unsigned long start, end;

	if (!found)
		return -ENOENT;

	const char *line = memrchr(maps->str, '\n', found - maps->str) ?: maps->str;

	if (sscanf(line, "%lx-%lx", &start, &end) != 2)
		return -ENOENT;

	g_autofree char *link = g_strdup_printf("map_files/%lx-%lx", start, end);

	return keep_if_own(writer_of(process_fd), openat(process_fd, link, O_PATH | O_CLOEXEC));
}
