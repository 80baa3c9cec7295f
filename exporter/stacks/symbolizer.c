#include "exporter/stacks/symbolizer.h"

#include "exporter/base/clock.h"
#include "exporter/base/generations.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/symbolize/symbolize.h"

#define PRUNE_INTERVAL_NS (30 * NS_PER_SECOND)

/* At the leaf of an off-CPU stack, at most this many frames are the probe's or the scheduler's. */
#define PROBE_FRAMES 32

struct symbolizer {
	struct symbolizer_tools tools;
	struct generations cache; /* of struct frame, by raw frame */
	GPtrArray *pending;	  /* the traces that have been prepared and have no stack yet */
	int64_t pruned_ns;
	uint64_t n_forgotten_files; /* when the cache was last pruned */

	struct frame *truncated, *broken, *unknown;
};

struct symbolizer *symbolizer_new(const struct symbolizer_tools *tools)
{
	struct symbolizer *symbolizer = g_new(struct symbolizer, 1);

	*symbolizer = (struct symbolizer){
		.tools = *tools,
		.cache = generations_new((GDestroyNotify)frame_unref),
		.pending = g_ptr_array_new_with_free_func((GDestroyNotify)trace_unref),
		.truncated = frame_new_marker(FRAME_TRUNCATED),
		.broken = frame_new_marker(FRAME_BROKEN),
		.unknown = frame_new_marker("[unknown]"),
	};
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	g_ptr_array_unref(symbolizer->pending);
	generations_clear(&symbolizer->cache);
	frame_unref(symbolizer->truncated);
	frame_unref(symbolizer->broken);
	frame_unref(symbolizer->unknown);
	g_free(symbolizer);
}

void symbolizer_send(struct symbolizer *symbolizer, bool are_awaited, int64_t now_ns)
{
	symbolizer->tools.files.send(symbolizer->tools.files.context, are_awaited);
	jit_names_send(symbolizer->tools.jit, now_ns);
}

static void add_symbol(void *cache, uint64_t raw, struct frame *frame)
{
	generations_add(cache, raw, frame);
}

void symbolizer_receive(struct symbolizer *symbolizer, int64_t now_ns)
{
	const struct symbol_source *files = &symbolizer->tools.files;

	files->receive(files->context, now_ns, add_symbol, &symbolizer->cache);
	jit_names_receive(symbolizer->tools.jit);
}

bool symbolizer_knows(struct symbolizer *symbolizer, uint64_t raw)
{
	return generations_find(&symbolizer->cache, raw);
}

void symbolizer_add_interpreted(struct symbolizer *symbolizer,
				const struct record_interpreted *record)
{
	if (!generations_find(&symbolizer->cache, record->frame))
		generations_add(&symbolizer->cache, record->frame,
				runtimes_symbolize_with_lines(record, &symbolizer->tools.lines));
}

bool symbolizer_prepare(struct symbolizer *symbolizer, struct trace *trace)
{
	const struct symbol_source *files = &symbolizer->tools.files;
	bool ready = jit_names_prepare(symbolizer->tools.jit, trace);
	/* Usually only the leaf is new, so we skip the callers that an earlier call found cached.
	 */
	uint32_t n_unchecked = trace->stack ? 0 : trace->n_frames - trace->n_named;
	bool all_cached = true;

	for (uint32_t i = n_unchecked; i--;) {
		uint64_t raw = trace->frames[i];

		if (raw_frame_file_id(raw) && !generations_find(&symbolizer->cache, raw)) {
			ready &= !files->request(files->context, raw);
			all_cached = false;
		}
		trace->n_named += all_cached;
	}
	if (!trace->stack && !trace->is_pending) {
		trace->is_pending = true;
		g_ptr_array_add(symbolizer->pending, trace_ref(trace));
	}
	return ready;
}

/* Returns a reference. Sets `ret_provisional` if a better symbol may still be found. */
static struct frame *symbolize_frame(struct symbolizer *symbolizer, uint64_t raw, bool leaf,
				     bool *ret_provisional)
{
	/* After a call that never returns, the return address can lie past the function's end. */
	if (raw & FRAME_KERNEL)
		return kernel_symbols_frame(symbolizer->tools.kernel, raw - !leaf);

	struct frame *frame = generations_find(&symbolizer->cache, raw);

	if (!frame && raw & FRAME_ANONYMOUS)
		frame = generations_add(
			&symbolizer->cache, raw,
			unsymbolized_frame_new(FRAME_KIND_JIT, "[anon]", raw & ~FRAME_ANONYMOUS));
	if (frame)
		return frame_ref(frame);

	const struct symbol_source *files = &symbolizer->tools.files;
	const char *path = files->file_path(files->context, raw_frame_file_id(raw));

	*ret_provisional = true;
	return path ? unsymbolized_frame_new(FRAME_KIND_NATIVE, path, (uint32_t)raw) :
		      frame_ref(symbolizer->unknown);
}

/* Counts the probe's and the scheduler's frames at the leaf, which every off-CPU stack has. */
static uint32_t count_probe_frames(const struct symbolizer_tools *tools, const struct trace *trace)
{
	static const char *const scheduler[] = { "finish_task_switch", "__schedule", "schedule",
						 "schedule_tail", NULL };
	uint32_t n = 0;

	if (!tools->is_in_scheduler(tools->types, trace->type))
		return 0;
	for (uint32_t i = 0; i < PROBE_FRAMES && i + 1 < trace->n_frames; i++) {
		uint64_t address = trace->frames[i] - (i > 0);

		/* Symbolizing the probe's own frames would mean listing all BPF programs. */
		if (!kernel_symbols_in_vmlinux(tools->kernel, address))
			continue;

		AUTO(frame_unref)
		struct frame *frame = kernel_symbols_frame(tools->kernel, address);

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

	for (uint32_t i = count_probe_frames(&symbolizer->tools, trace); i < trace->n_frames; i++)
		frames[n++] =
			trace->jit_frames && trace->jit_frames[i] ?
				frame_ref(trace->jit_frames[i]) :
				symbolize_frame(symbolizer, trace->frames[i], i == 0, &provisional);
	if (trace->status != UNWIND_COMPLETE)
		frames[n++] = frame_ref(trace->status == UNWIND_TRUNCATED ? symbolizer->truncated :
									    symbolizer->broken);

	struct stack *stack = runtimes_stack_new(frames, n);

	if (!provisional)
		trace_set_stack(trace, stack);
	return stack;
}

static gboolean is_of_forgotten_file(gpointer raw, gpointer frame G_GNUC_UNUSED, gpointer source)
{
	const struct symbol_source *files = source;
	uint32_t id = raw_frame_file_id(GPOINTER_TO_SIZE(raw));

	return id && !files->file_path(files->context, id);
}

/* A file that is loaded again gets a new id, so its old frames would never be used again. */
static void prune(struct symbolizer *symbolizer, int64_t now_ns)
{
	struct symbol_source *files = &symbolizer->tools.files;
	uint64_t n_forgotten = files->count_forgotten(files->context);

	if (n_forgotten == symbolizer->n_forgotten_files ||
	    now_ns - symbolizer->pruned_ns < PRUNE_INTERVAL_NS)
		return;
	generations_prune(&symbolizer->cache, is_of_forgotten_file, files);
	symbolizer->n_forgotten_files = n_forgotten;
	symbolizer->pruned_ns = now_ns;
}

/*
 * Gives the trace its stack and returns true, unless it still waits for symbols. In that case, if
 * the cache is about to evict, this touches the frames that the trace already has, so they stay.
 */
static bool try_finish(struct symbolizer *symbolizer, struct trace *trace, bool will_evict)
{
	if (!trace->stack && !symbolizer_prepare(symbolizer, trace)) {
		for (uint32_t i = 0; will_evict && i < trace->n_frames; i++)
			generations_find(&symbolizer->cache, trace->frames[i]);
		return false;
	}
	stack_unref(symbolizer_stack(symbolizer, trace));
	trace->is_pending = false;
	trace->n_named = 0;
	return true;
}

bool symbolizer_is_full(const struct symbolizer *symbolizer)
{
	return g_hash_table_size(symbolizer->cache.recent) >= SYMBOLIZER_GENERATION_FRAMES;
}

void symbolizer_tick(struct symbolizer *symbolizer, int64_t now_ns)
{
	bool will_evict = symbolizer_is_full(symbolizer);

	for (guint i = symbolizer->pending->len; i--;)
		if (try_finish(symbolizer, symbolizer->pending->pdata[i], will_evict))
			g_ptr_array_remove_index_fast(symbolizer->pending, i);
	symbolizer_send(symbolizer, will_evict, now_ns);
	jit_names_tick(symbolizer->tools.jit, now_ns);
	prune(symbolizer, now_ns);
	if (!will_evict || !generations_turn(&symbolizer->cache, SYMBOLIZER_GENERATION_FRAMES))
		return;

	/* Have the probes resend the interpreted frames that are in use, so that those stay cached.
	 */
	for (size_t i = 0; i < SENT_FRAMES; i++)
		__atomic_store_n(&symbolizer->tools.control->sent_frames[i], 0, __ATOMIC_RELAXED);
}
