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
#include "exporter/sources/alloc/go_heaps.h"
#include "exporter/sources/alloc/own_heaps.h"

/*
 * To attach to one process, the kernel visits every process that maps the file, and blocks forks
 * meanwhile.
 */
#define MAX_PROCESSES 128
#define MAX_PROBES 512
#define MAX_FILES_READ 4096

/* What a file has. */
struct contents {
	uint64_t key;		     /* for the worker */
	struct allocator *allocator; /* or NULL */
	struct go_heap_layout go;
};

struct processes {
	struct probing probing;
	struct worker *worker;
	GHashTable *contents;		/* by file */
	GHashTable *attached;		/* by pid and file: whether this round has seen it again */
	GHashTable *seen, *probed, *go; /* sets of pids */
	GHashTable *names;		/* the set of the names of the files that have probes */
	struct go_heaps *go_heaps;
	unsigned int own_heaps; /* from own_heap_of() */
};

/* A file that a process has mapped. */
struct code {
	uint32_t pid;
	int path_fd;	  /* O_PATH */
	const char *file; /* its device, inode and change time */
	const char *path;
	uint64_t base; /* the mapping's address less its offset */
};

static void contents_free(gpointer contents)
{
	allocator_free(((struct contents *)contents)->allocator);
	g_free(contents);
}

struct processes *processes_new(const struct probing *probing)
{
	struct processes *processes = g_new(struct processes, 1);

	*processes = (struct processes){
		.probing = *probing,
		.worker = worker_new(&(struct worker_options){ .program = "/proc/self/exe" }),
		.contents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, contents_free),
		.attached = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.seen = g_hash_table_new(NULL, NULL),
		.probed = g_hash_table_new(NULL, NULL),
		.go = g_hash_table_new(NULL, NULL),
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.go_heaps = go_heaps_new(probing->procfs),
	};
	/* A thread that is blocked on a process can outlive the configuration. */
	processes->probing.procfs = g_intern_string(probing->procfs);
	return processes;
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	worker_free(processes->worker);
	g_hash_table_unref(processes->contents);
	g_hash_table_unref(processes->attached);
	g_hash_table_unref(processes->seen);
	g_hash_table_unref(processes->probed);
	g_hash_table_unref(processes->go);
	g_hash_table_unref(processes->names);
	go_heaps_free(processes->go_heaps);
	g_free(processes);
}

static bool follows_frees(const struct processes *processes)
{
	return processes->probing.return_fd >= 0;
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
	struct contents contents = { .key = g_hash_table_size(processes->contents) + 1 };
	const struct worker_file file = { contents.key, code->path_fd, -1, code->path };
	struct error unread;

	if (contents.key > MAX_FILES_READ)
		return error_set(
			err, -EINVAL,
			"the processes map over %d programs and libraries, which is the limit: choose fewer",
			MAX_FILES_READ);

	AUTO_CLOSE int fd = path_fd_reopen(code->path_fd);

	if (fd < 0)
		return fail_if_denied(-fd, code->pid, err);
	fd_clear(&fd);
	if (allocator_find(processes->worker, &file, follows_frees(processes), &contents.allocator,
			   &unread) < 0 ||
	    go_heap_layout_request(processes->worker, &file, &contents.go, &unread) < 0)
		log_debug("%s", unread.message);
	processes->own_heaps |= own_heap_of(code->path);
	g_hash_table_insert(processes->contents, g_strdup(code->file),
			    g_memdup2(&contents, sizeof(contents)));
	return 0;
}

/* These kernels end a return probe with a system call, and let a seccomp filter refuse it. */
static int check_returns(const struct processes *processes, uint32_t pid, struct error *err)
{
	g_autofree char *path = g_strdup_printf("%s/%u/status", processes->probing.procfs, pid);
	g_autofree char *status = NULL;

	if (!access_filters_return_probes() || !g_file_get_contents(path, &status, NULL, NULL) ||
	    !strstr(status, "\nSeccomp:\t2"))
		return 0;
	return error_set(
		err, -EOPNOTSUPP,
		"process %u has a seccomp filter, and on this kernel a return probe could crash it: upgrade to Linux 6.12.14, 6.13.3 or later, or use type=alloc",
		pid);
}

static int attach(struct processes *processes, const struct code *code,
		  const struct allocator *allocator, const void *owner, struct error *err)
{
	struct uprobe_sites calls = allocator_calls(allocator),
			    returns = allocator_returns(allocator);
	struct uprobes *uprobes = processes->probing.uprobes;
	unsigned int max_probes = descriptors_allowed(DESCRIPTORS_UPROBES, MAX_PROBES);

	calls.file_fd = returns.file_fd = code->path_fd;
	calls.program_fd = processes->probing.call_fd;
	returns.program_fd = processes->probing.return_fd;
	if (uprobes_count(uprobes) + uprobes_cost(uprobes, &calls) +
		    uprobes_cost(uprobes, &returns) >
	    max_probes)
		return error_set(
			err, -EINVAL,
			"the processes need over %u probes, which is the limit: choose fewer with pid= or comm=",
			max_probes);
	if (returns.count && check_returns(processes, code->pid, err) < 0)
		return -EOPNOTSUPP;

	g_autofree char *what = g_strdup_printf("%s in process %u", code->path, code->pid);
	int r = uprobes_attach(uprobes, code->pid, &returns, owner) ?:
			uprobes_attach(uprobes, code->pid, &calls, owner);

	if (r == 0) {
		g_hash_table_add(processes->probed, GUINT_TO_POINTER(code->pid));
		g_hash_table_add(processes->names, g_path_get_basename(code->path));
	}
	return r == 0 || r == -ESRCH || r == -ECANCELED ? 0 : uprobes_explain(err, r, what);
}

static int add_go_heap(struct processes *processes, const struct code *code,
		       const struct contents *contents, struct error *err)
{
	if (!g_hash_table_add(processes->go, GUINT_TO_POINTER(code->pid)))
		return 0;

	int r = go_heaps_add(processes->go_heaps, code->pid,
			     &(struct worker_file){ contents->key, code->path_fd, -1, code->path },
			     &contents->go, code->base, err);

	return r == -EACCES ? fail_if_denied(EACCES, code->pid, err) : r;
}

static int probe_code(struct processes *processes, const struct code *code, struct error *err)
{
	g_autofree char *pair = g_strdup_printf("%u %s", code->pid, code->file);
	int r = g_hash_table_contains(processes->contents, code->file) ?
			0 :
			read_file(processes, code, err);
	const struct contents *contents = g_hash_table_lookup(processes->contents, code->file);
	bool *met = g_hash_table_lookup(processes->attached, pair);

	if (contents && contents->go.text.end)
		r = add_go_heap(processes, code, contents, err);
	if (met)
		*met = true;
	if (!contents || !contents->allocator || met)
		return r;
	met = g_memdup2(&(bool){ true }, sizeof(bool));
	g_hash_table_insert(processes->attached, g_steal_pointer(&pair), met);
	return attach(processes, code, contents->allocator, met, err) ?: r;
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
	g_hash_table_foreach_remove(processes->attached, detach_if_unmet,
				    processes->probing.uprobes);
}

/* Takes a line of /proc/PID/maps, and skips all but code that a loader mapped from a file. */
static int probe_mapping(struct processes *processes, uint32_t pid, char *line, struct error *err)
{
	char start[17], end[17], mode[5], offset[17];
	struct stat file;
	int path_at = 0;

	if (sscanf(line, "%16[^-]-%16s %4s %16s %*s %*s %n", start, end, mode, offset, &path_at) !=
		    4 ||
	    !g_str_has_suffix(mode, "xp") || line[path_at] != '/')
		return 0;

	/*
	 * This link leads to the mapped file itself, in any mount namespace and even if it was
	 * deleted.
	 */
	g_autofree char *link =
		g_strdup_printf("%s/%u/map_files/%s-%s", processes->probing.procfs, pid,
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

	uint64_t base = g_ascii_strtoull(start, NULL, 16) - g_ascii_strtoull(offset, NULL, 16);

	return probe_code(processes,
			  &(struct code){ pid, path_fd, key, g_strchomp(line + path_at), base },
			  err);
}

int processes_probe(struct processes *processes, uint32_t pid, struct error *err)
{
	g_autofree char *path = g_strdup_printf("%s/%u/maps", processes->probing.procfs, pid);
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

int processes_check(const struct processes *processes, struct error *err)
{
	g_autoptr(GString) why = g_string_new(NULL);

	if (!follows_frees(processes) || !g_hash_table_size(processes->go) ||
	    g_hash_table_size(processes->probed) || go_heaps_count(processes->go_heaps))
		return 0;
	go_heaps_describe(processes->go_heaps, true, why);
	return why->len ? error_set(err, -EOPNOTSUPP, "%s", why->str + 1) : 0;
}

bool processes_have_heaps(const struct processes *processes)
{
	return go_heaps_count(processes->go_heaps);
}

void processes_sample_heaps(struct processes *processes, GArray *samples)
{
	go_heaps_sample(processes->go_heaps, processes->worker, follows_frees(processes), samples);
}

char *processes_describe(const struct processes *processes)
{
	if (!g_hash_table_size(processes->seen))
		return g_strdup("No process among the targets passed the filters.");

	g_autofree char **names = (char **)g_hash_table_get_keys_as_array(processes->names, NULL);
	g_autofree char *list = g_strjoinv(", ", names);
	GString *out = g_string_new(NULL);

	g_string_printf(out, "Probed %u of %u processes%s%.500s.",
			g_hash_table_size(processes->probed), g_hash_table_size(processes->seen),
			*list ? ", in " : ": no malloc was found", list);
	go_heaps_describe(processes->go_heaps, follows_frees(processes), out);
	own_heaps_describe(processes->own_heaps, follows_frees(processes), out);
	return g_string_free(out, false);
}
