#include "exporter/stacks/file_symbols.h"

#include "exporter/base/generations.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/code_file.h"
#include "exporter/stacks/trace.h"

#define BATCH_OFFSETS 2048
/* A lookup costs much the same for one address as for many, so a batch fills for up to this long.
 */
#define BATCH_FILL_NS (10 * NS_PER_SECOND)

/* A file that could not be opened is tried again after this long, or once it has a new user. */
#define UNREACHABLE_NS (10 * NS_PER_SECOND)

struct file_symbols {
	struct file_cache *files;
	struct debug_sources debug_sources;
	GHashTable *requested; /* the raw frames that are in some batch */
	GHashTable *filling;   /* by file: the batch that has not been sent yet */
	GPtrArray *finished;   /* the batches whose results have not been handed over */
	int64_t now_ns;	       /* at the latest receive() */
};

struct batch {
	struct job job;
	struct file_symbols *symbols;
	struct file *file;
	struct file_access access;
	struct debug_sources debug_sources; /* a copy, since a stuck job can outlive `symbols` */
	GArray *offsets;
	int64_t begun_ns;

	/* The results. */
	bool opened;
	struct frame **frames; /* NULL if the lookup failed */
};

static int symbolize(struct batch *batch, struct worker *worker, struct error *err)
{
	const struct worker_file *file = &batch->access.file;
	const uint64_t *offsets = (uint64_t *)batch->offsets->data;
	guint n = batch->offsets->len;
	int r = symbolize_request(worker, &batch->debug_sources, file, offsets, n, batch->frames,
				  err);

	/* A runtime's file need not be ELF. If it is, its symbols are still good without this. */
	if ((r == 0 || r == -ENOEXEC) && code_file_find(file->path) &&
	    code_file_request(worker, file, offsets, n, batch->frames, err) == 0)
		return 0;
	return r;
}

static void batch_run(struct job *job, struct worker *worker)
{
	struct batch *batch = (struct batch *)job;
	struct error err;

	batch->opened = file_access_open(&batch->access) == 0;
	if (batch->opened) {
		batch->frames = g_new0(struct frame *, batch->offsets->len);
		if (symbolize(batch, worker, &err) < 0) {
			log_debug("%s", err.message);
			g_clear_pointer(&batch->frames, g_free);
		}
	}
	file_access_close(&batch->access);
}

static void batch_finish(struct job *job)
{
	g_ptr_array_add(((struct batch *)job)->symbols->finished, job);
}

static struct batch *batch_new(struct file_symbols *symbols, struct file *file)
{
	struct batch *batch = g_new(struct batch, 1);

	*batch = (struct batch){
		.job = { batch_run, batch_finish, file_pin_cgroup_id(file->pin), file },
		.symbols = symbols,
		.file = file_ref(file),
		.debug_sources = symbols->debug_sources,
		.offsets = g_array_new(false, false, sizeof(uint64_t)),
		.begun_ns = symbols->now_ns,
	};
	file_access_begin(&batch->access, file->pin, file->path);
	return batch;
}

static void batch_free(gpointer data)
{
	struct batch *batch = data;

	for (guint i = 0; batch->frames && i < batch->offsets->len; i++)
		frame_unref(batch->frames[i]);
	file_access_end(&batch->access);
	file_unref(batch->file);
	g_array_unref(batch->offsets);
	g_free(batch->frames);
	g_free(batch);
}

struct file_symbols *file_symbols_new(struct file_cache *files, struct debug_sources debug_sources)
{
	struct file_symbols *symbols = g_new(struct file_symbols, 1);

	*symbols = (struct file_symbols){
		.files = files,
		.debug_sources = debug_sources,
		.requested = g_hash_table_new(wide_key_hash, NULL),
		.filling = g_hash_table_new_full(NULL, NULL, NULL, batch_free),
		.finished = g_ptr_array_new_with_free_func(batch_free),
	};
	return symbols;
}

void file_symbols_free(struct file_symbols *symbols)
{
	g_ptr_array_unref(symbols->finished);
	g_hash_table_unref(symbols->filling);
	g_hash_table_unref(symbols->requested);
	g_free(symbols);
}

static bool request(void *context, uint64_t raw)
{
	struct file_symbols *symbols = context;
	struct file *file = file_cache_by_id(symbols->files, raw_frame_file_id(raw));
	uint64_t offset = (uint32_t)raw;

	if (!file || symbols->now_ns < file->symbols_backoff.until_ns)
		return false;
	if (!g_hash_table_add(symbols->requested, GSIZE_TO_POINTER(raw)))
		return true;

	struct batch *batch = g_hash_table_lookup(symbols->filling, file);

	if (!batch) {
		batch = batch_new(symbols, file);
		g_hash_table_insert(symbols->filling, file, batch);
	}
	g_array_append_val(batch->offsets, offset);
	if (batch->offsets->len == BATCH_OFFSETS) {
		g_hash_table_steal(symbols->filling, file);
		work_queue_push(file_cache_symbol_queue(symbols->files), &batch->job);
	}
	return true;
}

static gboolean send_batch(gpointer file G_GNUC_UNUSED, gpointer job, gpointer queue)
{
	work_queue_push(queue, job);
	return true;
}

/* A new file's user may soon exit, and the batch of one that has must not keep its file open. */
static bool can_wait(const struct batch *batch)
{
	const struct file *file = batch->file;
	int64_t now_ns = batch->symbols->now_ns;

	return now_ns - batch->begun_ns < BATCH_FILL_NS &&
	       now_ns - file->requested_ns > BATCH_FILL_NS && batch->access.pin == file->pin &&
	       !file->wants_user && !file->evicted_ns;
}

static gboolean send_due_batch(gpointer file, gpointer batch, gpointer queue)
{
	return !can_wait(batch) && send_batch(file, batch, queue);
}

static void send_batches(void *context, bool are_awaited)
{
	struct file_symbols *symbols = context;

	g_hash_table_foreach_steal(symbols->filling, are_awaited ? send_batch : send_due_batch,
				   file_cache_symbol_queue(symbols->files));
}

static void update_backoff(const struct batch *batch, int64_t now_ns)
{
	struct file *file = batch->file;

	if (batch->frames)
		file->symbols_backoff = (struct backoff){};
	else if (batch->opened)
		backoff_fail(&file->symbols_backoff, now_ns);
	else if (batch->access.pin == file->pin &&
		 batch->job.cgroup_id == file_pin_cgroup_id(file->pin))
		file->symbols_backoff = (struct backoff){ .until_ns = now_ns + UNREACHABLE_NS };
}

static void receive(void *context, int64_t now_ns, symbol_callback *found, void *found_context)
{
	struct file_symbols *symbols = context;

	symbols->now_ns = now_ns;
	work_queue_finish_jobs(file_cache_symbol_queue(symbols->files));
	for (guint b = 0; b < symbols->finished->len; b++) {
		const struct batch *batch = symbols->finished->pdata[b];

		for (guint i = 0; i < batch->offsets->len; i++) {
			uint64_t raw = FRAME_IN_FILE(batch->file->id,
						     g_array_index(batch->offsets, uint64_t, i));

			g_hash_table_remove(symbols->requested, GSIZE_TO_POINTER(raw));
			if (batch->frames)
				found(found_context, raw, g_steal_pointer(&batch->frames[i]));
		}
		update_backoff(batch, now_ns);
	}
	g_ptr_array_set_size(symbols->finished, 0);
}

static const char *file_path(void *context, uint32_t file_id)
{
	struct file *file = file_cache_by_id(((struct file_symbols *)context)->files, file_id);

	return file ? file->path : NULL;
}

static uint64_t count_forgotten(void *context)
{
	return file_cache_usage(((struct file_symbols *)context)->files).forgotten;
}

struct symbol_source file_symbols_source(struct file_symbols *symbols)
{
	return (struct symbol_source){
		.context = symbols,
		.request = request,
		.send = send_batches,
		.receive = receive,
		.file_path = file_path,
		.count_forgotten = count_forgotten,
	};
}
