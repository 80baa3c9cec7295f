#include "exporter/recorder/stream.h"

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/probes/kernel_memory.h"
#include "exporter/recorder/limit_log.h"
#include "exporter/recorder/slice.h"
#include "exporter/recorder/stall_detector.h"

/* How long a slice waits for tables and names, and how long when the daemon is stopping. */
#define PATIENCE_NS (10 * NS_PER_SECOND)
#define HURRY_NS (2 * NS_PER_SECOND)

/* At a cut, a wait that is younger than this is left whole to the slice in which it ends. */
#define SWEEP_MIN_AGE_NS (100 * NS_PER_MS)
#define SWEEP_MIN_SHARE_OF_WINDOW 10

/* Wait stacks a second for the whole host, and the range of the budget of each series. */
#define HOST_STACKS(n_cpus) (200 + 10 * (n_cpus))
#define MIN_STACK_BUDGET 2
#define MAX_STACK_BUDGET 256

struct stream {
	struct recorder_options options;
	struct stacks *stacks;
	struct sample_source sources[SAMPLE_TYPES];
	struct recording recording; /* at the usual frequency */
	unsigned int hz;
	struct stall_detector *detector;
	struct kernel_memory *kernel_memory;

	int64_t cut_wall_ns;
	uint64_t n_cuts;
	uint64_t lost_before[SAMPLE_TYPES];
	GQueue slices;
	GPtrArray *readers;
	struct tally *window; /* NULL between two windows */
	uint64_t wait_stacks; /* taken by the probes in that window */

	struct limit_log limit_log;
	GMutex counters_lock;
	struct stream_counters counters;
};

static struct control *control_of(struct stream *stream)
{
	return probes_control(stacks_probes(stream->stacks));
}

struct stream *stream_new(const struct recorder_options *options, struct stacks *stacks)
{
	struct stream *stream = g_new0(struct stream, 1);

	stream->options = *options;
	stream->stacks = stacks;
	stream->hz = collector_flag_number(options->host, "profile.frequency");
	stream->recording.hz = stream->hz;
	stream->detector = stall_detector_new();
	stream->readers = g_ptr_array_new();
	g_mutex_init(&stream->counters_lock);
	control_of(stream)->stack_budget = MAX_STACK_BUDGET;
	return stream;
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	g_queue_clear_full(&stream->slices, (GDestroyNotify)slice_free);
	g_ptr_array_unref(stream->readers);
	tally_free(stream->window);
	stall_detector_free(stream->detector);
	kernel_memory_free(stream->kernel_memory);
	g_mutex_clear(&stream->counters_lock);
	g_free(stream);
}

void stream_add_source(struct stream *stream, const struct sample_source *source)
{
	stream->sources[source->type] = *source;
	stream->recording.types[source->type] =
		probes_type_name(stacks_probes(stream->stacks), source->type);
}

const char *stream_type_name(const struct stream *stream, enum sample_type type)
{
	if (type == SAMPLE_ALLOC && stream->recording.types[SAMPLE_CPU])
		return probes_type_name(stacks_probes(stream->stacks), type);
	return stream->recording.types[type];
}

static void tell_frequency(struct stream *stream)
{
	for (int type = 0; type < SAMPLE_TYPES; type++)
		if (stream->sources[type].set_frequency)
			stream->sources[type].set_frequency(stream->sources[type].context,
							    stream->hz);
}

void stream_begin(struct stream *stream, int64_t wall_ns)
{
	/* By now the collectors have loaded their probes, and no table has been loaded yet. */
	if (!stream->kernel_memory)
		stream->kernel_memory = kernel_memory_new();
	stream->cut_wall_ns = wall_ns;
	tell_frequency(stream);
}

void stream_set_frequency(struct stream *stream, unsigned int hz)
{
	hz = MAX(hz, stream->recording.hz);
	if (hz == stream->hz)
		return;
	stream->hz = hz;
	tell_frequency(stream);
}

static void sweep_waits(struct stream *stream, bool ends_window)
{
	const struct sample_source *source = &stream->sources[SAMPLE_OFFCPU];
	int64_t window_ns = collector_flag_number(stream->options.host, "profile.window");

	if (!source->open_sweep)
		return;

	AUTO_CLOSE int fd = source->open_sweep(source->context,
					       ends_window ? window_ns / SWEEP_MIN_SHARE_OF_WINDOW :
							     SWEEP_MIN_AGE_NS);

	if (fd < 0)
		log_warn("cannot list the threads that are waiting: %s", g_strerror(-fd));
	else
		stacks_read_sweep(stream->stacks, fd);
}

static uint64_t take_losses(struct stream *stream, enum sample_type type)
{
	uint64_t before = stream->lost_before[type];

	stream->lost_before[type] = 0;
	for (int cause = 0; cause < LOSS_CAUSES; cause++)
		stream->lost_before[type] += control_of(stream)->lost[type][cause];
	return stream->lost_before[type] - before;
}

void stream_cut(struct stream *stream, int64_t wall_ns, bool ends_window)
{
	struct slice *slice = g_new0(struct slice, 1);

	slice->serial = ++stream->n_cuts;
	slice->span = (struct span){ stream->cut_wall_ns, MAX(wall_ns, stream->cut_wall_ns) };
	slice->ends_window = ends_window;
	slice->cut_ns = clock_monotonic_ns();
	slice->deadline_ns = slice->cut_ns + PATIENCE_NS;
	stream->cut_wall_ns = slice->span.to_ns;

	/*
	 * The sweep comes first, or a long wait that ended just after the cut would fall behind it.
	 */
	sweep_waits(stream, ends_window);
	slice->samples = stacks_cut(stream->stacks, ends_window);
	for (int type = 0; type < SAMPLE_TYPES; type++)
		slice->lost[type] = take_losses(stream, type);
	g_queue_push_tail(&stream->slices, slice);
}

void stream_add_reader(struct stream *stream, struct reader *reader, bool from_last_cut)
{
	reader->tally = from_last_cut ? tally_new(stream->cut_wall_ns) : NULL;
	reader->first_slice = from_last_cut ? stream->n_cuts + 1 : 0;
	reader->last_slice = UINT64_MAX;
	reader->deadline_ns = INT64_MAX;
	g_ptr_array_add(stream->readers, reader);
}

void stream_hurry(struct stream *stream)
{
	for (GList *link = stream->slices.head; link; link = link->next) {
		struct slice *slice = link->data;

		slice->deadline_ns = MIN(slice->deadline_ns, clock_monotonic_ns() + HURRY_NS);
	}
}

void stream_end_reader(struct stream *stream, struct reader *reader, int64_t deadline_ns)
{
	reader->last_slice = stream->n_cuts;
	reader->end_wall_ns = stream->cut_wall_ns;
	reader->deadline_ns = deadline_ns;
}

void stream_remove_reader(struct stream *stream, struct reader *reader)
{
	g_clear_pointer(&reader->tally, tally_free);
	g_ptr_array_remove_fast(stream->readers, reader);
}

static enum stack_quality quality_of(const struct trace *trace)
{
	if (trace->status == UNWIND_COMPLETE)
		return STACK_COMPLETE;
	return trace->status == UNWIND_TRUNCATED ? STACK_TRUNCATED : STACK_BROKEN;
}

static void record_sample(struct stream *stream, const struct slice *slice,
			  const struct raw_sample *raw, struct stream_counters *counters)
{
	AUTO(stack_unref) struct stack *stack = stacks_symbolize(stream->stacks, raw->trace);
	struct sample sample = slice_sample(raw, stack);
	enum sample_type type = raw->trace->type;

	/* Allocations are of some processes for some seconds, which no window could show truly. */
	if (type == SAMPLE_ALLOC || tally_add(stream->window, type, &sample))
		counters->samples[type][quality_of(raw->trace)] += sample.count;
	else
		counters->lost[type][LOSS_WINDOW_FULL] += sample.count;
	if (!raw->count.longest.length_ns)
		return;

	stream->wait_stacks += sample.count;
	if (!stall_detector_consider(stream->detector, &sample, &raw->count,
				     slice->span.to_ns - slice->span.from_ns, slice->cut_ns))
		return;

	struct event stall = slice_stall(slice, raw, stack);

	tally_add_stall(stream->window, &stall);
	event_clear(&stall);
}

/* Adds a slice to the window in progress. Only here are samples counted and stalls judged. */
static void record_slice(struct stream *stream, const struct slice *slice)
{
	struct stream_counters counters = stream->counters;

	for (guint i = 0; i < slice->samples->len; i++)
		record_sample(stream, slice, &g_array_index(slice->samples, struct raw_sample, i),
			      &counters);
	for (int type = 0; type < SAMPLE_TYPES; type++)
		tally_add_loss(stream->window, type, slice->lost[type]);

	counters.files = stacks_files_usage(stream->stacks);
	counters.probe_bytes = kernel_memory_bytes(stream->kernel_memory);
	g_mutex_lock(&stream->counters_lock);
	stream->counters = counters;
	g_mutex_unlock(&stream->counters_lock);

	counters = stream_counters(stream);
	limit_log_update(&stream->limit_log, &counters, slice->cut_ns);
}

static void feed_reader(struct stream *stream, struct reader *reader, const struct slice *slice)
{
	if (reader->tally && !reader->result && slice->serial >= reader->first_slice &&
	    slice->serial <= reader->last_slice)
		slice_add_to(slice, stream->stacks, reader->allocations, reader->tally);
}

/* Slices that are not ready are read as they stand, and go on waiting for the history's sake. */
static void answer_reader(struct stream *stream, struct reader *reader)
{
	const struct slice *next = g_queue_peek_head(&stream->slices);
	struct recording recording = stream->recording;

	if (!reader->tally)
		reader->tally =
			stream->window ? tally_copy(stream->window) : tally_new(next->span.from_ns);
	for (GList *link = stream->slices.head; link; link = link->next)
		feed_reader(stream, reader, link->data);
	if (reader->allocations)
		recording.types[SAMPLE_ALLOC] = stream_type_name(stream, SAMPLE_ALLOC);
	recording.hz = MAX(recording.hz, reader->hz);
	reader->result = tally_window(reader->tally, reader->end_wall_ns, &recording);
}

/* Returns the earliest deadline of those that still wait. */
static int64_t answer_readers(struct stream *stream, int64_t now_ns)
{
	uint64_t n_passed = stream->n_cuts - stream->slices.length;
	int64_t earliest_ns = INT64_MAX;

	for (guint i = 0; i < stream->readers->len; i++) {
		struct reader *reader = stream->readers->pdata[i];

		if (reader->result)
			continue;
		if (reader->last_slice <= n_passed || reader->deadline_ns <= now_ns)
			answer_reader(stream, reader);
		else
			earliest_ns = MIN(earliest_ns, reader->deadline_ns);
	}
	return earliest_ns;
}

/* The probes keep each series within a budget; this keeps their sum within the host's. */
static void adjust_stack_budget(struct stream *stream, const struct window *window)
{
	double allowed = HOST_STACKS(sysconf(_SC_NPROCESSORS_ONLN)) *
			 (double)(window->end_ns - window->start_ns) / NS_PER_SECOND;
	struct control *control = control_of(stream);
	double factor = MIN(allowed / (stream->wait_stacks + 1), 2);

	control->stack_budget =
		CLAMP(control->stack_budget * factor, MIN_STACK_BUDGET, MAX_STACK_BUDGET);
	stream->wait_stacks = 0;
}

static void pass_on(struct stream *stream, const struct slice *slice)
{
	if (!stream->window)
		stream->window = tally_new(slice->span.from_ns);
	record_slice(stream, slice);
	for (guint i = 0; i < stream->readers->len; i++)
		feed_reader(stream, stream->readers->pdata[i], slice);
	if (!slice->ends_window)
		return;

	AUTO(window_unref)
	struct window *window = tally_window(stream->window, slice->span.to_ns, &stream->recording);

	g_clear_pointer(&stream->window, tally_free);
	adjust_stack_budget(stream, window);
	if (!span_empty(window_span(window)))
		stream->options.on_window(stream->options.context, window);
}

int64_t stream_advance(struct stream *stream, int64_t now_ns)
{
	struct slice *slice;

	while ((slice = g_queue_peek_head(&stream->slices))) {
		if (!slice_is_ready(slice, stream->stacks) && now_ns < slice->deadline_ns) {
			int64_t deadline_ns = answer_readers(stream, now_ns);

			return MIN(deadline_ns, slice->deadline_ns);
		}
		pass_on(stream, slice);
		slice_free(g_queue_pop_head(&stream->slices));
		answer_readers(stream, 0);
	}
	return INT64_MAX;
}

struct stream_counters stream_counters(struct stream *stream)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&stream->counters_lock);
	struct stream_counters counters = stream->counters;

	for (int type = 0; type < SAMPLE_TYPES; type++)
		for (int cause = 0; cause < LOSS_CAUSES; cause++)
			counters.lost[type][cause] += __atomic_load_n(
				&control_of(stream)->lost[type][cause], __ATOMIC_RELAXED);
	for (int limit = 0; limit < LIMITS; limit++)
		counters.limits[limit] = __atomic_load_n(&control_of(stream)->limits_reached[limit],
							 __ATOMIC_RELAXED);
	return counters;
}
