#include "exporter/sources/offcpu/coroutines/coroutine_waits.h"

#include <errno.h>

#include "bpf/offcpu/offcpu.h"
#include "exporter/base/log.h"
#include "exporter/sources/offcpu/coroutines/sampler.h"
#include "exporter/sources/offcpu/coroutines/site_digest.h"

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)
/* Each thread of a target is in each window, so a process that is in none has left the targets. */
#define MAX_UNSEEN_WINDOWS 3

struct process {
	struct sampler *sampler;
	struct sampled_process *sampled;
	const struct coroutine_runtime *runtime;
	GBytes *description;
	uint64_t file_key;
	uint32_t file_id;
	struct origin origin; /* has no `cgroup_id` until a digest has had the process */
	unsigned int n_unseen_windows;
	bool warned;
};

/* What one process's log had at one cut. */
struct reading {
	const struct cut *cut; /* only its address counts */
	struct process *process;
	GArray *reports;
};

struct coroutine_waits {
	struct coroutine_tools tools;
	struct sampler *sampler;
	GHashTable *processes; /* by pid */
	GQueue readings;       /* of the slices that have had no final digest, the oldest first */
	GArray *blame;
	int64_t checked_ns;
	bool warned;
};

static void process_clear(gpointer data)
{
	struct process *process = data;

	sampler_remove(process->sampler, process->sampled, site_data_free);
	g_bytes_unref(process->description);
}

static void process_unref(gpointer process)
{
	g_rc_box_release_full(process, process_clear);
}

static void reading_free(gpointer data)
{
	struct reading *reading = data;

	g_array_unref(reading->reports);
	process_unref(reading->process);
	g_free(reading);
}

struct coroutine_waits *coroutine_waits_new(const struct coroutine_tools *tools)
{
	struct coroutine_waits *waits = g_new(struct coroutine_waits, 1);

	*waits = (struct coroutine_waits){
		.tools = *tools,
		.sampler = sampler_new(tools->procfs),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, process_unref),
		.blame = samples_new(),
	};
	return waits;
}

void coroutine_waits_free(struct coroutine_waits *waits)
{
	if (!waits)
		return;
	g_queue_clear_full(&waits->readings, reading_free);
	g_hash_table_unref(waits->processes);
	sampler_free(waits->sampler);
	g_array_unref(waits->blame);
	g_free(waits);
}

/* A running program that is touched or deleted becomes a new file, and the old one may not open. */
static void follow_file(struct process *process, const struct file *file)
{
	if (file->id > process->file_id &&
	    g_bytes_equal(file->coroutines.description, process->description)) {
		process->file_key = file->key;
		process->file_id = file->id;
	}
}

/* Begins to sample a process if the trace shows that it has coroutines. May return NULL. */
static struct process *find_process(struct coroutine_waits *waits, uint32_t pid,
				    const struct labels *labels, const struct trace *trace)
{
	struct process *process = g_hash_table_lookup(waits->processes, GUINT_TO_POINTER(pid));
	const struct file *file = trace ? stacks_find_coroutines(waits->tools.stacks, trace) : NULL;

	if (process && file)
		follow_file(process, file);
	if (process || !file)
		return process;

	struct sampled_process *sampled;
	int r = sampler_add(waits->sampler, pid, labels_get(labels, LABEL_CGROUP),
			    &file->coroutines, &sampled);

	if (r == -ENOSPC && !waits->warned) {
		log_warn("too many processes have %ss, so the waits of some are not seen",
			 file->coroutines.runtime->name);
		waits->warned = true;
	}
	if (r < 0)
		return NULL;
	process = g_rc_box_new(struct process);
	*process = (struct process){ waits->sampler,
				     sampled,
				     file->coroutines.runtime,
				     g_bytes_ref(file->coroutines.description),
				     file->key,
				     file->id,
				     .origin = { .pid = pid, .type = waits->tools.type_id } };
	g_strlcpy(process->origin.thread, process->runtime->name, sizeof(process->origin.thread));
	g_hash_table_insert(waits->processes, GUINT_TO_POINTER(pid), process);
	return process;
}

/* A process that runs is found here within a second or so, and any other when a slice ends. */
void coroutine_waits_progress(struct coroutine_waits *waits, int64_t now_ns)
{
	if (now_ns - waits->checked_ns < CHECK_INTERVAL_NS)
		return;
	if (stacks_have_coroutines(waits->tools.stacks)) {
		struct timeline_range range = timeline_between(stacks_timeline(waits->tools.stacks),
							       waits->checked_ns, now_ns);

		for (const struct timed_sample *timed = range.first; timed < range.end; timed++)
			find_process(waits, labels_get_number(timed->labels, LABEL_PID),
				     timed->labels, timed->trace);
	}
	sampler_check(waits->sampler, now_ns);
	waits->checked_ns = now_ns;
}

/* Returns false if the site can have no stack, since its file has been evicted. */
static bool await_site(struct coroutine_waits *waits, const struct process *process,
		       struct wait_site *site)
{
	struct site_data **data = (struct site_data **)wait_site_data(site);

	if (*data && !(*data)->trace->stack && (*data)->trace->file_ids[0] < process->file_id)
		g_clear_pointer(data, site_data_free);
	if (!*data) {
		struct trace *trace =
			stacks_trace_in_file(waits->tools.stacks, waits->tools.type_id,
					     process->file_key, wait_site_stack(site));

		if (!trace)
			return false;
		*data = g_memdup2(&(struct site_data){ .trace = trace }, sizeof(**data));
	}
	stacks_await(waits->tools.stacks, (*data)->trace);
	return true;
}

static GArray *read_log(struct coroutine_waits *waits, struct process *process)
{
	struct wait_log *log = sampled_process_log(process->sampled);
	int64_t min_ongoing_ns =
		sampled_process_has_ended(process->sampled) ? INT64_MAX : ONGOING_MIN_NS;
	uint64_t n_lost;
	GArray *reports = wait_log_take(log, min_ongoing_ns, &n_lost);

	stacks_keep_file(waits->tools.stacks, process->file_key);
	for (guint i = 0; i < reports->len; i++) {
		const struct site_report *report = &g_array_index(reports, struct site_report, i);

		if (!await_site(waits, process, report->site))
			n_lost += report->n_samples;
	}
	probes_count_loss(stacks_probes(waits->tools.stacks), waits->tools.type_id,
			  LOSS_STACK_LIMIT, n_lost);
	if (!process->warned && wait_log_is_full(log)) {
		log_warn("process %u has too many %ss or stacks, so some waits are not seen",
			 process->origin.pid, process->runtime->name);
		process->warned = true;
	}
	return reports;
}

void coroutine_waits_cut(struct coroutine_waits *waits, const struct cut *cut)
{
	GHashTableIter iterator;
	struct process *process;

	g_hash_table_iter_init(&iterator, waits->processes);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process)) {
		bool has_ended = sampled_process_has_ended(process->sampled);
		struct reading reading = { cut, g_rc_box_acquire(process),
					   read_log(waits, process) };

		g_queue_push_tail(&waits->readings, g_memdup2(&reading, sizeof(reading)));
		process->n_unseen_windows += cut->ends_window;
		if (has_ended || process->n_unseen_windows > MAX_UNSEEN_WINDOWS)
			g_hash_table_iter_remove(&iterator);
	}
}

static void note_origin(struct process *process, const struct origin *origin)
{
	process->origin.cgroup_id = origin->cgroup_id;
	memcpy(process->origin.comm, origin->comm, sizeof(origin->comm));
	process->n_unseen_windows = 0;
}

static void find_origins(struct coroutine_waits *waits, const GArray *inputs)
{
	for (guint i = 0; i < inputs->len; i++) {
		const struct raw_sample *raw = g_array_index(inputs, struct digest_input, i).raw;
		struct process *process =
			find_process(waits, raw->origin.pid, raw->labels, raw->trace);

		if (process)
			note_origin(process, &raw->origin);
	}
}

static void digest_reading(struct coroutine_waits *waits, const struct digest *digest,
			   const struct reading *reading)
{
	const struct process *process = reading->process;
	struct process_digest context = { &waits->tools, digest, process->runtime, process->origin,
					  waits->blame };

	for (guint i = 0; process->origin.cgroup_id && i < reading->reports->len; i++)
		site_digest(&context, &g_array_index(reading->reports, struct site_report, i));
}

void coroutine_waits_digest(struct coroutine_waits *waits, const struct digest *digest)
{
	if (stacks_have_coroutines(waits->tools.stacks))
		find_origins(waits, digest->inputs);
	g_array_set_size(waits->blame, 0);
	for (GList *link = waits->readings.head, *next; link; link = next) {
		next = link->next;
		if (((struct reading *)link->data)->cut != digest->cut)
			continue;
		digest_reading(waits, digest, link->data);
		if (digest->is_final) {
			reading_free(link->data);
			g_queue_delete_link(&waits->readings, link);
		}
	}
	if (digest->is_final && waits->blame->len)
		blame_counter_add(waits->tools.blame_counter, waits->blame);
}

void coroutine_waits_take_blame(struct coroutine_waits *waits, GArray *samples)
{
	gsize count;
	g_autofree struct sample *blamed = g_array_steal(waits->blame, &count);

	g_array_append_vals(samples, blamed, count);
}
