#include "exporter/stacks/file_cache.h"

#include <errno.h>

#include "exporter/base/log.h"
#include "exporter/stacks/file_users.h"
#include "exporter/unwind/table.h"

#define IDLE_NS (300 * NS_PER_SECOND)
/* An evicted file keeps its id this long, which is longer than a slice waits for its symbols. */
#define EVICTED_NS (15 * NS_PER_SECOND)

/* A pin outlasts its user by one more tick, or by two if walks may be waiting for tables. */
#define LINGER_NS (NS_PER_SECOND / 2)
#define BUSY_LINGER_NS (3 * NS_PER_SECOND / 2)

/* After so many failures to open a file it gets an empty table, which stops the stack copies. */
#define MAX_MISSES 8

struct file_cache {
	struct file_probes *probes;
	struct file_users users;
	file_loader *load;
	int64_t (*now_ns)(void);
	unsigned int max_files;
	size_t max_table_bytes;

	GHashTable *by_id; /* owns the references */
	GHashTable *by_key;
	GQueue evicted;	      /* the oldest first */
	GHashTable *failures; /* by key: how often an evicted file has failed to load */
	uint32_t last_id;
	unsigned int n_loading, n_with_coroutines;
	size_t table_bytes; /* in the kernel */
	int64_t swept_ns;
	bool stopping, warned_of_failure;
	GHashTable *warned_of_runtimes; /* the keys of the files whose runtime we cannot read */
};

/* A BPF array that can be mapped takes whole pages, and one more for its own header. */
static size_t kernel_bytes(const struct file *file)
{
	size_t page_bytes = getpagesize();

	return (file->table_bytes + 2 * page_bytes - 1) / page_bytes * page_bytes;
}

struct load_job {
	struct job job;
	struct file_cache *cache;
	struct file *file;
	file_loader *load; /* a copy, since a stop can leave the job behind */
	struct file_access access;
	struct file_load loaded;
};

static void load_run(struct job *job, struct worker *worker)
{
	struct load_job *load = (struct load_job *)job;

	load->loaded.result = file_access_open(&load->access);
	load->loaded.opened = load->loaded.result == 0;
	if (load->loaded.opened)
		load->load(&load->access.file, worker, &load->loaded);
	else
		log_debug("cannot open %s: %s", load->access.file.path,
			  g_strerror(-load->loaded.result));
	file_access_close(&load->access);
}

static void warn_of_runtime(struct file_cache *cache, const struct file *file,
			    const struct file_load *loaded)
{
	if (g_hash_table_size(cache->warned_of_runtimes) >= MAX_INTERPRETERS ||
	    !g_hash_table_add(cache->warned_of_runtimes, GSIZE_TO_POINTER(file->key)))
		return;
	if (*loaded->unwalkable.message)
		log_warn("stacks through %s will have native frames only: %s", file->path,
			 loaded->unwalkable.message);
	else
		log_info("the waits of %ss in %s will not be seen: %s",
			 loaded->coroutines.runtime->name, file->path, loaded->coroutines.problem);
}

static void note_failure(struct file_cache *cache, struct file *file,
			 const struct file_load *loaded)
{
	/* The worker has parsed the file and rejected it, so a retry is unlikely to help. */
	if (loaded->result == -ENOEXEC)
		file->table_backoff.failures = BACKOFF_MAX_DOUBLINGS;
	backoff_fail(&file->table_backoff, cache->now_ns());
	if (loaded->result == -ENOEXEC || cache->warned_of_failure)
		return;
	cache->warned_of_failure = true;
	log_warn(
		"cannot %s %s, so stacks through it are broken until a later try works; --log.level=debug tells why, and of any others",
		loaded->opened ? "parse" : "open", file->path);
}

static void make_ready(struct file_cache *cache, struct file *file, struct file_load *loaded)
{
	if (*loaded->unwalkable.message || loaded->coroutines.problem)
		warn_of_runtime(cache, file, loaded);
	if (loaded->result < 0)
		note_failure(cache, file, loaded);
	file->state = FILE_READY;
	file->interpreter = loaded->interpreter;
	file->interpreter.file_id = file->id;
	file->coroutines = loaded->coroutines;
	loaded->coroutines = (struct coroutine_file){};
	cache->n_with_coroutines += !!file->coroutines.description;
	file_set_table(file, g_steal_pointer(&loaded->table) ?: unwind_table_empty());
	cache->table_bytes += kernel_bytes(file);
	cache->probes->add_table(cache->probes, file);
}

static void start_loading(struct file_cache *cache, struct file *file);

static void load_finish(struct job *job)
{
	struct load_job *load = (struct load_job *)job;
	struct file_cache *cache = load->cache;
	struct file *file = load->file;
	bool has_other_user =
		load->access.pin != file->pin || job->cgroup_id != file_pin_cgroup_id(file->pin);

	cache->n_loading--;
	file->state = FILE_MISSED;
	if (cache->stopping)
		g_clear_pointer(&load->loaded.table, g_bytes_unref);
	else if (load->loaded.opened || (load->loaded.result < 0 && ++file->misses > MAX_MISSES))
		make_ready(cache, file, &load->loaded);
	else if (has_other_user)
		start_loading(cache, file);

	coroutine_file_clear(&load->loaded.coroutines);
	file_access_end(&load->access);
	file_unref(file);
	g_free(load);
}

static void start_loading(struct file_cache *cache, struct file *file)
{
	struct load_job *load = g_new0(struct load_job, 1);

	load->job = (struct job){ load_run, load_finish, file_pin_cgroup_id(file->pin), file };
	load->cache = cache;
	load->load = cache->load;
	load->file = file_ref(file);
	file_access_begin(&load->access, file->pin, file->path);
	file->state = FILE_LOADING;
	file->requested_ns = file->used_ns = cache->now_ns();
	cache->n_loading++;
	work_queue_push(cache->users.table_queue, &load->job);
}

static struct file *add_file(struct file_cache *cache, const struct mapping *mapping)
{
	if (g_hash_table_size(cache->by_key) >= cache->max_files ||
	    cache->table_bytes >= cache->max_table_bytes) {
		cache->probes->count_limit(cache->probes, LIMIT_FILES);
		return NULL;
	}

	struct file *file = g_rc_box_new0(struct file);

	file->id = ++cache->last_id;
	file->key = mapping->code.key;
	file->path = g_strdup(file->key == VDSO_KEY ? "[vdso]" : mapping->path);
	file->state = FILE_MISSED;
	file->table_backoff.failures =
		GPOINTER_TO_UINT(g_hash_table_lookup(cache->failures, GSIZE_TO_POINTER(file->key)));
	g_hash_table_remove(cache->failures, GSIZE_TO_POINTER(file->key));
	g_hash_table_insert(cache->by_key, &file->key, file);
	g_hash_table_insert(cache->by_id, GUINT_TO_POINTER(file->id), file);
	return file;
}

void file_cache_request(struct file_cache *cache, const struct mapping *mapping,
			const struct thread_state *thread)
{
	struct file *file = file_cache_by_key(cache, mapping->code.key) ?: add_file(cache, mapping);

	if (!file)
		return;
	if (file->state == FILE_MISSED) {
		file_users_change(&cache->users, file, mapping, thread);
		start_loading(cache, file);
	} else {
		file_users_offer(&cache->users, file, mapping, thread);
	}
}

void file_cache_take_user(struct file_cache *cache, const struct record_file_user *record)
{
	struct file *file = file_cache_by_key(cache, record->code.key);

	if (file)
		file_users_receive(&cache->users, file, record);
}

struct file_cache *file_cache_new(const struct file_cache_options *options)
{
	struct file_cache *cache = g_new(struct file_cache, 1);

	*cache = (struct file_cache){
		.probes = options->probes,
		.users = { options->probes, options->pins,
			   work_queue_new("tables", options->workers, options->queues),
			   work_queue_new("names", options->workers, options->queues) },
		.load = options->load,
		.now_ns = options->queues->now_ns,
		.max_files = options->max_files,
		.max_table_bytes = options->max_table_bytes,
		.by_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_unref),
		.by_key = g_hash_table_new(g_int64_hash, g_int64_equal),
		.failures = g_hash_table_new(NULL, NULL),
		.warned_of_runtimes = g_hash_table_new(NULL, NULL),
	};
	return cache;
}

bool file_cache_stop(struct file_cache *cache)
{
	cache->stopping = true;

	bool ended = work_queue_free(g_steal_pointer(&cache->users.table_queue));

	return work_queue_free(g_steal_pointer(&cache->users.symbol_queue)) && ended;
}

void file_cache_free(struct file_cache *cache)
{
	g_queue_clear(&cache->evicted);
	g_hash_table_unref(cache->warned_of_runtimes);
	g_hash_table_unref(cache->failures);
	g_hash_table_unref(cache->by_key);
	g_hash_table_unref(cache->by_id);
	g_free(cache);
}

struct work_queue *file_cache_symbol_queue(const struct file_cache *cache)
{
	return cache->users.symbol_queue;
}

struct file *file_cache_by_key(const struct file_cache *cache, uint64_t key)
{
	return g_hash_table_lookup(cache->by_key, &key);
}

struct file *file_cache_by_id(const struct file_cache *cache, uint32_t id)
{
	return g_hash_table_lookup(cache->by_id, GUINT_TO_POINTER(id));
}

bool file_cache_expects(const struct file_cache *cache, uint64_t key)
{
	const struct file *file = file_cache_by_key(cache, key);

	return file && file->state == FILE_LOADING &&
	       cache->now_ns() - file->requested_ns < JOB_STUCK_NS;
}

void file_cache_mark_used(struct file_cache *cache, const uint32_t *ids, size_t n_ids,
			  int64_t now_ns)
{
	for (size_t i = 0; i < n_ids; i++) {
		struct file *file = file_cache_by_id(cache, ids[i]);

		if (file)
			file->used_ns = now_ns;
	}
}

bool file_cache_progress(struct file_cache *cache)
{
	bool loaded = work_queue_finish_jobs(cache->users.table_queue);
	g_autoptr(GArray) released = file_pins_take_released(cache->users.pins);

	if (released)
		work_queue_forget(cache->users.symbol_queue, released);
	return loaded;
}

bool file_cache_has_coroutines(const struct file_cache *cache)
{
	return cache->n_with_coroutines;
}

bool file_cache_is_loading(const struct file_cache *cache)
{
	return cache->n_loading;
}

static void evict(struct file_cache *cache, struct file *file, int64_t now_ns)
{
	if (file->state == FILE_READY) {
		cache->table_bytes -= kernel_bytes(file);
		cache->n_with_coroutines -= !!file->coroutines.description;
		cache->probes->remove_table(cache->probes, file->key);
	}
	if (file->table_backoff.until_ns) {
		if (g_hash_table_size(cache->failures) >= cache->max_files)
			g_hash_table_remove_all(cache->failures);
		g_hash_table_insert(cache->failures, GSIZE_TO_POINTER(file->key),
				    GUINT_TO_POINTER(file->table_backoff.failures));
	}
	file_users_release(&cache->users, file);
	file->evicted_ns = now_ns;
	g_hash_table_remove(cache->by_key, &file->key);
	g_queue_push_tail(&cache->evicted, file);
}

void file_cache_tick(struct file_cache *cache, int64_t now_ns)
{
	g_autofree gpointer *keys = g_hash_table_get_keys_as_array(cache->by_key, NULL);
	int64_t linger_ns = cache->n_loading ? BUSY_LINGER_NS : LINGER_NS;

	for (gpointer *key = keys; *key; key++) {
		struct file *file = g_hash_table_lookup(cache->by_key, *key);

		/* A retry needs a new id, since the probes cache the empty rules by id. */
		if (file->table_backoff.until_ns && file->table_backoff.until_ns <= now_ns)
			evict(cache, file, now_ns);
		else
			file_users_check(&cache->users, file, linger_ns, now_ns);
	}
}

static gint by_last_use(gconstpointer a, gconstpointer b)
{
	const struct file *x = a, *y = b;

	return (x->used_ns > y->used_ns) - (x->used_ns < y->used_ns);
}

/* Whether files or their tables take more than so many eighths of their limit. */
static bool is_over(const struct file_cache *cache, unsigned int eighths)
{
	return g_hash_table_size(cache->by_key) > cache->max_files / 8 * eighths ||
	       cache->table_bytes > cache->max_table_bytes / 8 * eighths;
}

void file_cache_sweep(struct file_cache *cache, int64_t now_ns)
{
	g_autoptr(GList) oldest_first =
		g_list_sort(g_hash_table_get_values(cache->by_key), by_last_use);
	struct file *file;

	for (GList *link = oldest_first; link; link = link->next) {
		file = link->data;
		if (file->state != FILE_LOADING &&
		    (now_ns - file->used_ns > IDLE_NS ||
		     is_over(cache, file->used_ns <= cache->swept_ns ? 2 : 7)))
			evict(cache, file, now_ns);
	}
	cache->swept_ns = now_ns;

	while ((file = g_queue_peek_head(&cache->evicted)) &&
	       now_ns - file->evicted_ns > EVICTED_NS) {
		g_queue_pop_head(&cache->evicted);
		g_hash_table_remove(cache->by_id, GUINT_TO_POINTER(file->id));
	}
}

struct file_cache_usage file_cache_usage(const struct file_cache *cache)
{
	return (struct file_cache_usage){
		.files = g_hash_table_size(cache->by_key),
		.table_bytes = cache->table_bytes,
		.forgotten = cache->last_id - g_hash_table_size(cache->by_id),
	};
}
