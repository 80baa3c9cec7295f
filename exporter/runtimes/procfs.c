#include "exporter/runtimes/procfs.h"

#include <dirent.h>
#include <fcntl.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"

#define MAX_BYTES (8 << 20)

/* Fields of /proc/PID/stat. */
#define STAT_START_TIME 22
#define STAT_START_STACK 28

GString *procfs_read(int process_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(process_fd, name, O_RDONLY | O_CLOEXEC);
	GString *text = g_string_new(NULL);
	char piece[4096];

	for (ssize_t n;
	     fd >= 0 && text->len < MAX_BYTES && (n = read(fd, piece, sizeof(piece))) > 0;)
		g_string_append_len(text, piece, n);
	return text;
}

static int64_t stat_unit_ns(void)
{
	return NS_PER_SECOND / sysconf(_SC_CLK_TCK);
}

static uint64_t stat_field(int process_fd, int number)
{
	g_autoptr(GString) text = procfs_read(process_fd, "stat");
	const char *at = strrchr(text->str, ')');

	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? g_ascii_strtoull(at, NULL, 10) : 0;
}

int64_t procfs_start_ns(int process_fd)
{
	return stat_field(process_fd, STAT_START_TIME) * stat_unit_ns();
}

uint64_t procfs_start_stack(int process_fd)
{
	return stat_field(process_fd, STAT_START_STACK);
}

int procfs_open_pid(int procfs_fd, uint64_t pid)
{
	g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, pid);

	return openat(procfs_fd, name, O_PATH | O_CLOEXEC);
}

int procfs_open_process(int procfs_fd, const struct process_ref *process)
{
	AUTO_CLOSE int fd = procfs_open_pid(procfs_fd, process->pid);

	if (stat_field(fd, STAT_START_TIME) != process->start_ns / stat_unit_ns() ||
	    procfs_start_stack(fd) != process->start_stack)
		return -1;
	return g_steal_fd(&fd);
}

GHashTable *procfs_outer_tids(int process_fd)
{
	GHashTable *tids = g_hash_table_new(NULL, NULL);
	struct dirent **tasks;
	int n_tasks = scandirat(process_fd, "task", &tasks, NULL, NULL);

	for (int i = 0; i < n_tasks; i++) {
		g_autofree struct dirent *task = tasks[i];
		g_autofree char *path = g_strdup_printf("task/%s/status", task->d_name);
		g_autoptr(GString) status = procfs_read(process_fd, path);
		const char *line = strstr(status->str, "\nNSpid:");
		const char *end = line ? strchr(line + 1, '\n') : NULL;

		/* The innermost namespace is the last on that line. */
		if (end && g_ascii_isdigit(task->d_name[0]))
			g_hash_table_insert(
				tids,
				GUINT_TO_POINTER(g_ascii_strtoull(
					g_strrstr_len(line, end - line, "\t") ?: end, NULL, 10)),
				GUINT_TO_POINTER(g_ascii_strtoull(task->d_name, NULL, 10)));
	}
	if (n_tasks >= 0)
		free(tasks);
	return tids;
}
