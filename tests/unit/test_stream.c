/* The stream between made-up sources and sinks, with scripted samples and a scripted clock. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "exporter/recorder/stream.h"

#define SECONDS(n) ((int64_t)(n)*NS_PER_SECOND)
/* The script's times are seconds on the monotonic clock. The wall clock is this far ahead. */
#define WALL(n) SECONDS(1000 + (n))
#define HZ 20

static const struct profile_type ticks_type = { .name = "ticks", .is_periodic = true };
static const struct profile_type opens_type = { .name = "opens", .is_on_request = true };
static const struct profile_type absent_type = { .name = "absent" };

/* It is global because `open` takes no argument of the test. */
static struct {
	struct source_set *sources;
	struct sink_set *sinks;
	struct stream *stream;
	struct control control;
	GArray *pending;	   /* the raw samples that the next cut will take */
	unsigned int ticks, opens; /* type ids */

	/* What the made-up source has been told. */
	GString *calls;
	uint64_t found_at_cut; /* the samples that it adds before each cut */

	/* The windows that each sink has got. */
	GPtrArray *first, *second, *follower;
} world;

/* The input. A trace holds its final stack all along, but gives it only once it is ready. */

static void raw_clear(gpointer data)
{
	struct raw_sample *raw = data;

	labels_unref(raw->labels);
	trace_unref(raw->trace);
}

static GArray *raw_samples(void)
{
	GArray *samples = g_array_new(false, false, sizeof(struct raw_sample));

	g_array_set_clear_func(samples, raw_clear);
	return samples;
}

static struct stack *stack_of(const char *function)
{
	struct frame *frame = frame_new_marker(function);

	return stack_new(&frame, 1);
}

/* Returns the trace, which its slice owns. */
static struct trace *add(unsigned int type, const char *function, uint64_t count)
{
	struct raw_sample raw = {
		.type = source_set_type(world.sources, type)->profile.name,
		.labels = LABELS_NEW({ LABEL_CGROUP, "/app" }),
		.origin.type = type,
		.trace = trace_new(type),
		.count = { .samples = count, .value = count },
	};

	raw.trace->status = UNWIND_COMPLETE;
	raw.trace->stack = stack_of(function);
	g_array_append_val(world.pending, raw);
	return raw.trace;
}

static struct trace *add_unready(const char *function, uint64_t count)
{
	struct trace *trace = add(world.ticks, function, count);

	trace->status = UNWIND_GOING;
	return trace;
}

static GArray *input_cut(void *context G_GNUC_UNUSED, bool ends_window G_GNUC_UNUSED)
{
	GArray *taken = world.pending;

	world.pending = raw_samples();
	return taken;
}

static bool input_is_ready(void *context G_GNUC_UNUSED, struct trace *trace)
{
	return trace->status != UNWIND_GOING;
}

static struct stack *input_symbolize(void *context, struct trace *trace)
{
	return input_is_ready(context, trace) ? stack_ref(trace->stack) : stack_of(FRAME_BROKEN);
}

static struct input_usage input_usage(void *context G_GNUC_UNUSED)
{
	return (struct input_usage){ .probe_bytes = 4096 };
}

/* The sources. */

static int open_ticks(struct source_context *context, void **ret_state,
		      struct error *err G_GNUC_UNUSED)
{
	world.ticks = source_add_type(context, &ticks_type);
	*ret_state = world.calls;
	return 0;
}

static void set_frequency(void *calls, unsigned int hz)
{
	g_string_append_printf(calls, "hz=%u ", hz);
}

static void before_cut(void *calls, const struct cut *cut)
{
	g_string_append(calls, cut->ends_window ? "last-cut " : "cut ");
	if (world.found_at_cut)
		add(world.ticks, "found", world.found_at_cut);
}

/* A hundred samples of one stack in one slice are an event. */
static void digest(void *calls G_GNUC_UNUSED, const struct digest *digest)
{
	for (guint i = 0; i < digest->inputs->len; i++) {
		const struct digest_input *input =
			&g_array_index(digest->inputs, struct digest_input, i);
		const struct raw_sample *raw = input->raw;
		struct sample sample = {
			raw->type,	    labels_ref(raw->labels), stack_ref(input->stack),
			raw->count.samples, raw->count.value,	     .cpu = raw->origin.cpu
		};

		g_array_append_val(digest->result->samples, sample);
		if (sample.count < 100)
			continue;

		struct event event = {
			.type = sample.type,
			.end_ns = digest->cut->span.to_ns,
			.duration_ns = sample.value,
			.labels = labels_ref(sample.labels),
			.stack = stack_ref(sample.stack),
		};

		g_array_append_val(digest->result->events, event);
	}
}

static void end_window(void *calls, const struct window *window)
{
	g_string_append_printf(calls, "window=%u ", window->samples->len);
}

static const struct source ticks_source = {
	.open = open_ticks,
	.set_frequency = set_frequency,
	.before_cut = before_cut,
	.digest = digest,
	.end_window = end_window,
};

static int open_opens(struct source_context *context, void **ret_state G_GNUC_UNUSED,
		      struct error *err G_GNUC_UNUSED)
{
	assert_true(source_is_recorded(context, &ticks_type));
	assert_false(source_is_recorded(context, &absent_type));
	world.opens = source_add_type(context, &opens_type);
	return 0;
}

static const struct source opens_source = { .open = open_opens, .digest = digest };

static int open_absent(struct source_context *context, void **ret_state, struct error *err)
{
	source_add_type(context, &absent_type);
	*ret_state = world.calls;
	return error_set(err, -EOPNOTSUPP, "this host lacks it");
}

/* Its hooks would show up in `calls` if they ran. */
static const struct source absent_source = {
	.open = open_absent,
	.set_frequency = set_frequency,
	.before_cut = before_cut,
	.end_window = end_window,
};

/* The sinks. */

static int open_sink(struct sink_set *set G_GNUC_UNUSED, const struct config *config G_GNUC_UNUSED,
		     void **ret_state, struct error *err G_GNUC_UNUSED)
{
	*ret_state = g_ptr_array_new_with_free_func((GDestroyNotify)window_unref);
	return 0;
}

static void add_window(void *windows, struct window *window)
{
	g_ptr_array_add(windows, window_ref(window));
}

static void close_sink(void *windows)
{
	g_ptr_array_unref(windows);
}

static const struct sink first_sink = { .open = open_sink,
					.add_window = add_window,
					.close = close_sink };
static const struct sink second_sink = { .open = open_sink,
					 .add_window = add_window,
					 .close = close_sink };
static const struct sink follower_sink = {
	.follows = &first_sink, .open = open_sink, .add_window = add_window, .close = close_sink
};

static int set_up(void **state G_GNUC_UNUSED)
{
	static const struct source *const sources[] = { &absent_source, &ticks_source,
							&opens_source, NULL };
	static const struct sink *const sinks[] = { &first_sink, &second_sink, &follower_sink,
						    NULL };

	memset(&world, 0, sizeof(world));
	world.pending = raw_samples();
	world.calls = g_string_new(NULL);
	world.sources = source_set_new(sources, NULL);
	source_set_start(world.sources);
	assert_int_equal(sink_set_new(sinks, NULL, &world.sinks, &(struct error){}), 0);
	world.first = sink_set_state(world.sinks, &first_sink);
	world.second = sink_set_state(world.sinks, &second_sink);
	world.follower = sink_set_state(world.sinks, &follower_sink);
	world.stream = stream_new(&(struct stream_options){
		.sources = world.sources,
		.sinks = world.sinks,
		.input = { input_cut, input_is_ready, input_symbolize, input_usage,
			   .control = &world.control },
		.hz = HZ,
	});
	stream_begin(world.stream, WALL(0));
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	stream_free(world.stream);
	sink_set_free(world.sinks);
	source_set_free(world.sources);
	g_array_unref(world.pending);
	g_string_free(world.calls, true);
	return 0;
}

/* The script. */

static void cut(int at)
{
	stream_cut(world.stream, (struct moment){ WALL(at), SECONDS(at) }, false);
}

static void cut_window(int at)
{
	stream_cut(world.stream, (struct moment){ WALL(at), SECONDS(at) }, true);
	stream_begin(world.stream, WALL(at));
}

static int64_t advance(int at)
{
	return stream_advance(world.stream, SECONDS(at));
}

static struct window *window_at(guint index)
{
	assert_true(index < world.first->len);
	return world.first->pdata[index];
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* `samples` is like "ticks:a=1 ticks:b=2", in alphabetical order. */
static void assert_window(const struct window *window, int from, int to, const char *samples)
{
	assert_non_null(window);

	g_auto(GStrv) texts = g_new0(char *, window->samples->len + 1);

	for (guint i = 0; i < window->samples->len; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);

		texts[i] = g_strdup_printf("%s:%s=%u", sample->type,
					   sample->stack->frames[0]->lines[0].function,
					   (unsigned int)sample->count);
	}
	qsort(texts, window->samples->len, sizeof(*texts), compare_texts);

	g_autofree char *joined = g_strjoinv(" ", texts);

	assert_string_equal(joined, samples);
	assert_int_equal(window->start_ns, WALL(from));
	assert_int_equal(window->end_ns, WALL(to));
}

static void assert_only_type(const struct window *window, const char *name, uint64_t period,
			     uint64_t lost)
{
	const struct window_type *type = (void *)window->types->data;

	assert_int_equal(window->types->len, 1);
	assert_string_equal(type->name, name);
	assert_int_equal(type->period, period);
	assert_int_equal(type->lost, lost);
}

static void remove_reader(struct reader *reader)
{
	stream_remove_reader(world.stream, reader);
	window_unref(reader->result);
}

UNIT_TEST(a_window_is_the_sum_of_its_slices)
{
	add(world.ticks, "a", 1);
	cut(3);
	add(world.ticks, "a", 2);
	add(world.ticks, "b", 4);
	assert_int_equal(advance(3), INT64_MAX);
	assert_int_equal(world.first->len, 0);

	cut_window(10);
	add(world.ticks, "a", 8);
	cut_window(20);
	advance(20);
	assert_int_equal(world.first->len, 2);
	assert_window(window_at(0), 0, 10, "ticks:a=3 ticks:b=4");
	assert_window(window_at(1), 10, 20, "ticks:a=8");
	assert_only_type(window_at(0), "ticks", NS_PER_SECOND / HZ, 0);
	assert_int_equal(stream_counters(world.stream).usage.probe_bytes, 4096);
}

UNIT_TEST(no_sink_gets_a_window_that_the_clock_made_empty)
{
	stream_cut(world.stream, (struct moment){ WALL(-5), SECONDS(1) }, true);
	stream_begin(world.stream, WALL(-5));
	cut_window(10);
	advance(10);
	assert_int_equal(world.first->len, 1);
	assert_window(window_at(0), -5, 10, "");
}

UNIT_TEST(a_slice_waits_for_its_stacks_and_holds_back_later_ones)
{
	struct trace *slow = add_unready(FRAME_TRUNCATED, 1);

	cut_window(10);
	add(world.ticks, "quick", 1);
	cut_window(12);
	assert_int_equal(advance(19), SECONDS(10) + SLICE_TIMEOUT_NS);
	assert_int_equal(world.first->len, 0);

	slow->status = UNWIND_TRUNCATED;
	assert_int_equal(advance(19), INT64_MAX);
	assert_window(window_at(0), 0, 10, "ticks:[truncated]=1");
	assert_window(window_at(1), 10, 12, "ticks:quick=1");

	struct stream_counters counters = stream_counters(world.stream);

	assert_int_equal(counters.samples[world.ticks][STACK_TRUNCATED], 1);
	assert_int_equal(counters.samples[world.ticks][STACK_COMPLETE], 1);
}

UNIT_TEST(an_overdue_slice_is_passed_on_as_it_stands)
{
	int64_t deadline_ns = SECONDS(10) + SLICE_TIMEOUT_NS;

	add_unready("never", 5);
	cut_window(10);
	assert_int_equal(stream_advance(world.stream, deadline_ns - 1), deadline_ns);
	assert_int_equal(stream_advance(world.stream, deadline_ns), INT64_MAX);
	assert_window(window_at(0), 0, 10, "ticks:[broken]=5");
	assert_int_equal(stream_counters(world.stream).samples[world.ticks][STACK_BROKEN], 5);
}

UNIT_TEST(stopping_shortens_a_wait_and_never_lengthens_it)
{
	add_unready("never", 1);
	cut_window(10);
	stream_shorten_deadlines(world.stream, SECONDS(11));
	assert_int_equal(advance(11), SECONDS(11) + SLICE_STOP_TIMEOUT_NS);
	stream_shorten_deadlines(world.stream, SECONDS(12));
	assert_int_equal(advance(12), SECONDS(11) + SLICE_STOP_TIMEOUT_NS);
}

UNIT_TEST(a_live_reader_gets_its_own_slices_across_windows)
{
	struct reader reader = { .hz = 100 };

	add(world.ticks, "before", 1);
	cut(8);
	stream_add_reader(world.stream, &reader, true);
	add(world.ticks, "during", 2);
	cut_window(10);
	advance(10);
	assert_null(reader.result);

	add(world.ticks, "during", 4);
	cut(13);
	stream_end_reader(world.stream, &reader, SECONDS(15));
	add(world.ticks, "after", 8);
	cut_window(14);
	advance(14);
	assert_window(reader.result, 8, 13, "ticks:during=6");
	assert_only_type(reader.result, "ticks", NS_PER_SECOND / 100, 0);
	assert_window(window_at(0), 0, 10, "ticks:before=1 ticks:during=2");
	assert_window(window_at(1), 10, 14, "ticks:after=8 ticks:during=4");
	remove_reader(&reader);
}

UNIT_TEST(a_recent_reader_gets_the_window_in_progress)
{
	struct reader reader = { 0 };

	add(world.ticks, "old", 1);
	cut_window(10);
	add(world.ticks, "new", 2);
	cut(12);
	advance(12);
	add(world.ticks, "new", 4);
	cut(15);
	stream_add_reader(world.stream, &reader, false);
	stream_end_reader(world.stream, &reader, SECONDS(19));
	advance(15);
	assert_window(reader.result, 10, 15, "ticks:new=6");
	remove_reader(&reader);

	cut_window(20);
	advance(20);
	assert_window(window_at(1), 10, 20, "ticks:new=6");
}

UNIT_TEST(a_reader_that_cannot_wait_does_not_spoil_the_window)
{
	struct trace *slow = add_unready("slow", 3);
	struct reader reader = { 0 };

	cut(5);
	stream_add_reader(world.stream, &reader, false);
	stream_end_reader(world.stream, &reader, SECONDS(7));
	assert_int_equal(advance(6), SECONDS(7));
	assert_null(reader.result);
	assert_int_equal(advance(7), SECONDS(5) + SLICE_TIMEOUT_NS);
	assert_window(reader.result, 0, 5, "ticks:[broken]=3");
	remove_reader(&reader);

	slow->status = UNWIND_COMPLETE;
	cut_window(10);
	advance(10);
	assert_window(window_at(0), 0, 10, "ticks:slow=3");
	assert_int_equal(stream_counters(world.stream).samples[world.ticks][STACK_COMPLETE], 3);
}

UNIT_TEST(each_loss_is_in_the_slice_in_which_it_happened)
{
	uint64_t period = NS_PER_SECOND / HZ;
	struct reader reader = { 0 };

	world.control.lost[world.ticks][LOSS_PROBE_MISSED] += 1;
	cut(4);
	stream_add_reader(world.stream, &reader, true);
	world.control.lost[world.ticks][LOSS_PROBE_MISSED] += 2;
	world.control.lost[world.ticks][LOSS_TASK_STATE] += 4;
	world.control.lost[world.opens][LOSS_TASK_STATE] += 8;
	cut_window(10);
	stream_end_reader(world.stream, &reader, SECONDS(12));
	cut_window(20);
	advance(20);

	assert_only_type(reader.result, "ticks", period, 6);
	assert_only_type(window_at(0), "ticks", period, 7);
	assert_only_type(window_at(1), "ticks", period, 0);
	assert_int_equal(stream_counters(world.stream).lost[world.ticks][LOSS_PROBE_MISSED], 3);
	remove_reader(&reader);
}

UNIT_TEST(a_full_window_counts_what_it_cannot_hold)
{
	for (int i = 0; i < TALLY_MAX_SAMPLES + 2; i++) {
		add(world.ticks, (char[]){ 'a' + i % 4, 0 }, 1);
		g_array_index(world.pending, struct raw_sample, i).origin.cpu = i / 4;
	}
	cut_window(10);
	advance(10);

	struct stream_counters counters = stream_counters(world.stream);

	assert_int_equal(window_at(0)->samples->len, TALLY_MAX_SAMPLES);
	assert_only_type(window_at(0), "ticks", NS_PER_SECOND / HZ, 2);
	assert_int_equal(counters.lost[world.ticks][LOSS_WINDOW_FULL], 2);
	assert_int_equal(counters.samples[world.ticks][STACK_COMPLETE], TALLY_MAX_SAMPLES);
}

UNIT_TEST(an_on_request_type_reaches_only_its_reader)
{
	struct reader asker = { .only = source_set_type(world.sources, world.opens) };
	struct reader other = { 0 };

	stream_add_reader(world.stream, &asker, true);
	stream_add_reader(world.stream, &other, true);
	add(world.ticks, "spin", 1);
	add(world.opens, "open", 200);
	world.control.lost[world.opens][LOSS_TASK_STATE] = 4;
	cut_window(10);
	stream_end_reader(world.stream, &asker, SECONDS(12));
	stream_end_reader(world.stream, &other, SECONDS(12));
	advance(10);

	assert_window(asker.result, 0, 10, "opens:open=200");
	assert_only_type(asker.result, "opens", 0, 4);
	assert_window(other.result, 0, 10, "ticks:spin=1");
	assert_window(window_at(0), 0, 10, "ticks:spin=1");
	assert_int_equal(window_at(0)->events->len, 0);
	assert_int_equal(stream_counters(world.stream).samples[world.opens][STACK_COMPLETE], 200);
	remove_reader(&asker);
	remove_reader(&other);
}

UNIT_TEST(the_stream_calls_the_hooks_of_open_sources_in_order)
{
	world.found_at_cut = 1;
	stream_set_frequency(world.stream, 99);
	stream_set_frequency(world.stream, 99);
	cut(5);
	stream_set_frequency(world.stream, 1);
	cut_window(10);
	advance(10);
	assert_string_equal(world.calls->str, "hz=20 hz=99 cut hz=20 last-cut hz=20 window=1 ");
	assert_window(window_at(0), 0, 10, "ticks:found=2");
}

UNIT_TEST(a_source_makes_events_of_its_samples)
{
	add(world.ticks, "short", 99);
	add(world.ticks, "long", 100);
	cut(4);
	add(world.ticks, "longer", 300);
	cut_window(10);
	advance(10);

	const struct event *events = (void *)window_at(0)->events->data;

	assert_int_equal(window_at(0)->events->len, 2);
	assert_int_equal(events[0].duration_ns, 300);
	assert_string_equal(events[1].stack->frames[0]->lines[0].function, "long");
	assert_int_equal(events[1].end_ns, WALL(4));
}

UNIT_TEST(every_sink_gets_a_window_and_a_follower_only_once_it_is_passed_on)
{
	cut_window(10);
	advance(10);
	assert_int_equal(world.second->len, 1);
	assert_ptr_equal(world.second->pdata[0], window_at(0));
	assert_int_equal(world.follower->len, 0);

	sink_set_pass_on(world.sinks, &second_sink, window_at(0));
	assert_int_equal(world.follower->len, 0);
	sink_set_pass_on(world.sinks, &first_sink, window_at(0));
	assert_int_equal(world.follower->len, 1);
	assert_int_equal(world.second->len, 1);
}

#define STREAM_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STREAM_TEST(a_window_is_the_sum_of_its_slices),
		STREAM_TEST(no_sink_gets_a_window_that_the_clock_made_empty),
		STREAM_TEST(a_slice_waits_for_its_stacks_and_holds_back_later_ones),
		STREAM_TEST(an_overdue_slice_is_passed_on_as_it_stands),
		STREAM_TEST(stopping_shortens_a_wait_and_never_lengthens_it),
		STREAM_TEST(a_live_reader_gets_its_own_slices_across_windows),
		STREAM_TEST(a_recent_reader_gets_the_window_in_progress),
		STREAM_TEST(a_reader_that_cannot_wait_does_not_spoil_the_window),
		STREAM_TEST(each_loss_is_in_the_slice_in_which_it_happened),
		STREAM_TEST(a_full_window_counts_what_it_cannot_hold),
		STREAM_TEST(an_on_request_type_reaches_only_its_reader),
		STREAM_TEST(the_stream_calls_the_hooks_of_open_sources_in_order),
		STREAM_TEST(a_source_makes_events_of_its_samples),
		STREAM_TEST(every_sink_gets_a_window_and_a_follower_only_once_it_is_passed_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
