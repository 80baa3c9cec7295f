#include "exporter/stacks/symbolizer.h"

#include <errno.h>
#include <unistd.h>

#include "exporter/base/clock.h"
#include "exporter/base/generations.h"
#include "exporter/base/log.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/stacks/jit_names.h"
#include "exporter/worker/work_queue.h"

/* Names in each of the cache's two generations. */
#define GENERATION_NAMES 32768
#define BATCH_NAMES 2048
#define PRUNE_INTERVAL_NS (30 * NS_PER_SECOND)

/* A wait's stack is taken inside the scheduler, by a probe: so many frames can be theirs. */
#define PROBE_FRAMES 12

struct symbolizer {
	const struct probes *probes;
	struct control *control;
	struct stack_id seed;
	struct file_cache *files;
	struct kernel_symbols *kernel;
	struct jit_names *jit;
	struct debug_sources debug_sources;

	struct generations names; /* struct frame, by raw frame */
	GHashTable *asked;	  /* the raw frames that are in a batch */
	GHashTable *batches;	  /* by file: the struct name_job that is being filled */
	GPtrArray *pending;	  /* the traces that have been prepared, and have no stack yet */
	int64_t pruned_ns;
	uint64_t forgotten_then; /* files */

	struct frame *truncated, *broken, *unknown;
};

struct name_job {
	struct job job;
	struct symbolizer *symbolizer;
	struct file *file;
	struct file_access use;
	struct debug_sources debug_sources;
	GArray *offsets;

	/* The results. */
	bool opened;
	struct frame **frames; /* or NULL */
};

static void name_run(struct job *job, struct worker *worker)
{
	struct name_job *names = (struct name_job *)job;
	struct error err;

	names->opened = file_access_open(&names->use) == 0;
	if (names->opened) {
		names->frames = g_new(struct frame *, names->offsets->len);
		if (symbolize_request(worker, &names->debug_sources, &names->use.file,
				      (uint64_t *)names->offsets->data, names->offsets->len,
				      names->frames, &err) < 0) {
			log_debug("%s", err.message);
			g_clear_pointer(&names->frames, g_free);
		}
	}
	file_access_close(&names->use);
}

/* A file that was out of reach waits for its next user, which ends the pause, or else this long. */
#define UNREACHABLE_NS (10 * NS_PER_SECOND)

static void note_outcome(const struct name_job *names)
{
	struct file *file = names->file;

	if (names->frames)
		file->names_backoff = (struct backoff){};
	else if (names->opened)
		backoff_fail(&file->names_backoff);
	else if (names->use.pin == file->pin &&
		 names->job.cgroup_id == file_pin_cgroup_id(file->pin))
		file->names_backoff =
			(struct backoff){ .until_ns = clock_monotonic_ns() + UNREACHABLE_NS };
}

static void name_finish(struct job *job)
{
	struct name_job *names = (struct name_job *)job;

	for (guint i = 0; i < names->offsets->len; i++) {
		uint64_t raw =
			FRAME_IN_FILE(names->file->id, g_array_index(names->offsets, uint64_t, i));

		g_hash_table_remove(names->symbolizer->asked, GSIZE_TO_POINTER(raw));
		if (names->frames)
			generations_add(&names->symbolizer->names, raw, names->frames[i]);
	}
	note_outcome(names);

	file_access_end(&names->use);
	file_unref(names->file);
	g_array_unref(names->offsets);
	g_free(names->frames);
	g_free(names);
}

struct symbolizer *symbolizer_new(struct probes *probes, struct file_cache *files,
				  struct kernel_symbols *kernel, int procfs_fd,
				  const struct worker_options *options,
				  struct debug_sources debug_sources, int wake_fd)
{
	struct symbolizer *symbolizer = g_new(struct symbolizer, 1);

	*symbolizer = (struct symbolizer){
		.probes = probes,
		.control = probes_control(probes),
		.files = files,
		.kernel = kernel,
		.jit = jit_names_new(probes_control(probes), procfs_fd, options, wake_fd),
		.debug_sources = debug_sources,
		.names = generations_new((GDestroyNotify)frame_unref),
		.asked = g_hash_table_new(wide_key_hash, NULL),
		.pending = g_ptr_array_new_with_free_func((GDestroyNotify)trace_unref),
		.batches = g_hash_table_new(NULL, NULL),
		.truncated = frame_new_marker(FRAME_TRUNCATED),
		.broken = frame_new_marker(FRAME_BROKEN),
		.unknown = frame_new_marker("[unknown]"),
	};
	if (getentropy(&symbolizer->seed, sizeof(symbolizer->seed)) < 0)
		g_error("getentropy: %s", g_strerror(errno));
	return symbolizer;
}

struct stack_id symbolizer_seed(const struct symbolizer *symbolizer)
{
	return symbolizer->seed;
}

static gboolean send_batch(gpointer file G_GNUC_UNUSED, gpointer job, gpointer queue)
{
	work_queue_push(queue, job);
	return true;
}

void symbolizer_send(struct symbolizer *symbolizer)
{
	g_hash_table_foreach_remove(symbolizer->batches, send_batch,
				    file_cache_symbol_queue(symbolizer->files));
	jit_names_send(symbolizer->jit, clock_monotonic_ns());
}

void symbolizer_receive(struct symbolizer *symbolizer)
{
	work_queue_finish_jobs(file_cache_symbol_queue(symbolizer->files));
	jit_names_receive(symbolizer->jit);
}

bool symbolizer_stop(struct symbolizer *symbolizer)
{
	symbolizer_send(symbolizer);
	return jit_names_free(g_steal_pointer(&symbolizer->jit));
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	g_ptr_array_unref(symbolizer->pending);
	generations_clear(&symbolizer->names);
	g_hash_table_unref(symbolizer->asked);
	g_hash_table_unref(symbolizer->batches);
	frame_unref(symbolizer->truncated);
	frame_unref(symbolizer->broken);
	frame_unref(symbolizer->unknown);
	g_free(symbolizer);
}

void symbolizer_learn(struct symbolizer *symbolizer, const struct record_interpreted *record)
{
	if (!generations_find(&symbolizer->names, record->frame))
		generations_add(&symbolizer->names, record->frame,
				runtimes_symbolize_frame(record));
}

/* Returns whether the name is on its way. */
static bool ask(struct symbolizer *symbolizer, uint64_t raw)
{
	struct file *file = file_cache_by_id(symbolizer->files, raw_frame_file_id(raw));
	uint64_t offset = (uint32_t)raw;

	if (!file || clock_monotonic_ns() < file->names_backoff.until_ns)
		return false;
	if (!g_hash_table_add(symbolizer->asked, GSIZE_TO_POINTER(raw)))
		return true;

	struct name_job *job = g_hash_table_lookup(symbolizer->batches, file);

	if (!job) {
		job = g_new(struct name_job, 1);
		*job = (struct name_job){
			.job = { name_run, name_finish, file_pin_cgroup_id(file->pin), file },
			.symbolizer = symbolizer,
			.file = file_ref(file),
			.debug_sources = symbolizer->debug_sources,
			.offsets = g_array_new(false, false, sizeof(uint64_t)),
		};
		file_access_begin(&job->use, file->pin, file->path);
		g_hash_table_insert(symbolizer->batches, file, job);
	}
	g_array_append_val(job->offsets, offset);
	if (job->offsets->len == BATCH_NAMES) {
		g_hash_table_remove(symbolizer->batches, file);
		work_queue_push(file_cache_symbol_queue(symbolizer->files), &job->job);
	}
	return true;
}

bool symbolizer_prepare(struct symbolizer *symbolizer, struct trace *trace)
{
	bool ready = jit_names_prepare(symbolizer->jit, trace);
	/* Most often only the leaf is new, so the callers are looked up once. */
	uint32_t n_unsure = trace->stack ? 0 : trace->n_frames - trace->n_named;
	bool named = true;

	for (uint32_t i = n_unsure; i--;) {
		uint64_t raw = trace->frames[i];

		if (raw_frame_file_id(raw) && !generations_find(&symbolizer->names, raw)) {
			ready &= !ask(symbolizer, raw);
			named = false;
		}
		trace->n_named += named;
	}
	if (!trace->stack && !trace->is_pending) {
		trace->is_pending = true;
		g_ptr_array_add(symbolizer->pending, trace_ref(trace));
	}
	return ready;
}

/* Returns a reference. Sets `ret_provisional` if a better name may yet be found. */
static struct frame *name_frame(struct symbolizer *symbolizer, uint64_t raw, bool leaf,
				bool *ret_provisional)
{
	/*
	 * A return address can lie just past its function, if the call was one that never returns.
	 */
	if (raw & FRAME_KERNEL)
		return kernel_symbols_frame(symbolizer->kernel, raw - !leaf);

	struct frame *frame = generations_find(&symbolizer->names, raw);

	if (!frame && raw & FRAME_ANONYMOUS)
		frame = generations_add(
			&symbolizer->names, raw,
			unsymbolized_frame_new(FRAME_KIND_JIT, "[anon]", raw & ~FRAME_ANONYMOUS));
	if (frame)
		return frame_ref(frame);

	struct file *file = file_cache_by_id(symbolizer->files, raw_frame_file_id(raw));

	*ret_provisional = true;
	return file ? unsymbolized_frame_new(FRAME_KIND_NATIVE, file->path, (uint32_t)raw) :
		      frame_ref(symbolizer->unknown);
}

/* How many frames at the leaf are the probe's and the scheduler's, which every wait has. */
static uint32_t count_probe_frames(struct symbolizer *symbolizer, const struct trace *trace)
{
	static const char *const scheduler[] = { "finish_task_switch", "__schedule", "schedule",
						 "schedule_tail", NULL };
	uint32_t n = 0;

	if (!probes_type(symbolizer->probes, trace->type)->is_in_scheduler)
		return 0;
	for (uint32_t i = 0; i < PROBE_FRAMES && i + 1 < trace->n_frames; i++) {
		uint64_t address = trace->frames[i] - (i > 0);

		/* To name the probe itself, the kernel's programs would have to be listed. */
		if (!kernel_symbols_in_vmlinux(symbolizer->kernel, address))
			continue;

		AUTO(frame_unref)
		struct frame *frame = kernel_symbols_frame(symbolizer->kernel, address);

		if (g_strv_contains(scheduler, frame->lines[0].function))
			n = i + 1;
	}
	return n;
}

struct stack *symbolizer_stack(struct symbolizer *symbolizer, struct trace *trace)
{
	struct frame *frames[MAX_FRAMES + 1];
	bool provisional = trace->jit_state != JIT_DONE;
	uint32_t n = 0;

	if (trace->stack)
		return stack_ref(trace->stack);

	for (uint32_t i = count_probe_frames(symbolizer, trace); i < trace->n_frames; i++)
		frames[n++] =
			trace->jit_frames && trace->jit_frames[i] ?
				frame_ref(trace->jit_frames[i]) :
				name_frame(symbolizer, trace->frames[i], i == 0, &provisional);
	if (trace->status != UNWIND_COMPLETE)
		frames[n++] = frame_ref(trace->status == UNWIND_TRUNCATED ? symbolizer->truncated :
									    symbolizer->broken);

	struct stack *stack = runtimes_stack_new(frames, n);

	if (!provisional)
		trace_set_stack(trace, stack);
	return stack;
}

static gboolean is_of_forgotten_file(gpointer raw, gpointer frame G_GNUC_UNUSED, gpointer files)
{
	uint32_t id = raw_frame_file_id(GPOINTER_TO_SIZE(raw));

	return id && !file_cache_by_id(files, id);
}

/* A file that returns has another id, so its old names would never be used again. */
static void prune(struct symbolizer *symbolizer, int64_t now_ns)
{
	uint64_t forgotten = file_cache_usage(symbolizer->files).forgotten;

	if (forgotten == symbolizer->forgotten_then ||
	    now_ns - symbolizer->pruned_ns < PRUNE_INTERVAL_NS)
		return;
	generations_prune(&symbolizer->names, is_of_forgotten_file, symbolizer->files);
	symbolizer->forgotten_then = forgotten;
	symbolizer->pruned_ns = now_ns;
}

/* Returns whether the trace still waits. Its names that have come then outlast a turn. */
static bool settle(struct symbolizer *symbolizer, struct trace *trace, bool turning)
{
	if (!trace->stack && !symbolizer_prepare(symbolizer, trace)) {
		for (uint32_t i = 0; turning && i < trace->n_frames; i++)
			generations_find(&symbolizer->names, trace->frames[i]);
		return true;
	}
	stack_unref(symbolizer_stack(symbolizer, trace));
	trace->is_pending = false;
	trace->n_named = 0;
	return false;
}

bool symbolizer_is_full(const struct symbolizer *symbolizer)
{
	return g_hash_table_size(symbolizer->names.recent) >= GENERATION_NAMES;
}

void symbolizer_tick(struct symbolizer *symbolizer, int64_t now_ns)
{
	bool turning = symbolizer_is_full(symbolizer);

	for (guint i = symbolizer->pending->len; i--;)
		if (!settle(symbolizer, symbolizer->pending->pdata[i], turning))
			g_ptr_array_remove_index_fast(symbolizer->pending, i);
	symbolizer_send(symbolizer);
	jit_names_tick(symbolizer->jit, now_ns);
	prune(symbolizer, now_ns);
	if (!turning || !generations_turn(&symbolizer->names, GENERATION_NAMES))
		return;

	/* The probes now send again the names that they use, so that none of those is dropped. */
	for (size_t i = 0; i < SENT_FRAMES; i++)
		__atomic_store_n(&symbolizer->control->sent_frames[i], 0, __ATOMIC_RELAXED);
}
