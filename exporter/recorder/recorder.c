/* The recorder's thread: it decides when the stream is cut, and serves other threads' requests. */
#include "exporter/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "exporter/base/clock.h"
#include "exporter/recorder/internal.h"

/* How long a request waits for stacks that are still being unwound or symbolized. */
#define LIVE_TIMEOUT_NS (2 * NS_PER_SECOND)
#define RECENT_TIMEOUT_NS (4 * NS_PER_SECOND)

#define ABANDON_CHECK_US (G_TIME_SPAN_SECOND / 4)

/* A request lives on its caller's stack, and the caller waits until it is `done`. */
struct request {
	struct reader reader;
	bool begun;
	int64_t duration_ns; /* 0 for the window in progress */
	int64_t end_ns;	     /* INT64_MAX until it has begun, and once it has ended */
	/* Under the lock. */
	bool abandoned, is_cut_short, done;
};

struct recorder {
	struct recorder_options options;
	int wake_fd; /* borrowed from the sources */
	/* Set only if the recorder is running. */
	struct stacks *stacks;
	struct input input;
	struct stream *stream;

	GThread *thread;
	struct window_clock clock;
	GPtrArray *active; /* requests */

	GMutex lock;
	GCond request_done;
	GPtrArray *arrived; /* requests */
	bool running, stopping;
};

struct recorder *recorder_new(const struct recorder_options *options)
{
	struct recorder *recorder = g_new0(struct recorder, 1);

	recorder->options = *options;
	recorder->wake_fd = source_set_wake_fd(options->sources);
	recorder->active = g_ptr_array_new();
	recorder->arrived = g_ptr_array_new();
	g_mutex_init(&recorder->lock);
	g_cond_init(&recorder->request_done);
	return recorder;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	recorder_stop(recorder);
	stream_free(recorder->stream);
	kernel_input_clear(&recorder->input);
	g_ptr_array_unref(recorder->active);
	g_ptr_array_unref(recorder->arrived);
	g_mutex_clear(&recorder->lock);
	g_cond_clear(&recorder->request_done);
	g_free(recorder);
}

struct source_set *recorder_sources(struct recorder *recorder)
{
	return recorder->options.sources;
}

struct stream *recorder_stream(struct recorder *recorder)
{
	return recorder->stream;
}

bool recorder_is_running(struct recorder *recorder)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);

	return recorder->running;
}

/* Ends with NULL, and is empty until the recorder runs. */
static const struct recorded_type *const *recorded_types(struct recorder *recorder)
{
	static const struct recorded_type *const none = NULL;

	return recorder_is_running(recorder) ? source_set_types(recorder->options.sources) : &none;
}

static const struct recorded_type *find_type(struct recorder *recorder, const char *name)
{
	const struct recorded_type *const *type = recorded_types(recorder);

	while (*type && !g_str_equal((*type)->profile.name, name))
		type++;
	return *type;
}

const char **recorder_types(struct recorder *recorder)
{
	const char **names = g_new0(const char *, SAMPLE_TYPES + 1), **next = names;

	for (const struct recorded_type *const *type = recorded_types(recorder); *type; type++)
		*next++ = (*type)->profile.name;
	return names;
}

bool recorder_has_type(struct recorder *recorder, const struct profile_type *type)
{
	for (size_t i = 0; i < profile_type_n_parts(type); i++)
		if (!find_type(recorder, profile_type_part(type, i)))
			return false;
	return true;
}

static struct moment moment_now(void)
{
	return (struct moment){ clock_wall_ns(), clock_monotonic_ns() };
}

/* Accepts new requests and releases those that are over. Returns false when it is time to stop. */
static bool exchange_requests(struct recorder *recorder, bool cancel_all)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);

	while (recorder->arrived->len)
		g_ptr_array_add(recorder->active, g_ptr_array_steal_index(recorder->arrived, 0));

	for (guint i = recorder->active->len; i--;) {
		struct request *request = recorder->active->pdata[i];

		if (request->is_cut_short && request->end_ns != INT64_MAX)
			request->end_ns = 0;
		if (!request->reader.result && !request->abandoned && !cancel_all)
			continue;
		stream_remove_reader(recorder->stream, &request->reader);
		g_ptr_array_remove_index_fast(recorder->active, i);
		request->done = true;
		g_cond_broadcast(&recorder->request_done);
	}
	return !recorder->stopping;
}

/* The highest frequency that a request wants after this moment. */
static unsigned int wanted_frequency(const struct recorder *recorder, int64_t now_ns)
{
	unsigned int hz = 0;

	for (guint i = 0; i < recorder->active->len; i++) {
		const struct request *request = recorder->active->pdata[i];

		if (!request->begun || (request->end_ns > now_ns && request->end_ns < INT64_MAX))
			hz = MAX(hz, request->reader.hz);
	}
	return hz;
}

static bool request_is_due(const struct request *request, int64_t now_ns)
{
	return !request->begun || request->end_ns <= now_ns;
}

/* One cut serves all the requests that begin or end now. */
static void cut_for_requests(struct recorder *recorder, struct moment now)
{
	bool cut = false;

	stream_set_frequency(recorder->stream, wanted_frequency(recorder, now.monotonic_ns));
	for (guint i = 0; i < recorder->active->len; i++) {
		struct request *request = recorder->active->pdata[i];

		if (!request_is_due(request, now.monotonic_ns))
			continue;
		if (!cut)
			stream_cut(recorder->stream, now, false);
		cut = true;

		if (!request->begun) {
			stream_add_reader(recorder->stream, &request->reader, request->duration_ns);
			request->begun = true;
			request->end_ns = now.monotonic_ns + request->duration_ns;
		}
		if (request->end_ns <= now.monotonic_ns) {
			stream_end_reader(recorder->stream, &request->reader,
					  now.monotonic_ns + (request->duration_ns ?
								      LIVE_TIMEOUT_NS :
								      RECENT_TIMEOUT_NS));
			request->end_ns = INT64_MAX;
		}
	}
}

/* Returns whether a window ended. */
static bool cut_for_window(struct recorder *recorder, struct moment now)
{
	int64_t end_ns, start_ns;

	if (!window_clock_advance(&recorder->clock, now, &end_ns, &start_ns))
		return false;
	stream_cut(recorder->stream, (struct moment){ end_ns, now.monotonic_ns }, true);
	stream_begin(recorder->stream, start_ns);
	return true;
}

static void wait_for_work(struct recorder *recorder, int64_t deadline_ns)
{
	struct pollfd fds[] = {
		{ .fd = recorder->wake_fd, .events = POLLIN },
		{ .fd = stacks_poll_fd(recorder->stacks), .events = POLLIN },
	};
	int64_t left_ns =
		MIN(deadline_ns, stacks_deadline(recorder->stacks)) - clock_monotonic_ns();
	eventfd_t raised;

	if (left_ns > 0)
		ppoll(fds, G_N_ELEMENTS(fds),
		      &(struct timespec){ left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND }, NULL);
	eventfd_read(recorder->wake_fd, &raised);
	stacks_progress(recorder->stacks);
}

/* Returns when there will next be something to do. */
static int64_t step(struct recorder *recorder)
{
	struct moment now = moment_now();

	source_set_progress(recorder->options.sources, now.monotonic_ns);
	/* A cut takes a while, so read the clock again before cutting for the requests. */
	while (cut_for_window(recorder, now))
		now = moment_now();
	cut_for_requests(recorder, now);

	int64_t deadline_ns = stream_advance(recorder->stream, clock_monotonic_ns());

	deadline_ns = MIN(deadline_ns, window_clock_deadline(&recorder->clock));
	for (guint i = 0; i < recorder->active->len; i++) {
		const struct request *request = recorder->active->pdata[i];

		deadline_ns = MIN(deadline_ns, request->reader.result ? 0 : request->end_ns);
	}
	return deadline_ns;
}

static void flush(struct recorder *recorder)
{
	struct moment now = moment_now();
	int64_t deadline_ns;

	cut_for_window(recorder, now);
	stream_cut(recorder->stream, now, true);
	stream_shorten_deadlines(recorder->stream, clock_monotonic_ns());
	while ((deadline_ns = stream_advance(recorder->stream, clock_monotonic_ns())) != INT64_MAX)
		wait_for_work(recorder, deadline_ns);
}

static gpointer recorder_main(gpointer data)
{
	struct recorder *recorder = data;

	while (exchange_requests(recorder, false))
		wait_for_work(recorder, step(recorder));
	exchange_requests(recorder, true);
	flush(recorder);
	return NULL;
}

void recorder_start(struct recorder *recorder)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);
	const struct recorder_options *options = &recorder->options;

	source_set_start(options->sources);
	recorder->stacks = source_set_stacks(options->sources);
	if (!recorder->stacks)
		return;
	recorder->input = kernel_input_new(recorder->stacks);
	recorder->stream = stream_new(&(struct stream_options){
		.sources = options->sources,
		.sinks = options->sinks,
		.input = recorder->input,
		.hz = options->hz,
	});

	struct moment now = moment_now();

	window_clock_start(&recorder->clock, options->window_ns, now);
	stream_begin(recorder->stream, now.wall_ns);
	recorder->running = true;
	recorder->thread = g_thread_new("recorder", recorder_main, recorder);
}

void recorder_stop(struct recorder *recorder)
{
	g_mutex_lock(&recorder->lock);
	recorder->stopping = true;
	g_mutex_unlock(&recorder->lock);

	eventfd_write(recorder->wake_fd, 1);
	g_clear_pointer(&recorder->thread, g_thread_join);
}

static bool is_abandoned(const struct live_request *live)
{
	return live->abandoned && live->abandoned(live->context);
}

static int await_window(struct recorder *recorder, const struct live_request *live,
			const struct recorded_type *only, void *session, struct window **ret)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);
	struct request request = {
		.reader = { .hz = only ? 0 : live->terms.hz, .only = only },
		.duration_ns = live->terms.duration_ns,
		.end_ns = INT64_MAX,
	};

	if (!recorder->running || recorder->stopping)
		return recorder->stopping ? -ECANCELED : -ENODATA;

	g_ptr_array_add(recorder->arrived, &request);
	eventfd_write(recorder->wake_fd, 1);
	while (!request.done) {
		g_cond_wait_until(&recorder->request_done, &recorder->lock,
				  g_get_monotonic_time() + ABANDON_CHECK_US);
		if (is_abandoned(live))
			request.abandoned = true;
		else if (only && only->source->request.has_stopped(session))
			request.is_cut_short = true;
		else
			continue;
		eventfd_write(recorder->wake_fd, 1);
	}
	*ret = request.reader.result;
	return *ret ? 0 : -ECANCELED;
}

static bool is_stopping(struct recorder *recorder)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);

	return recorder->stopping;
}

static int await_session(struct recorder *recorder, const struct live_request *live,
			 const struct recorded_type *type, void *session, struct window **ret)
{
	int r;

	while ((r = type->source->request.await(session, live->err)) == 0)
		if (is_stopping(recorder) || is_abandoned(live))
			return -ECANCELED;
	return r < 0 ? r : await_window(recorder, live, type, session, ret);
}

int recorder_live(struct recorder *recorder, const struct live_request *live, struct window **ret)
{
	const struct selection *selection = live->terms.selection;

	if (!selection || !selection->type.is_on_request)
		return await_window(recorder, live, NULL, NULL, ret);

	const struct recorded_type *type = find_type(recorder, selection->type.name);
	void *session;

	if (!type)
		return -ENODATA;

	const struct request_hooks *hooks = &type->source->request;
	int r = hooks->begin(type->state, &live->terms, &session, live->err);

	if (r < 0)
		return r;
	r = await_session(recorder, live, type, session, ret);
	*live->ret_remark = hooks->end(session, r == 0 ? *ret : NULL);
	return r;
}

int recorder_recent(struct recorder *recorder, struct window **ret)
{
	return recorder_live(recorder, &(struct live_request){}, ret);
}
