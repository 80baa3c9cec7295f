#include "exporter/recorder/stream.h"

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/recorder/stall_judge.h"

/* How long a slice waits for tables and names, and how long once a request is waiting for it. */
#define PATIENCE_NS (10 * NS_PER_SECOND)
#define HURRY_NS (1500 * NS_PER_MS)

/* At a cut, a wait that is younger than this is left whole to the slice in which it ends. */
#define SWEEP_MIN_AGE_NS (100 * NS_PER_MS)
#define SWEEP_MIN_SHARE_OF_WINDOW 10

/* Wait stacks a second for the whole host, and the range of the budget of each series. */
#define HOST_STACKS(n_cpus) (200 + 10 * (n_cpus))
#define MIN_STACK_BUDGET 2
#define MAX_STACK_BUDGET 256

struct slice {
	uint64_t serial;
	struct span span;
	bool ends_window;
	int64_t cut_ns, deadline_ns; /* monotonic */
	GArray *samples;	     /* struct raw_sample */
	guint n_ready;		     /* so many of the first need not be asked again */
	uint64_t lost[SAMPLE_TYPES];
};

struct stream {
	struct recorder_options options;
	struct stacks *stacks;
	struct sample_source sources[SAMPLE_TYPES];
	struct recording recording; /* at the usual frequency */
	unsigned int hz;
	struct stall_judge *judge;

	int64_t cut_wall_ns;
	uint64_t n_cuts;
	uint64_t lost_before[SAMPLE_TYPES];
	GQueue slices;
	GPtrArray *readers;
	struct tally *window; /* NULL between two windows */
	uint64_t wait_stacks; /* taken by the probes in that window */

	GMutex counters_lock;
	struct stream_counters counters;
};

static void slice_free(gpointer data)
{
	g_array_unref(((struct slice *)data)->samples);
	g_free(data);
}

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
	stream->judge = stall_judge_new();
	stream->readers = g_ptr_array_new();
	g_mutex_init(&stream->counters_lock);
	control_of(stream)->stack_budget = MAX_STACK_BUDGET;
	return stream;
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	g_queue_clear_full(&stream->slices, slice_free);
	g_ptr_array_unref(stream->readers);
	tally_free(stream->window);
	stall_judge_free(stream->judge);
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

	/* The sweep comes first, or a long wait that ended just after the cut would fall behind it.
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
	reader->first_slice = stream->n_cuts + 1;
	reader->last_slice = UINT64_MAX;
	g_ptr_array_add(stream->readers, reader);
}

void stream_hurry(struct stream *stream)
{
	for (GList *link = stream->slices.head; link; link = link->next) {
		struct slice *slice = link->data;

		slice->deadline_ns = MIN(slice->deadline_ns, clock_monotonic_ns() + HURRY_NS);
	}
}

void stream_end_reader(struct stream *stream, struct reader *reader)
{
	reader->last_slice = stream->n_cuts;
	stream_hurry(stream);
}

void stream_remove_reader(struct stream *stream, struct reader *reader)
{
	g_clear_pointer(&reader->tally, tally_free);
	g_ptr_array_remove_fast(stream->readers, reader);
}

static void add_stall(struct stream *stream, const struct slice *slice,
		      const struct raw_sample *raw, const struct sample *sample)
{
	const struct span *span = &slice->span;

	if (!stall_judge_consider(stream->judge, sample, &raw->count, span->to_ns - span->from_ns,
				  slice->cut_ns))
		return;

	int64_t end_ns = span->to_ns - (slice->cut_ns - (int64_t)raw->count.longest.end_ns);

	/* A thread can be woken just before a cut, and run, and so be counted, just after it. */
	tally_add_stall(stream->window,
			&(struct stall){
				.end_ns = MAX(MIN(end_ns, span->to_ns - NS_PER_MS), span->from_ns),
				.duration_ns = raw->count.longest.length_ns,
				.tid = raw->count.longest.tid,
				.labels = sample->labels,
				.stack = sample->stack,
				.holder = raw->holder,
			});
}

static enum stack_quality quality_of(const struct trace *trace)
{
	if (trace->status == UNWIND_COMPLETE)
		return STACK_COMPLETE;
	return trace->status == UNWIND_TRUNCATED ? STACK_TRUNCATED : STACK_BROKEN;
}

static void add_sample(struct stream *stream, const struct slice *slice,
		       const struct raw_sample *raw, GPtrArray *tallies,
		       struct stream_counters *counters)
{
	AUTO(stack_unref) struct stack *stack = stacks_finish(stream->stacks, raw->trace);
	struct sample sample = { raw->labels, stack, raw->count.samples, raw->count.value };
	enum sample_type type = raw->trace->type;

	if (tally_add(stream->window, type, &sample))
		counters->samples[type][quality_of(raw->trace)] += sample.count;
	else
		counters->lost[type][LOSS_WINDOW_FULL] += sample.count;
	for (guint i = 0; i < tallies->len; i++)
		tally_add(tallies->pdata[i], type, &sample);

	if (raw->count.longest.length_ns) {
		stream->wait_stacks += sample.count;
		add_stall(stream, slice, raw, &sample);
	}
}

static void add_slice(struct stream *stream, const struct slice *slice)
{
	g_autoptr(GPtrArray) tallies = g_ptr_array_new();
	struct stream_counters counters = stream->counters;

	for (guint i = 0; i < stream->readers->len; i++) {
		struct reader *reader = stream->readers->pdata[i];

		if (reader->tally && slice->serial >= reader->first_slice && !reader->result)
			g_ptr_array_add(tallies, reader->tally);
	}
	for (guint i = 0; i < slice->samples->len; i++)
		add_sample(stream, slice, &g_array_index(slice->samples, struct raw_sample, i),
			   tallies, &counters);

	g_ptr_array_add(tallies, stream->window);
	for (guint i = 0; i < tallies->len; i++)
		for (int type = 0; type < SAMPLE_TYPES; type++)
			tally_add_loss(tallies->pdata[i], type, slice->lost[type]);

	counters.files = stacks_files_usage(stream->stacks);
	g_mutex_lock(&stream->counters_lock);
	stream->counters = counters;
	g_mutex_unlock(&stream->counters_lock);
}

static void answer_readers(struct stream *stream, const struct slice *slice)
{
	for (guint i = 0; i < stream->readers->len; i++) {
		struct reader *reader = stream->readers->pdata[i];
		struct recording recording = stream->recording;

		recording.hz = MAX(recording.hz, reader->hz);
		if (reader->last_slice == slice->serial)
			reader->result = tally_window(reader->tally ?: stream->window,
						      slice->span.to_ns, &recording);
	}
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
	add_slice(stream, slice);
	answer_readers(stream, slice);
	if (!slice->ends_window)
		return;

	AUTO(window_unref)
	struct window *window = tally_window(stream->window, slice->span.to_ns, &stream->recording);

	g_clear_pointer(&stream->window, tally_free);
	adjust_stack_budget(stream, window);
	if (!span_empty(window_span(window)))
		stream->options.on_window(stream->options.context, window);
}

static bool slice_is_ready(struct stream *stream, struct slice *slice)
{
	for (; slice->n_ready < slice->samples->len; slice->n_ready++)
		if (!stacks_is_ready(
			    stream->stacks,
			    g_array_index(slice->samples, struct raw_sample, slice->n_ready).trace))
			return false;
	return true;
}

int64_t stream_advance(struct stream *stream, int64_t now_ns)
{
	for (struct slice *slice; (slice = g_queue_peek_head(&stream->slices));) {
		if (!slice_is_ready(stream, slice) && now_ns < slice->deadline_ns)
			return slice->deadline_ns;
		pass_on(stream, slice);
		slice_free(g_queue_pop_head(&stream->slices));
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
	return counters;
}
