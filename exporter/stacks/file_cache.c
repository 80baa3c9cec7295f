#include "exporter/stacks/file_cache.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/base/log.h"
#include "exporter/stacks/file_load.h"
#include "exporter/stacks/table_uploader.h"
#include "exporter/unwind/table.h"

/* With MAX_FILES, the limit. Above a quarter of either, a file stays only while it is in use. */
#define MAX_TABLE_BYTES (256UL << 20)
#define IDLE_NS (300 * NS_PER_SECOND)
/* Longer than a slice waits for its names. */
#define EVICTED_NS (15 * NS_PER_SECOND)

/* After its user has gone a file is held for one more tick, or two if walks may be waiting. */
#define LINGER_NS (NS_PER_SECOND / 2)
#define BUSY_LINGER_NS (3 * NS_PER_SECOND / 2)

/* After so many failures to open a file it gets an empty table, which stops the stack copies. */
#define MAX_MISSES 8
#define MAX_DOUBLINGS 8

struct file_cache {
	struct probes *probes;
	struct file_pins *pins;
	struct table_uploader *tables;
	struct work_queue *loading, *naming;
	int wanted_fd;

	GHashTable *by_id; /* owns the references */
	GHashTable *by_key;
	GQueue evicted;	      /* the oldest first */
	GHashTable *failures; /* by key: those of evicted files' tables */
	uint32_t last_id;
	unsigned int n_loading;
	int64_t swept_ns;
	bool stopping, told_of_failure;
	GHashTable *told_of_interpreters; /* the keys of those that cannot be walked */
};

void backoff_fail(struct backoff *backoff)
{
	backoff->until_ns =
		clock_monotonic_ns() + (NS_PER_SECOND << MIN(backoff->failures, MAX_DOUBLINGS));
	backoff->failures++;
}

struct file *file_ref(struct file *file)
{
	return g_rc_box_acquire(file);
}

static void file_clear(gpointer data)
{
	struct file *file = data;

	table_clear(file);
	file_pin_free(file->pin);
	g_free(file->path);
}

void file_unref(struct file *file)
{
	g_rc_box_release_full(file, file_clear);
}

bool file_is_coming(const struct file *file)
{
	return file && file->state == FILE_LOADING &&
	       clock_monotonic_ns() - file->requested_ns < WORK_QUEUE_STUCK_NS;
}

const union unwind_block *file_table(struct file *file)
{
	return file->table;
}

struct load_job {
	struct job job;
	struct file_cache *files;
	struct file *file;
	struct file_access use;
	struct file_load loaded;
};

static void load_run(struct job *job, struct worker *worker)
{
	struct load_job *load = (struct load_job *)job;

	file_load(&load->use, worker, &load->loaded);
}

static void tell_of_interpreter(struct file_cache *files, const struct file *file, const char *why)
{
	if (g_hash_table_size(files->told_of_interpreters) < MAX_INTERPRETERS &&
	    g_hash_table_add(files->told_of_interpreters, GSIZE_TO_POINTER(file->key)))
		log_warn("stacks through %s will have native frames only: %s", file->path, why);
}

static void note_failure(struct file_cache *files, struct file *file,
			 const struct file_load *loaded)
{
	/* The worker has read the file and refused it, as it would again. */
	if (loaded->result == -ENOEXEC)
		file->table_backoff.failures = MAX_DOUBLINGS;
	backoff_fail(&file->table_backoff);
	if (loaded->result == -ENOEXEC || files->told_of_failure)
		return;
	files->told_of_failure = true;
	log_warn(
		"cannot %s %s, so stacks through it are broken until a later try works; --log.level=debug tells why, and of any others",
		loaded->opened ? "parse" : "open", file->path);
}

static void make_ready(struct file_cache *files, struct file *file, struct file_load *loaded)
{
	if (*loaded->unwalkable.message)
		tell_of_interpreter(files, file, loaded->unwalkable.message);
	if (loaded->result < 0)
		note_failure(files, file, loaded);
	file->state = FILE_READY;
	file->interpreter = loaded->interpreter;
	file->interpreter.file_id = file->id;
	table_uploader_add(files->tables, file,
			   g_steal_pointer(&loaded->table) ?: unwind_table_empty());
}

static void start_loading(struct file_cache *files, struct file *file);

static void load_finish(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	struct file_cache *files = load->files;
	struct file *file = load->file;
	bool has_other_user =
		load->use.pin != file->pin || job->cgroup_id != file_pin_cgroup_id(file->pin);

	files->n_loading--;
	file->state = FILE_MISSED;
	if (files->stopping)
		g_clear_pointer(&load->loaded.table, g_bytes_unref);
	else if (load->loaded.opened || (load->loaded.result < 0 && ++file->misses > MAX_MISSES))
		make_ready(files, file, &load->loaded);
	else if (has_other_user)
		start_loading(files, file);

	file_access_end(&load->use);
	file_unref(file);
	g_free(load);
}

static void start_loading(struct file_cache *files, struct file *file)
{
	struct load_job *load = g_new0(struct load_job, 1);

	load->job = (struct job){ load_run, load_finish, file_pin_cgroup_id(file->pin), file };
	load->files = files;
	load->file = file_ref(file);
	file_access_begin(&load->use, file->pin, file->path);
	file->state = FILE_LOADING;
	file->requested_ns = file->used_ns = clock_monotonic_ns();
	files->n_loading++;
	work_queue_push(files->loading, &load->job);
}

/* Asks the probes for a process that maps the file, and is not in that cgroup. */
static void want_user(struct file_cache *files, struct file *file, uint64_t stuck_cgroup_id)
{
	struct wanted_file wanted = { .except_cgroup_id = stuck_cgroup_id };

	file->wants_user = true;
	file->stuck_cgroup_id = stuck_cgroup_id;
	bpf_map_update_elem(files->wanted_fd, &file->key, &wanted, 0);
}

static void stop_wanting_user(struct file_cache *files, struct file *file)
{
	if (file->wants_user)
		bpf_map_delete_elem(files->wanted_fd, &file->key);
	file->wants_user = false;
	file->stuck_cgroup_id = 0;
}

static void change_user(struct file_cache *files, struct file *file, const struct mapping *mapping,
			const struct thread_state *thread)
{
	struct file_pin *next = file_pin_new(files->pins, mapping, thread);

	file->pin = file->pin ? file_pin_merge(file->pin, next) : next;
	file->offered_tid = thread->task.tid;
	if (file->pin != next && !file_pin_is_harmless(file->pin)) {
		want_user(files, file, file->stuck_cgroup_id);
		return;
	}

	if (file->stuck_cgroup_id) {
		work_queue_skip(files->loading, file->stuck_cgroup_id, file);
		work_queue_skip(files->naming, file->stuck_cgroup_id, file);
	}
	stop_wanting_user(files, file);
	file->unused_ns = 0;
	/* A file that could not be opened may well be within this user's reach. */
	if (!file->names_backoff.failures)
		file->names_backoff.until_ns = 0;
}

static struct file *files_add(struct file_cache *files, const struct mapping *mapping)
{
	if (g_hash_table_size(files->by_key) >= MAX_FILES ||
	    table_uploader_bytes(files->tables) >= MAX_TABLE_BYTES) {
		probes_count_limit(files->probes, LIMIT_FILES);
		return NULL;
	}

	struct file *file = g_rc_box_new0(struct file);

	file->id = ++files->last_id;
	file->key = mapping->code.key;
	file->path = g_strdup(file->key == VDSO_KEY ? "[vdso]" : mapping->path);
	file->state = FILE_MISSED;
	file->table_backoff.failures =
		GPOINTER_TO_UINT(g_hash_table_lookup(files->failures, GSIZE_TO_POINTER(file->key)));
	g_hash_table_remove(files->failures, GSIZE_TO_POINTER(file->key));
	g_hash_table_insert(files->by_key, &file->key, file);
	g_hash_table_insert(files->by_id, GUINT_TO_POINTER(file->id), file);
	return file;
}

void file_cache_request(struct file_cache *files, const struct mapping *mapping,
			const struct thread_state *thread)
{
	struct file *file =
		file_cache_by_key(files, mapping->code.key) ?: files_add(files, mapping);

	if (!file)
		return;
	if (file->state == FILE_MISSED) {
		change_user(files, file, mapping, thread);
		start_loading(files, file);
	} else if (file->wants_user && file->offered_tid != thread->task.tid &&
		   file->stuck_cgroup_id != thread->process.cgroup_id) {
		change_user(files, file, mapping, thread);
	}
}

void file_cache_take_user(struct file_cache *files, const struct record_file_user *record)
{
	struct file *file = file_cache_by_key(files, record->code.key);
	struct mapping mapping;

	if (!file || !file->wants_user)
		return;

	/* If this user has gone too, it most likely had the file where the last one did. */
	if (!probes_find_mapping(files->probes, &record->thread.task, record->code.start,
				 &mapping) ||
	    mapping.code.key != file->key) {
		mapping = *file_pin_mapping(file->pin);
		mapping.code = record->code;
	}
	change_user(files, file, &mapping, &record->thread);
}

struct file_cache *file_cache_new(struct probes *probes, struct file_pins *pins,
				  const struct worker_options *options, int wake_fd)
{
	struct file_cache *files = g_new(struct file_cache, 1);

	*files = (struct file_cache){
		.probes = probes,
		.pins = pins,
		.tables = table_uploader_new(probes, wake_fd),
		.loading = work_queue_new("tables", options, wake_fd),
		.naming = work_queue_new("names", options, wake_fd),
		.wanted_fd = probes_map_fd(probes, "wanted_files"),
		.by_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_unref),
		.by_key = g_hash_table_new(g_int64_hash, g_int64_equal),
		.failures = g_hash_table_new(NULL, NULL),
		.told_of_interpreters = g_hash_table_new(NULL, NULL),
	};
	return files;
}

bool file_cache_stop(struct file_cache *files)
{
	files->stopping = true;

	bool ended = work_queue_free(g_steal_pointer(&files->loading));

	return work_queue_free(g_steal_pointer(&files->naming)) && ended;
}

void file_cache_free(struct file_cache *files)
{
	table_uploader_free(files->tables);
	g_queue_clear(&files->evicted);
	g_hash_table_unref(files->told_of_interpreters);
	g_hash_table_unref(files->failures);
	g_hash_table_unref(files->by_key);
	g_hash_table_unref(files->by_id);
	g_free(files);
}

struct work_queue *file_cache_symbol_queue(const struct file_cache *files)
{
	return files->naming;
}

struct file *file_cache_by_key(const struct file_cache *files, uint64_t key)
{
	return g_hash_table_lookup(files->by_key, &key);
}

struct file *file_cache_by_id(const struct file_cache *files, uint32_t id)
{
	return g_hash_table_lookup(files->by_id, GUINT_TO_POINTER(id));
}

bool file_cache_progress(struct file_cache *files)
{
	bool loaded = work_queue_finish_jobs(files->loading);
	g_autoptr(GArray) released = file_pins_take_released(files->pins);

	if (released)
		work_queue_forget(files->naming, released);
	table_uploader_progress(files->tables);
	return loaded;
}

bool file_cache_is_loading(const struct file_cache *files)
{
	return files->n_loading;
}

static void evict(struct file_cache *files, struct file *file, int64_t now_ns)
{
	if (file->state == FILE_READY)
		table_uploader_remove(files->tables, file);
	if (file->table_backoff.until_ns) {
		if (g_hash_table_size(files->failures) >= MAX_FILES)
			g_hash_table_remove_all(files->failures);
		g_hash_table_insert(files->failures, GSIZE_TO_POINTER(file->key),
				    GUINT_TO_POINTER(file->table_backoff.failures));
	}
	stop_wanting_user(files, file);
	file_pin_release(file->pin);
	file->evicted_ns = now_ns;
	g_hash_table_remove(files->by_key, &file->key);
	g_queue_push_tail(&files->evicted, file);
}

static void check_user(struct file_cache *files, struct file *file, int64_t now_ns)
{
	uint64_t cgroup_id = file_pin_cgroup_id(file->pin);

	if (file->unused_ns) {
		if (now_ns - file->unused_ns > (files->n_loading ? BUSY_LINGER_NS : LINGER_NS))
			file_pin_release(file->pin);
	} else if (!file_pin_is_harmless(file->pin)) {
		file->unused_ns = now_ns;
		want_user(files, file, file->stuck_cgroup_id);
	}

	if (work_queue_is_held_up(files->loading, cgroup_id) ||
	    work_queue_is_held_up(files->naming, cgroup_id))
		want_user(files, file, cgroup_id);
	else if (file->stuck_cgroup_id && file->unused_ns)
		want_user(files, file, 0);
	else if (file->stuck_cgroup_id)
		stop_wanting_user(files, file);
}

void file_cache_tick(struct file_cache *files, int64_t now_ns)
{
	g_autofree gpointer *keys = g_hash_table_get_keys_as_array(files->by_key, NULL);

	for (gpointer *key = keys; *key; key++) {
		struct file *file = g_hash_table_lookup(files->by_key, *key);

		/* The probes have cached its empty rules by its id, so it must get another. */
		if (file->table_backoff.until_ns && file->table_backoff.until_ns <= now_ns)
			evict(files, file, now_ns);
		else
			check_user(files, file, now_ns);
	}
}

static gint by_last_use(gconstpointer a, gconstpointer b)
{
	const struct file *x = a, *y = b;

	return (x->used_ns > y->used_ns) - (x->used_ns < y->used_ns);
}

/* Whether files or their tables take more than so many eighths of their limit. */
static bool is_over(const struct file_cache *files, unsigned int eighths)
{
	return g_hash_table_size(files->by_key) > MAX_FILES / 8 * eighths ||
	       table_uploader_bytes(files->tables) > MAX_TABLE_BYTES / 8 * eighths;
}

void file_cache_sweep(struct file_cache *files, int64_t now_ns)
{
	g_autoptr(GList) oldest_first =
		g_list_sort(g_hash_table_get_values(files->by_key), by_last_use);
	struct file *file;

	for (GList *link = oldest_first; link; link = link->next) {
		file = link->data;
		if (file->state != FILE_LOADING &&
		    (now_ns - file->used_ns > IDLE_NS ||
		     is_over(files, file->used_ns <= files->swept_ns ? 2 : 7)))
			evict(files, file, now_ns);
	}
	files->swept_ns = now_ns;

	while ((file = g_queue_peek_head(&files->evicted)) &&
	       now_ns - file->evicted_ns > EVICTED_NS) {
		g_queue_pop_head(&files->evicted);
		g_hash_table_remove(files->by_id, GUINT_TO_POINTER(file->id));
	}
}

struct file_cache_usage file_cache_usage(const struct file_cache *files)
{
	return (struct file_cache_usage){
		.files = g_hash_table_size(files->by_key),
		.table_bytes = table_uploader_bytes(files->tables),
		.forgotten = files->last_id - g_hash_table_size(files->by_id),
	};
}
