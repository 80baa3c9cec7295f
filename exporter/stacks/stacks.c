#include "exporter/stacks/stacks.h"

#include <errno.h>
#include <fcntl.h>

#include "exporter/base/clock.h"
#include "exporter/base/descriptors.h"
#include "exporter/base/log.h"
#include "exporter/probes/access.h"
#include "exporter/stacks/file_maps.h"
#include "exporter/stacks/file_symbols.h"
#include "exporter/stacks/offcpu_threads.h"
#include "exporter/stacks/program_labels.h"
#include "exporter/stacks/queue_options.h"
#include "exporter/stacks/script_lines.h"
#include "exporter/stacks/stack_copies.h"
#include "exporter/stacks/thread_contexts.h"
#include "exporter/stacks/trace_cache.h"

/*
 * One step reads at most this much. No ring buffer is larger, so a step gets all that preceded it.
 */
#define STEP_BYTES (16 << 20)
/* A file must be released within seconds of its last user's exit, however long a window is. */
#define TICK_NS NS_PER_SECOND
/* Resuming visits every waiting walk, so files that load in quick succession share one pass. */
#define RESUME_PAUSE_NS (50 * NS_PER_MS)

#define MAX_TABLE_BYTES (256UL << 20)

struct stacks {
	int procfs_fd;
	struct probes *probes;
	struct ring_buffer *ring;
	struct kernel_symbols *kernel;
	struct cgroup_paths *cgroups;
	struct meter *meter;
	struct process_reader *reader;
	struct table_uploader *uploader;
	struct file_probes *file_probes;
	struct file_pins *pins;
	struct file_cache *files;
	struct file_symbols *symbols;
	struct jit_names *jit;
	struct jit_layouts *layouts;
	struct runtime_threads *threads;
	struct thread_contexts *contexts;
	struct script_lines *lines;
	struct symbolizer *symbolizer;
	struct trace_cache *traces;
	struct stack_copies *copies;
	struct walks *walks;
	struct offcpu_threads *offcpu_threads;
	struct raw_samples *samples;
	GPtrArray *awaited; /* traces */
	struct note_reader note_readers[SAMPLE_TYPES];

	int64_t tick_due_ns;
	int64_t resume_due_ns; /* INT64_MAX unless a file has loaded since the last pass */

	/* These describe the current call of stacks_progress(). */
	int64_t now_ns;
	size_t taken_bytes;
};

/* Without its stack a sample is lost, but off-CPU time still counts towards its thread's total. */
static void add_sample(struct stacks *stacks, const struct origin *origin, struct trace *trace,
		       const struct count *count)
{
	if (!trace)
		probes_count_loss(stacks->probes, origin->type, LOSS_STACK_LIMIT, count->samples);
	else
		thread_contexts_note(stacks->contexts, origin, stacks->now_ns);
	if (trace || origin->site)
		raw_samples_add(stacks->samples, origin, trace, count);
}

static void add_count(void *context, const void *count_key, const void *count)
{
	const struct count_key *key = count_key;
	struct stacks *stacks = context;
	struct trace *trace = NULL;

	if (key->stack.half[0] != NO_STACK)
		trace = trace_cache_use(stacks->traces, &key->stack, stacks->now_ns);
	if (trace)
		file_cache_mark_used(stacks->files, trace->file_ids, trace->n_file_ids,
				     stacks->now_ns);
	add_sample(stacks, &key->origin, trace, count);
}

void stacks_add_stackless(struct stacks *stacks, const struct origin *origin,
			  const struct count *count)
{
	raw_samples_add(stacks->samples, origin, NULL, count);
}

static void add_copy(struct stacks *stacks, struct stack_copy *copy)
{
	AUTO(trace_unref) struct trace *trace = walks_begin(stacks->walks, copy->walk);

	for (int part = 0; part < MAX_PARTS; part++) {
		copy->origin.reason = copy->parts.reasons[part];
		copy->origin.site = copy->parts.sites[part];
		if (copy->parts.counts[part].samples)
			add_sample(stacks, &copy->origin, trace, &copy->parts.counts[part]);
	}
}

static void add_offcpu_thread(void *stacks, const struct swept_wait *wait, struct trace *trace)
{
	struct origin origin = wait->origin;

	for (int part = 0; part < MAX_PARTS; part++) {
		struct count count = { .samples = !wait->is_stackless,
				       .value = wait->unbooked_ns[part] };

		if (part == wait->current_part && trace) {
			count.longest.start_ns = wait->since_ns;
			count.longest.length_ns = wait->length_ns;
		}
		origin.reason = wait->reasons[part];
		origin.site = wait->sites[part];
		if (count.value || count.longest.length_ns)
			add_sample(stacks, &origin, trace, &count);
	}
}

static void pass_note(const struct note_reader *reader, const void *note)
{
	if (reader->take)
		reader->take(reader->context, note);
}

static int take_record(void *context, void *data, size_t size_bytes)
{
	struct stacks *stacks = context;
	const struct record *record = data;
	const struct record_count *counted = data;
	struct trace *trace;
	struct stack_copy copy;

	switch (record->kind) {
	case RECORD_STACK:
		trace = trace_cache_add(stacks->traces, data, stacks->now_ns);
		if (trace && stack_id_has_jit_code(&((const struct record_stack *)data)->id))
			jit_layouts_find(stacks->layouts, &trace->process);
		if (trace)
			symbolizer_prepare(stacks->symbolizer, trace);
		break;
	case RECORD_INTERPRETED:
		symbolizer_add_interpreted(stacks->symbolizer, data);
		break;
	case RECORD_LABELS:
		program_labels_add(raw_samples_own_labels(stacks->samples), data);
		break;
	case RECORD_FILE_USER:
		file_cache_take_user(stacks->files, data);
		break;
	case RECORD_NOTE:
		pass_note(&stacks->note_readers[record->type], data);
		break;
	case RECORD_COUNT:
		add_count(stacks, &counted->key, &counted->count);
		break;
	default:
		if (stack_copies_add(stacks->copies, record, &copy))
			add_copy(stacks, &copy);
	}

	/* Copies can arrive faster than they are read, until a later step uploads their table. */
	stacks->taken_bytes += size_bytes;
	return stacks->taken_bytes < STEP_BYTES ? 0 : -EAGAIN;
}

static bool is_in_scheduler(const void *probes, unsigned int type)
{
	return probes_type(probes, type)->is_in_scheduler;
}

static void assemble_files(struct stacks *stacks, const struct worker_options *workers,
			   const struct work_queue_options *queues)
{
	unsigned int descriptors =
		descriptors_allowed(DESCRIPTORS_MAPPED_FILES, DESCRIPTORS_PER_PIN * MAX_FILES);

	stacks->uploader = table_uploader_new(stacks->probes, queues);
	stacks->file_probes = file_maps_new(stacks->probes, stacks->uploader);
	stacks->pins = file_pins_new(stacks->file_probes, stacks->reader, stacks->procfs_fd,
				     descriptors, queues);
	stacks->files = file_cache_new(&(struct file_cache_options){
		.probes = stacks->file_probes,
		.pins = stacks->pins,
		.workers = workers,
		.queues = queues,
		.load = file_load,
		.max_files = MAX_FILES,
		.max_table_bytes = MAX_TABLE_BYTES,
	});
}

static void assemble(struct stacks *stacks, const struct collector_host *host, int wake_fd)
{
	const char *procfs = collector_flag(host, "path.procfs");
	struct worker_options options = {
		.program = "/proc/self/exe",
		.meter = stacks->meter = meter_new(),
	};
	/* Interned, since a stuck job can outlive the configuration. */
	struct debug_sources debug_sources = {
		g_intern_string(collector_flag(host, "symbols.debug-directory")),
		g_intern_string(collector_flag(host, "symbols.debuginfod-urls")),
	};
	struct work_queue_options queues = queue_options_new(stacks->probes, wake_fd);

	stacks->procfs_fd = open(procfs, O_PATH | O_CLOEXEC);
	stacks->kernel = kernel_symbols_new(procfs, collector_flag(host, "path.sysfs"));
	stacks->cgroups = cgroup_paths_new(stacks->probes);
	stacks->reader = process_reader_new(stacks->procfs_fd, &queues);
	stacks->resume_due_ns = INT64_MAX;
	assemble_files(stacks, &options, &queues);
	stacks->symbols = file_symbols_new(stacks->files, debug_sources);
	stacks->jit =
		jit_names_new(probes_control(stacks->probes), stacks->procfs_fd, &options, &queues);
	stacks->layouts = jit_layouts_new(stacks->probes, stacks->procfs_fd, &queues);
	stacks->lines = script_lines_new(stacks->layouts, stacks->procfs_fd, &queues);
	stacks->symbolizer = symbolizer_new(&(struct symbolizer_tools){
		.control = probes_control(stacks->probes),
		.files = file_symbols_source(stacks->symbols),
		.kernel = stacks->kernel,
		.jit = stacks->jit,
		.lines = script_lines_finder(stacks->lines),
		.is_in_scheduler = is_in_scheduler,
		.types = stacks->probes,
	});
	stacks->traces = trace_cache_new(probes_control(stacks->probes));
	stacks->copies = stack_copies_new();
	stacks->walks =
		walks_new(&(struct walk_tools){ stacks->probes, stacks->files, stacks->symbolizer,
						stacks->reader, stacks->layouts });
	stacks->offcpu_threads = offcpu_threads_new(stacks->walks);
	stacks->threads = runtime_threads_new(stacks->layouts, stacks->reader);
	stacks->contexts = thread_contexts_new(stacks->probes, stacks->procfs_fd, &queues);
	stacks->samples =
		raw_samples_new(stacks->probes, stacks->cgroups, stacks->threads, stacks->contexts);
	stacks->awaited = g_ptr_array_new_with_free_func((GDestroyNotify)trace_unref);
}

static void warn_of(const char *problem)
{
	if (problem)
		log_warn("%s", problem);
}

int stacks_new(const struct collector_host *host, int wake_fd, struct stacks **ret,
	       struct error *err)
{
	AUTO(probes_free) struct probes *probes = NULL;
	g_autofree struct stacks *stacks = g_new0(struct stacks, 1);
	int r = probes_new(host, &probes, err);

	if (r < 0)
		return r;
	stacks->ring =
		ring_buffer__new(probes_map_fd(probes, "records"), take_record, stacks, NULL);
	if (!stacks->ring)
		return probes_explain(err, -errno, "the BPF probes");

	stacks->probes = g_steal_pointer(&probes);
	assemble(stacks, host, wake_fd);
	warn_of(access_namespace_problem(collector_flag(host, "path.procfs")));
	warn_of(access_capability_problem());
	warn_of(access_kernel_problem());
	*ret = g_steal_pointer(&stacks);
	return 0;
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	g_ptr_array_unref(stacks->awaited);
	raw_samples_free(stacks->samples);
	offcpu_threads_free(stacks->offcpu_threads);
	walks_free(stacks->walks);
	stack_copies_free(stacks->copies);
	trace_cache_free(stacks->traces);

	bool ended = jit_names_free(stacks->jit);

	runtime_threads_free(stacks->threads);
	ended &= thread_contexts_free(stacks->contexts);
	ended &= script_lines_free(stacks->lines);
	ended &= jit_layouts_free(stacks->layouts);
	ended &= file_cache_stop(stacks->files);
	symbolizer_free(stacks->symbolizer);
	file_symbols_free(stacks->symbols);
	table_uploader_free(stacks->uploader);
	file_cache_free(stacks->files);
	file_pins_free(stacks->pins);
	g_free(stacks->file_probes);
	ended &= process_reader_free(stacks->reader);
	meter_unref(stacks->meter);
	cgroup_paths_free(stacks->cgroups);
	kernel_symbols_free(stacks->kernel);
	ring_buffer__free(stacks->ring);
	probes_free(stacks->probes);
	/* A job that was left behind may still use the descriptor. */
	if (ended)
		fd_clear(&stacks->procfs_fd);
	g_free(stacks);
}

struct probes *stacks_probes(struct stacks *stacks)
{
	return stacks->probes;
}

struct meter *stacks_meter(struct stacks *stacks)
{
	return stacks->meter;
}

struct kernel_symbols *stacks_kernel_symbols(struct stacks *stacks)
{
	return stacks->kernel;
}

int stacks_poll_fd(const struct stacks *stacks)
{
	return ring_buffer__epoll_fd(stacks->ring);
}

int64_t stacks_deadline(const struct stacks *stacks)
{
	return MIN(stacks->tick_due_ns, stacks->resume_due_ns);
}

static void finish_loads(struct stacks *stacks)
{
	bool has_layouts = jit_layouts_progress(stacks->layouts);

	if (file_cache_progress(stacks->files) || has_layouts)
		stacks->resume_due_ns =
			MIN(stacks->resume_due_ns, stacks->now_ns + RESUME_PAUSE_NS);
	table_uploader_progress(stacks->uploader);
	thread_contexts_progress(stacks->contexts);
	if (stacks->resume_due_ns == INT64_MAX ||
	    (stacks->now_ns < stacks->resume_due_ns && file_cache_is_loading(stacks->files)))
		return;
	stacks->resume_due_ns = INT64_MAX;
	walks_resume(stacks->walks);
}

void stacks_progress(struct stacks *stacks)
{
	stacks->now_ns = clock_monotonic_ns();
	stacks->taken_bytes = 0;
	symbolizer_receive(stacks->symbolizer, stacks->now_ns);
	raw_samples_mark_recent(stacks->samples);
	ring_buffer__consume(stacks->ring);
	raw_samples_take_recent(stacks->samples, stacks->traces, stacks->now_ns);

	bool ticks = stacks->now_ns >= stacks->tick_due_ns;

	if (ticks) {
		stacks->tick_due_ns = stacks->now_ns + TICK_NS;
		file_cache_tick(stacks->files, stacks->now_ns);
		jit_layouts_tick(stacks->layouts);
		runtime_threads_tick(stacks->threads);
	}
	finish_loads(stacks);
	if (ticks || symbolizer_is_full(stacks->symbolizer)) {
		symbolizer_tick(stacks->symbolizer, stacks->now_ns);
		trace_cache_merge(stacks->traces);
	}
	symbolizer_send(stacks->symbolizer, false, stacks->now_ns);
}

void stacks_read_sweep(struct stacks *stacks, int iterator_fd)
{
	int r = offcpu_threads_read(stacks->offcpu_threads, iterator_fd, add_offcpu_thread, stacks);

	if (r < 0)
		log_warn("cannot list the threads that are waiting: %s", g_strerror(-r));
}

static void sweep(struct stacks *stacks, int64_t swapped_ns)
{
	walks_resume(stacks->walks); /* ends those whose files are overdue */
	trace_cache_sweep(stacks->traces, swapped_ns, stacks->now_ns);
	file_cache_sweep(stacks->files, stacks->now_ns);
	cgroup_paths_sweep(stacks->cgroups);
	thread_contexts_sweep(stacks->contexts, stacks->now_ns);
	program_labels_end_window(raw_samples_own_labels(stacks->samples), stacks->now_ns);
	probes_control(stacks->probes)->window++;
}

GArray *stacks_cut(struct stacks *stacks, bool ends_window)
{
	int64_t swapped_ns = clock_monotonic_ns();
	int r = probes_swap_counts(stacks->probes);

	/* A stack is sent before it is counted, so this reads every stack that the counts name. */
	stacks_progress(stacks);
	r = r ?: probes_drain_counts(stacks->probes, add_count, stacks);
	raw_samples_add_during(stacks->samples);
	if (r < 0)
		log_warn("cannot read the samples, which will come in a later window: %s",
			 g_strerror(-r));
	else if (ends_window)
		sweep(stacks, swapped_ns);

	GArray *samples = raw_samples_take(stacks->samples);

	/* These are of no type, so no digest gets them. */
	for (guint i = 0; i < stacks->awaited->len; i++)
		g_array_append_vals(
			samples,
			&(struct raw_sample){ .origin.type = SAMPLE_TYPES,
					      .trace = trace_ref(stacks->awaited->pdata[i]) },
			1);
	g_ptr_array_set_size(stacks->awaited, 0);
	return samples;
}

bool stacks_is_ready(struct stacks *stacks, struct trace *trace)
{
	if (trace->status == UNWIND_GOING)
		return false;
	if (symbolizer_prepare(stacks->symbolizer, trace))
		return true;
	symbolizer_send(stacks->symbolizer, true, stacks->now_ns);
	return false;
}

struct stack *stacks_symbolize(struct stacks *stacks, struct trace *trace)
{
	AUTO(trace_unref)
	struct trace *so_far =
		trace->status == UNWIND_GOING ? walks_preview(stacks->walks, trace) : NULL;

	return symbolizer_stack(stacks->symbolizer, so_far ?: trace);
}

bool stacks_have_coroutines(const struct stacks *stacks)
{
	return file_cache_has_coroutines(stacks->files);
}

const struct file *stacks_find_coroutines(const struct stacks *stacks, const struct trace *trace)
{
	for (uint32_t i = 0; i < trace->n_file_ids; i++) {
		const struct file *file = file_cache_by_id(stacks->files, trace->file_ids[i]);

		if (file && file->coroutines.description)
			return file;
	}
	return NULL;
}

void stacks_keep_file(struct stacks *stacks, uint64_t key)
{
	struct file *file = file_cache_by_key(stacks->files, key);

	if (file)
		file->used_ns = stacks->now_ns;
}

struct trace *stacks_trace_in_file(struct stacks *stacks, unsigned int type_id, uint64_t key,
				   const struct site_stack *stack)
{
	const struct file *file = file_cache_by_key(stacks->files, key);
	uint64_t frames[SITE_MAX_FRAMES];

	if (!file || file->state != FILE_READY)
		return NULL;

	struct trace *trace = trace_new(type_id);

	for (uint32_t i = 0; i < stack->n_frames; i++)
		frames[i] = FRAME_IN_FILE(file->id, stack->offsets[i]);
	trace_fill(trace, frames, stack->n_frames, stack->status, &(struct process_ref){});
	return trace;
}

void stacks_await(struct stacks *stacks, struct trace *trace)
{
	if (!trace->stack)
		g_ptr_array_add(stacks->awaited, trace_ref(trace));
}

void stacks_set_note_reader(struct stacks *stacks, unsigned int type_id, struct note_reader reader)
{
	stacks->note_readers[type_id] = reader;
}

const GArray *stacks_timeline(const struct stacks *stacks)
{
	return raw_samples_timeline(stacks->samples);
}

struct labels *stacks_labels(struct stacks *stacks, const struct origin *origin)
{
	return raw_samples_labels(stacks->samples, *origin);
}

bool stacks_read_word(struct stacks *stacks, const struct origin *thread, uint64_t address,
		      uint32_t *ret)
{
	struct thread_state state = { .task.tid = thread->tid,
				      .process.cgroup_id = thread->cgroup_id };
	g_autoptr(GArray) pages = g_array_new(false, false, sizeof(struct record_copy_page));
	size_t offset = address % COPY_PAGE_BYTES;

	if (offset % sizeof(*ret) ||
	    !process_reader_read_pages(stacks->reader, &state, address - offset, 1, pages))
		return false;
	memcpy(ret, g_array_index(pages, struct record_copy_page, 0).bytes + offset, sizeof(*ret));
	return true;
}

bool stacks_times_pauses(const struct stacks *stacks, uint32_t pid)
{
	const struct jit_layout *layout =
		jit_layouts_of_pid(stacks->layouts, pid, &(struct process_ref){});

	return layout && layout->pauses.addresses[PAUSE_TOTAL_NS];
}

uint32_t stacks_lock_owner(struct stacks *stacks, const struct origin *thread)
{
	return runtime_threads_lock_owner(stacks->threads, thread);
}

struct file_cache_usage stacks_files_usage(const struct stacks *stacks)
{
	return file_cache_usage(stacks->files);
}
