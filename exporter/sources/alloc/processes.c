#include "exporter/sources/alloc/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "exporter/base/descriptors.h"
#include "exporter/base/log.h"
#include "exporter/base/path_fd.h"
#include "exporter/probes/access.h"
#include "exporter/sources/alloc/allocator.h"

/*
 * To attach to one process, the kernel visits every process that maps the file, and blocks forks
 * meanwhile.
 */
#define MAX_PROCESSES 128
#define MAX_PROBES 512
#define MAX_FILES_READ 4096

struct processes {
	char *procfs;
	struct uprobes *uprobes;
	struct worker *worker;
	GHashTable *allocators;	   /* by file; NULL for a file that has none */
	GHashTable *attached;	   /* by pid and file: whether this round has seen it again */
	GHashTable *seen, *probed; /* sets of pids */
	GHashTable *names;	   /* the set of the names of the files that have probes */
};

/* A file that a process has mapped. */
struct code {
	uint32_t pid;
	int path_fd;	  /* O_PATH */
	const char *file; /* its device, inode and change time */
	const char *path;
};

struct processes *processes_new(const char *procfs, struct uprobes *uprobes)
{
	struct processes *processes = g_new(struct processes, 1);

	*processes = (struct processes){
		.procfs = g_strdup(procfs),
		.uprobes = uprobes,
		.worker = worker_new(&(struct worker_options){ .program = "/proc/self/exe" }),
		.allocators = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)allocator_free),
		.attached = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.seen = g_hash_table_new(NULL, NULL),
		.probed = g_hash_table_new(NULL, NULL),
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	return processes;
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	worker_free(processes->worker);
	g_hash_table_unref(processes->allocators);
	g_hash_table_unref(processes->attached);
	g_hash_table_unref(processes->seen);
	g_hash_table_unref(processes->probed);
	g_hash_table_unref(processes->names);
	g_free(processes->procfs);
	g_free(processes);
}

void processes_cancel(struct processes *processes)
{
	worker_cancel(processes->worker);
}

/* Any other cause means that the process or its mapping has gone, which is no failure. */
static int fail_if_denied(int code, uint32_t pid, struct error *err)
{
	if (code != EACCES && code != EPERM)
		return 0;
	return error_set(err, -EOPNOTSUPP, "cannot read the programs of process %u: %s", pid,
			 access_capability_problem() ?: g_strerror(code));
}

static int read_file(struct processes *processes, const struct code *code, struct error *err)
{
	struct allocator *allocator;
	struct error unread;

	if (g_hash_table_size(processes->allocators) >= MAX_FILES_READ)
		return error_set(
			err, -EINVAL,
			"the processes map over %d programs and libraries, which is the limit: choose fewer",
			MAX_FILES_READ);

	AUTO_CLOSE int fd = path_fd_reopen(code->path_fd);

	if (fd < 0)
		return fail_if_denied(-fd, code->pid, err);
	fd_clear(&fd);
	if (allocator_find(
		    processes->worker,
		    &(struct worker_file){ .fd = code->path_fd, .root_fd = -1, .path = code->path },
		    &allocator, &unread) < 0)
		log_debug("%s", unread.message);
	g_hash_table_insert(processes->allocators, g_strdup(code->file), allocator);
	return 0;
}

static int attach(struct processes *processes, const struct code *code,
		  const struct allocator *allocator, const void *owner, struct error *err)
{
	struct uprobe_sites sites = allocator_sites(allocator, code->path_fd);
	struct uprobes *uprobes = processes->uprobes;
	unsigned int max_probes = descriptors_allowed(DESCRIPTORS_UPROBES, MAX_PROBES);

	if (uprobes->n_fds + uprobes_cost(uprobes, &sites) > max_probes)
		return error_set(
			err, -EINVAL,
			"the processes need over %u probes, which is the limit: choose fewer with pid= or comm=",
			max_probes);

	int r = uprobes_attach(uprobes, code->pid, &sites, owner);

	if (r == -EACCES || r == -EPERM)
		return error_set(
			err, -EOPNOTSUPP,
			"cannot attach uprobes: before Linux 6.10 they need CAP_SYS_ADMIN; grant it, and run without --privileges.minimal");
	if (r < 0 && r != -ESRCH)
		return error_set(err, -EOPNOTSUPP, "cannot attach uprobes to %s in process %u: %s",
				 code->path, code->pid, g_strerror(-r));
	if (r == 0) {
		g_hash_table_add(processes->probed, GUINT_TO_POINTER(code->pid));
		g_hash_table_add(processes->names, g_path_get_basename(code->path));
	}
	return 0;
}

static int probe_code(struct processes *processes, const struct code *code, struct error *err)
{
	g_autofree char *pair = g_strdup_printf("%u %s", code->pid, code->file);
	int r = g_hash_table_contains(processes->allocators, code->file) ?
			0 :
			read_file(processes, code, err);
	const struct allocator *allocator = g_hash_table_lookup(processes->allocators, code->file);
	bool *met = g_hash_table_lookup(processes->attached, pair);

	if (met)
		*met = true;
	if (!allocator || met)
		return r;
	met = g_memdup2(&(bool){ true }, sizeof(bool));
	g_hash_table_insert(processes->attached, g_steal_pointer(&pair), met);
	return attach(processes, code, allocator, met, err);
}

static gboolean detach_if_unmet(gpointer pair G_GNUC_UNUSED, gpointer value, gpointer uprobes)
{
	bool *met = value, unmet = !*met;

	if (unmet)
		uprobes_detach(uprobes, met);
	*met = false;
	return unmet;
}

void processes_prune(struct processes *processes)
{
	g_hash_table_foreach_remove(processes->attached, detach_if_unmet, processes->uprobes);
}

/* Takes a line of /proc/PID/maps, and skips all but code that a loader mapped from a file. */
static int probe_mapping(struct processes *processes, uint32_t pid, char *line, struct error *err)
{
	char start[17], end[17], mode[5];
	struct stat file;
	int path_at = 0;

	if (sscanf(line, "%16[^-]-%16s %4s %*s %*s %*s %n", start, end, mode, &path_at) != 3 ||
	    !g_str_has_suffix(mode, "xp") || line[path_at] != '/')
		return 0;

	/*
	 * This link leads to the mapped file itself, in any mount namespace and even if it was
	 * deleted.
	 */
	g_autofree char *link = g_strdup_printf("%s/%u/map_files/%s-%s", processes->procfs, pid,
						start + strspn(start, "0"), end + strspn(end, "0"));
	AUTO_CLOSE int path_fd = open(link, O_PATH | O_CLOEXEC);

	if (path_fd < 0 || fstat(path_fd, &file) < 0)
		return fail_if_denied(errno, pid, err);
	if (!S_ISREG(file.st_mode))
		return 0;

	/* The line's own numbers would not tell btrfs's subvolumes apart, nor a reused inode. */
	g_autofree char *key =
		g_strdup_printf("%ju %ju %jd.%ld", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino,
				(intmax_t)file.st_ctim.tv_sec, file.st_ctim.tv_nsec);

	return probe_code(processes,
			  &(struct code){ pid, path_fd, key, g_strchomp(line + path_at) }, err);
}

int processes_probe(struct processes *processes, uint32_t pid, struct error *err)
{
	g_autofree char *path = g_strdup_printf("%s/%u/maps", processes->procfs, pid);
	FILE *maps = fopen(path, "re");
	g_autofree char *line = NULL;
	size_t capacity = 0;
	int r = 0;

	if (!maps)
		return fail_if_denied(errno, pid, err);
	while (getline(&line, &capacity, maps) > 0)
		r = probe_mapping(processes, pid, line, err) ?: r;
	fclose(maps);
	return r;
}

int processes_admit(struct processes *processes, GArray *pids, struct error *err)
{
	guint n_listed = pids->len;

	for (guint i = pids->len; i--;) {
		gpointer pid = GUINT_TO_POINTER(g_array_index(pids, uint32_t, i));

		if (g_hash_table_size(processes->seen) < MAX_PROCESSES)
			g_hash_table_add(processes->seen, pid);
		else if (!g_hash_table_contains(processes->seen, pid))
			g_array_remove_index(pids, i);
	}
	if (pids->len < n_listed)
		return error_set(
			err, -EINVAL,
			"over %d processes pass the filters, which is the limit: choose fewer with pid= or comm=",
			MAX_PROCESSES);
	return 0;
}

char *processes_describe(const struct processes *processes)
{
	g_autofree char **names = (char **)g_hash_table_get_keys_as_array(processes->names, NULL);
	g_autofree char *list = g_strjoinv(", ", names);

	if (!g_hash_table_size(processes->seen))
		return g_strdup("No process among the targets passed the filters.");
	return g_strdup_printf("Probed %u of %u processes%s%.500s.",
			       g_hash_table_size(processes->probed),
			       g_hash_table_size(processes->seen),
			       *list ? ", in " : ": no malloc was found", list);
}
