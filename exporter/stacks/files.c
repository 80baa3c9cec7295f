#include "exporter/stacks/files.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/stacks/lane.h"
#include "exporter/unwind/table.h"

/* A sweep evicts down to these. Until then there can be twice as much, and no more is loaded. */
#define KEEP_FILES (MAX_FILES / 2)
#define KEEP_TABLE_BYTES (64UL << 20)

/* An open file keeps a deleted binary's disk space, so idle ones do not stay for long. */
#define IDLE_NS (300 * NS_PER_SECOND)

/* After so many failures to open a file it gets an empty table, which stops the stack copies. */
#define MAX_MISSES 8

struct files {
	struct probes *probes;
	struct reach *reach;
	GHashTable *by_key; /* owns the references */
	GHashTable *by_id;
	uint32_t last_id;
	size_t table_bytes;
	bool told_of_access;
	GHashTable *told_of_interpreters; /* the keys of those that cannot be walked */
	struct lane *loading;
	/*
	 * Each change to the map of tables waits out an RCU grace period, so these have a lane too.
	 */
	struct lane *installing;
};

struct file *file_ref(struct file *file)
{
	return g_rc_box_acquire(file);
}

static void file_unmap(struct file *file)
{
	if (file->table)
		munmap((void *)file->table, file->table_bytes);
	file->table = NULL;
}

static void file_clear(gpointer data)
{
	struct file *file = data;

	file_unmap(file);
	fd_clear(&file->table_fd);
	fd_clear(&file->opened.fd);
	fd_clear(&file->opened.root_fd);
	g_free((char *)file->opened.path);
}

void file_unref(struct file *file)
{
	g_rc_box_release_full(file, file_clear);
}

bool file_is_coming(const struct file *file)
{
	return file && file->state == FILE_LOADING &&
	       clock_monotonic_ns() - file->requested_ns < LANE_STUCK_NS;
}

const union unwind_block *file_table(struct file *file)
{
	if (!file->table && file->state == FILE_READY) {
		void *table =
			mmap(NULL, file->table_bytes, PROT_READ, MAP_SHARED, file->table_fd, 0);

		file->table = table == MAP_FAILED ? NULL : table;
	}
	return file->table;
}

struct install_job {
	struct job job;
	int tables_fd, interpreters_fd;
	struct file *file;
	bool remove;
};

static void forget_unused_interpreters(const struct install_job *install)
{
	uint64_t key, kept, *after = NULL;
	uint32_t table_id;

	while (bpf_map_get_next_key(install->interpreters_fd, after, &key) == 0) {
		if (bpf_map_lookup_elem(install->tables_fd, &key, &table_id) == 0 ||
		    bpf_map_delete_elem(install->interpreters_fd, &key) < 0) {
			kept = key;
			after = &kept;
		}
	}
}

static void install_interpreter(const struct install_job *install)
{
	const struct file *file = install->file;

	if (bpf_map_update_elem(install->interpreters_fd, &file->opened.key, &file->interpreter,
				0) != -E2BIG)
		return;
	forget_unused_interpreters(install);
	bpf_map_update_elem(install->interpreters_fd, &file->opened.key, &file->interpreter, 0);
}

static void install_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct install_job *install = (struct install_job *)job;
	struct file *file = install->file;

	if (!install->remove && file->interpreter.kind)
		install_interpreter(install);
	if (install->remove)
		bpf_map_delete_elem(install->tables_fd, &file->opened.key);
	else if (bpf_map_update_elem(install->tables_fd, &file->opened.key, &file->table_fd, 0) < 0)
		log_debug("cannot install the unwind table of %s: %m", file->opened.path);
}

static void install_finish(struct job *job)
{
	file_unref(((struct install_job *)job)->file);
	g_free(job);
}

static void install(struct files *files, struct file *file, bool remove)
{
	struct install_job *job = g_new(struct install_job, 1);

	*job = (struct install_job){
		.job = { .run = install_run, .finish = install_finish },
		.tables_fd = probes_map_fd(files->probes, "tables"),
		.interpreters_fd = probes_map_fd(files->probes, "interpreters"),
		.file = file_ref(file),
		.remove = remove,
	};
	lane_push(files->installing, &job->job);
}

/* Returns a BPF array that holds the table. */
static int table_upload(GBytes *table, uint32_t file_id)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	size_t size_bytes = g_bytes_get_size(table);
	AUTO_CLOSE int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "unwind_table", sizeof(uint32_t),
					   sizeof(union unwind_block),
					   size_bytes / sizeof(union unwind_block), &options);

	if (fd < 0)
		return -errno;

	union unwind_block *blocks = mmap(NULL, size_bytes, PROT_WRITE, MAP_SHARED, fd, 0);

	if (blocks == MAP_FAILED)
		return -errno;
	memcpy(blocks, g_bytes_get_data(table, NULL), size_bytes);
	blocks->header.file_id = file_id;
	munmap(blocks, size_bytes);
	return g_steal_fd(&fd);
}

struct load_job {
	struct job job;
	struct files *files;
	struct file *file;
	struct file_source source;
	bool last_chance;

	/* The results. The descriptors can be negative errnos. */
	int fd, table_fd;
	size_t table_bytes;
	bool failed;
	struct interpreter interpreter;
	struct error unwalkable; /* why, if it holds an interpreter that cannot be walked */
};

static void find_interpreter(struct load_job *load, struct worker *worker,
			     const struct worker_file *opened)
{
	struct error err;

	if (worker_find_interpreter(worker, opened, &load->interpreter, &err) == -ENOTSUP)
		load->unwalkable = err;
	load->interpreter.file_id = load->file->id;
}

static void tell_of_interpreter(struct files *files, const struct file *file, const char *why)
{
	if (g_hash_table_size(files->told_of_interpreters) < MAX_FILES &&
	    g_hash_table_add(files->told_of_interpreters, GSIZE_TO_POINTER(file->opened.key)))
		log_warn("stacks through %s will have native frames only: %s", file->opened.path,
			 why);
}

static void load_run(struct job *job, struct worker *worker)
{
	struct load_job *load = (struct load_job *)job;
	struct worker_file opened = load->file->opened;
	g_autoptr(GBytes) table = NULL;
	struct error err;

	opened.fd = load->fd = file_source_open(&load->source);
	opened.root_fd = load->source.root_fd;
	if (opened.fd < 0) {
		log_debug("cannot open %s: %s", opened.path, g_strerror(-opened.fd));
		if (!load->last_chance)
			return;
	} else if (worker_unwind_table(worker, &opened, &table, &err) < 0) {
		log_debug("%s", err.message);
	} else {
		find_interpreter(load, worker, &opened);
	}

	load->failed = !table;
	if (!table)
		table = unwind_table_empty();
	load->table_bytes = g_bytes_get_size(table);
	load->table_fd = table_upload(table, load->file->id);
}

static void load_finish(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	struct files *files = load->files;
	struct file *file = load->file;

	if (load->failed && load->fd < 0 && !files->told_of_access) {
		files->told_of_access = true;
		log_warn(
			"cannot open %s, so stacks through it are broken and unnamed; --log.level=debug tells of any others",
			file->opened.path);
	}

	if (*load->unwalkable.message)
		tell_of_interpreter(files, file, load->unwalkable.message);

	if (load->table_fd < 0) {
		file->state = FILE_MISSED;
		file->misses++;
		fd_clear(&load->fd);
	} else {
		file->state = FILE_READY;
		file->opened.fd = MAX(load->fd, -1);
		file->opened.root_fd = g_steal_fd(&load->source.root_fd);
		file->interpreter = load->interpreter;
		file->table_fd = load->table_fd;
		file->table_bytes = load->table_bytes;
		file->failed_ns = load->failed ? clock_monotonic_ns() : 0;
		files->table_bytes += file->table_bytes;
		install(files, file, false);
	}
	file_source_clear(&load->source);
	file_unref(file);
	g_free(load);
}

static struct file *files_add(struct files *files, const struct mapping *mapping)
{
	if (g_hash_table_size(files->by_key) >= 2 * KEEP_FILES ||
	    files->table_bytes >= 2 * KEEP_TABLE_BYTES)
		return NULL;

	struct file *file = g_rc_box_new0(struct file);

	file->id = ++files->last_id;
	file->opened = (struct worker_file){
		.key = mapping->code.key,
		.path = g_strdup(mapping->code.key == VDSO_KEY ? "[vdso]" : mapping->path),
		.fd = -1,
		.root_fd = -1,
	};
	file->state = FILE_MISSED;
	file->table_fd = -1;
	g_hash_table_insert(files->by_key, &file->opened.key, file);
	g_hash_table_insert(files->by_id, GUINT_TO_POINTER(file->id), file);
	return file;
}

void files_request(struct files *files, const struct mapping *mapping,
		   const struct thread_state *thread)
{
	struct file *file = files_by_key(files, mapping->code.key);

	if (file && file->state != FILE_MISSED)
		return;
	file = file ?: files_add(files, mapping);
	if (!file)
		return;

	struct file_source source;

	file->requested_ns = file->used_ns = clock_monotonic_ns();
	if (!reach_file_source(files->reach, thread, mapping, &source))
		return;

	struct load_job *job = g_new(struct load_job, 1);

	*job = (struct load_job){
		.job = { load_run, load_finish, thread->process.cgroup_id },
		.source = source,
		.files = files,
		.file = file_ref(file),
		.last_chance = file->misses >= MAX_MISSES,
		.fd = -1,
		.table_fd = -1,
	};
	file->state = FILE_LOADING;
	file->cgroup_id = thread->process.cgroup_id;
	lane_push(files->loading, &job->job);
}

struct files *files_new(struct probes *probes, struct reach *reach,
			const struct worker_options *options, int wake_fd)
{
	struct files *files = g_new0(struct files, 1);

	files->probes = probes;
	files->reach = reach;
	files->by_key = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
					      (GDestroyNotify)file_unref);
	files->by_id = g_hash_table_new(NULL, NULL);
	files->told_of_interpreters = g_hash_table_new(NULL, NULL);
	files->loading = lane_new("tables", options, wake_fd);
	files->installing = lane_new("install", NULL, wake_fd);
	return files;
}

void files_free(struct files *files)
{
	if (!files)
		return;
	lane_free(files->loading);
	lane_free(files->installing);
	g_hash_table_unref(files->told_of_interpreters);
	g_hash_table_unref(files->by_id);
	g_hash_table_unref(files->by_key);
	g_free(files);
}

struct file *files_by_key(const struct files *files, uint64_t key)
{
	return g_hash_table_lookup(files->by_key, &key);
}

struct file *files_by_id(const struct files *files, uint32_t id)
{
	return g_hash_table_lookup(files->by_id, GUINT_TO_POINTER(id));
}

bool files_progress(struct files *files)
{
	lane_finish_jobs(files->installing);
	return lane_finish_jobs(files->loading);
}

static void files_evict(struct files *files, struct file *file)
{
	if (file->state == FILE_READY)
		install(files, file, true);
	files->table_bytes -= file->table_bytes;
	g_hash_table_remove(files->by_id, GUINT_TO_POINTER(file->id));
	g_hash_table_remove(files->by_key, &file->opened.key);
}

static gint by_last_use(gconstpointer a, gconstpointer b)
{
	const struct file *x = a, *y = b;

	return (x->used_ns > y->used_ns) - (x->used_ns < y->used_ns);
}

void files_sweep(struct files *files, int64_t now_ns)
{
	g_autoptr(GList) oldest_first =
		g_list_sort(g_hash_table_get_values(files->by_key), by_last_use);

	for (GList *link = oldest_first; link; link = link->next) {
		struct file *file = link->data;
		bool over = g_hash_table_size(files->by_key) > KEEP_FILES ||
			    files->table_bytes > KEEP_TABLE_BYTES;

		file_unmap(file);
		/* One that failed goes too, however busy, so that it is tried again. */
		if (file->state != FILE_LOADING &&
		    (over || now_ns - (file->failed_ns ?: file->used_ns) > IDLE_NS))
			files_evict(files, file);
	}
}

struct files_usage files_usage(const struct files *files)
{
	uint64_t n_files = g_hash_table_size(files->by_key);

	return (struct files_usage){ n_files, files->table_bytes, files->last_id - n_files };
}
