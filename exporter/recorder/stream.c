#include "exporter/recorder/stream.h"

#include "exporter/recorder/limit_log.h"
#include "exporter/recorder/slice.h"

struct stream {
	struct source_set *sources;
	struct sink_set *sinks;
	struct input input;
	unsigned int usual_hz, hz;

	int64_t cut_wall_ns;
	uint64_t n_cuts;
	uint64_t lost_before[SAMPLE_TYPES]; /* the totals at the last cut */
	GQueue slices;
	GPtrArray *readers;
	struct tally *window; /* NULL between two windows */

	struct limit_log limit_log;
	GMutex counters_lock;
	struct stream_counters counters;
};

struct stream *stream_new(const struct stream_options *options)
{
	struct stream *stream = g_new0(struct stream, 1);

	stream->sources = options->sources;
	stream->sinks = options->sinks;
	stream->input = options->input;
	stream->usual_hz = stream->hz = options->hz;
	stream->readers = g_ptr_array_new();
	g_mutex_init(&stream->counters_lock);
	return stream;
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	g_queue_clear_full(&stream->slices, (GDestroyNotify)slice_free);
	g_ptr_array_unref(stream->readers);
	tally_free(stream->window);
	g_mutex_clear(&stream->counters_lock);
	g_free(stream);
}

void stream_begin(struct stream *stream, int64_t wall_ns)
{
	stream->cut_wall_ns = wall_ns;
	source_set_set_frequency(stream->sources, stream->hz);
}

void stream_set_frequency(struct stream *stream, unsigned int hz)
{
	hz = MAX(hz, stream->usual_hz);
	if (hz == stream->hz)
		return;
	stream->hz = hz;
	source_set_set_frequency(stream->sources, hz);
}

static uint64_t take_losses(struct stream *stream, unsigned int id)
{
	uint64_t before = stream->lost_before[id];

	stream->lost_before[id] = 0;
	for (int cause = 0; cause < LOSS_CAUSES; cause++)
		stream->lost_before[id] += stream->input.control->lost[id][cause];
	return stream->lost_before[id] - before;
}

void stream_cut(struct stream *stream, struct moment at, bool ends_window)
{
	struct slice *slice = g_new0(struct slice, 1);

	slice->serial = ++stream->n_cuts;
	slice->cut = (struct cut){
		.span = { stream->cut_wall_ns, MAX(at.wall_ns, stream->cut_wall_ns) },
		.monotonic_ns = at.monotonic_ns,
		.ends_window = ends_window,
	};
	slice->deadline_ns = at.monotonic_ns + SLICE_TIMEOUT_NS;
	stream->cut_wall_ns = slice->cut.span.to_ns;

	source_set_before_cut(stream->sources, &slice->cut);
	slice->samples = stream->input.cut(stream->input.context, ends_window);
	for (unsigned int id = 0; id < SAMPLE_TYPES; id++)
		slice->lost[id] = take_losses(stream, id);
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

void stream_shorten_deadlines(struct stream *stream, int64_t now_ns)
{
	for (GList *link = stream->slices.head; link; link = link->next) {
		struct slice *slice = link->data;

		slice->deadline_ns = MIN(slice->deadline_ns, now_ns + SLICE_STOP_TIMEOUT_NS);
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

static enum stack_quality quality_of(const struct stack *stack)
{
	const struct frame *root = stack->frames[stack->n_frames - 1];
	const char *marker =
		g_str_equal(root->kind, FRAME_KIND_MARKER) ? root->lines[0].function : "";

	if (g_str_equal(marker, FRAME_BROKEN))
		return STACK_BROKEN;
	return g_str_equal(marker, FRAME_TRUNCATED) ? STACK_TRUNCATED : STACK_COMPLETE;
}

/*
 * A window never has an on-request type, since that covers only some processes for some seconds.
 * `only` is as in a reader, and NULL for a window.
 */
static bool is_wanted(const struct recorded_type *type, const struct recorded_type *only)
{
	return only ? type == only : !type->profile.is_on_request;
}

static void add_samples(struct tally *tally, const struct recorded_type *type,
			const GArray *samples)
{
	for (guint i = 0; i < samples->len; i++)
		tally_add(tally, type->id, &g_array_index(samples, struct sample, i));
}

static bool reader_covers(const struct reader *reader, const struct slice *slice)
{
	return reader->tally && !reader->result && slice->serial >= reader->first_slice &&
	       slice->serial <= reader->last_slice;
}

/* Adds one type of a slice to the window in progress, and to the readers that cover it. */
static void record_type(struct stream *stream, const struct slice *slice,
			const struct recorded_type *type, struct stream_counters *counters)
{
	AUTO(window_unref) struct window *part = slice_digest(slice, &stream->input, type, true);
	bool is_kept = is_wanted(type, NULL);

	for (guint i = 0; i < stream->readers->len; i++) {
		const struct reader *reader = stream->readers->pdata[i];

		if (reader_covers(reader, slice) && is_wanted(type, reader->only))
			add_samples(reader->tally, type, part->samples);
	}
	for (guint i = 0; i < part->samples->len; i++) {
		const struct sample *sample = &g_array_index(part->samples, struct sample, i);

		if (!is_kept || tally_add(stream->window, type->id, sample))
			counters->samples[type->id][quality_of(sample->stack)] += sample->count;
		else
			counters->lost[type->id][LOSS_WINDOW_FULL] += sample->count;
	}
	for (guint i = 0; is_kept && i < part->events->len; i++)
		tally_add_event(stream->window, &g_array_index(part->events, struct event, i));
}

/* This happens once for each slice, so only this counts samples and keeps events. */
static void record_slice(struct stream *stream, const struct slice *slice)
{
	struct stream_counters counters = stream->counters;

	tally_drop_ongoing(stream->window);
	for (const struct recorded_type *const *type = source_set_types(stream->sources); *type;
	     type++)
		record_type(stream, slice, *type, &counters);
	tally_add_losses(stream->window, slice->lost);
	for (guint i = 0; i < stream->readers->len; i++) {
		const struct reader *reader = stream->readers->pdata[i];

		if (reader_covers(reader, slice))
			tally_add_losses(reader->tally, slice->lost);
	}

	counters.usage = stream->input.usage(stream->input.context);
	g_mutex_lock(&stream->counters_lock);
	stream->counters = counters;
	g_mutex_unlock(&stream->counters_lock);

	counters = stream_counters(stream);
	limit_log_update(&stream->limit_log, &counters, slice->cut.monotonic_ns);
}

/* Adds a slice that is not ready to a reader that can wait no longer. */
static void feed_early(struct stream *stream, struct reader *reader, const struct slice *slice)
{
	if (!reader_covers(reader, slice))
		return;
	for (const struct recorded_type *const *type = source_set_types(stream->sources); *type;
	     type++) {
		if (!is_wanted(*type, reader->only))
			continue;

		AUTO(window_unref)
		struct window *part = slice_digest(slice, &stream->input, *type, false);

		add_samples(reader->tally, *type, part->samples);
	}
	tally_add_losses(reader->tally, slice->lost);
}

/* Lists the types that a window holds, whether or not they have samples in it. */
static void list_types(const struct stream *stream, const struct tally *tally,
		       const struct recorded_type *only, unsigned int hz, struct window *window)
{
	for (const struct recorded_type *const *type = source_set_types(stream->sources); *type;
	     type++) {
		struct window_type listed = {
			.name = (*type)->profile.name,
			.period = (*type)->profile.is_periodic ? NS_PER_SECOND / hz : 0,
			.lost = tally_lost(tally, (*type)->id),
		};

		if (is_wanted(*type, only))
			g_array_append_val(window->types, listed);
	}
}

/* Reads the slices that are not ready as they stand. They go on waiting, for the sinks' sake. */
static void answer_reader(struct stream *stream, struct reader *reader)
{
	const struct slice *next = g_queue_peek_head(&stream->slices);

	if (!reader->tally)
		reader->tally = stream->window ? tally_copy(stream->window) :
						 tally_new(next->cut.span.from_ns);
	for (GList *link = stream->slices.head; link; link = link->next)
		feed_early(stream, reader, link->data);
	reader->result = tally_window(reader->tally, reader->end_wall_ns);
	source_set_name_pods(stream->sources, reader->result);
	list_types(stream, reader->tally, reader->only, MAX(stream->usual_hz, reader->hz),
		   reader->result);
}

/* Returns the earliest deadline of the readers that still wait. */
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

static void end_window(struct stream *stream, int64_t wall_ns)
{
	AUTO(window_unref) struct window *window = tally_window(stream->window, wall_ns);

	__atomic_fetch_add(&stream->input.control->limits_reached[LIMIT_SPANS],
			   tally_lost_ids(stream->window, window), __ATOMIC_RELAXED);
	source_set_name_pods(stream->sources, window);
	list_types(stream, stream->window, NULL, stream->usual_hz, window);
	g_clear_pointer(&stream->window, tally_free);
	source_set_end_window(stream->sources, window);
	if (!span_empty(window_span(window)))
		sink_set_pass_on(stream->sinks, NULL, window);
}

static void pass_on(struct stream *stream, const struct slice *slice)
{
	if (!stream->window)
		stream->window = tally_new(slice->cut.span.from_ns);
	record_slice(stream, slice);
	if (slice->cut.ends_window)
		end_window(stream, slice->cut.span.to_ns);
}

int64_t stream_advance(struct stream *stream, int64_t now_ns)
{
	struct slice *slice;

	while ((slice = g_queue_peek_head(&stream->slices))) {
		if (!slice_is_ready(slice, &stream->input) && now_ns < slice->deadline_ns) {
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
	const struct control *control = stream->input.control;
	struct stream_counters counters = stream->counters;

	for (unsigned int id = 0; id < SAMPLE_TYPES; id++)
		for (int cause = 0; cause < LOSS_CAUSES; cause++)
			counters.lost[id][cause] +=
				__atomic_load_n(&control->lost[id][cause], __ATOMIC_RELAXED);
	for (int limit = 0; limit < LIMITS; limit++)
		counters.limits[limit] =
			__atomic_load_n(&control->limits_reached[limit], __ATOMIC_RELAXED);
	return counters;
}
