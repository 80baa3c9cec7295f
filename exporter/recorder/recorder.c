/* The recorder's thread: it decides when the stream is cut, and serves other threads' requests. */
#include "exporter/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "exporter/base/clock.h"
#include "exporter/recorder/internal.h"
#include "exporter/recorder/window_clock.h"
#include "exporter/sources/alloc/alloc.h"

/* How long a request waits for tables and names that are still being looked up. */
#define LIVE_PATIENCE_NS (2 * NS_PER_SECOND)
#define RECENT_PATIENCE_NS (4 * NS_PER_SECOND)

#define ABANDON_CHECK_US (G_TIME_SPAN_SECOND / 4)

/* Lies on the stack of the thread that asked, which waits until `done`. */
struct request {
	struct reader reader;
	int64_t duration_ns; /* 0 for the window in progress */
	int64_t end_ns;	     /* INT64_MAX until it has begun, and once it has ended */
	bool begun;
	/* Under the lock. */
	bool abandoned, done;
};

struct recorder {
	struct recorder_options options;
	int wake_fd;
	/* All NULL until a collector has asked for them. */
	struct stacks *stacks;
	struct stream *stream;
	struct alloc_gate *alloc_gate;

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
	recorder->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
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
	alloc_gate_free(recorder->alloc_gate);
	stream_free(recorder->stream);
	stacks_free(recorder->stacks);
	fd_clear(&recorder->wake_fd);
	g_ptr_array_unref(recorder->active);
	g_ptr_array_unref(recorder->arrived);
	g_mutex_clear(&recorder->lock);
	g_cond_clear(&recorder->request_done);
	g_free(recorder);
}

int recorder_load(struct recorder *recorder, struct error *err)
{
	if (recorder->stacks)
		return 0;

	int r = stacks_new(recorder->options.host, recorder->wake_fd, &recorder->stacks, err);

	if (r < 0)
		return r;
	recorder->stream = stream_new(&recorder->options, recorder->stacks);
	recorder->alloc_gate =
		alloc_gate_new(recorder->options.host, stacks_probes(recorder->stacks));
	return 0;
}

struct stacks *recorder_stacks(struct recorder *recorder)
{
	return recorder->stacks;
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

const char **recorder_types(struct recorder *recorder)
{
	const char **names = g_new0(const char *, SAMPLE_TYPES + 1), **next = names;
	bool running = recorder_is_running(recorder);

	for (int type = 0; running && type < SAMPLE_TYPES; type++)
		if ((*next = stream_type_name(recorder->stream, type)))
			next++;
	return names;
}

bool recorder_has_type(struct recorder *recorder, const struct profile_type *type)
{
	g_autofree const char **names = recorder_types(recorder);

	for (size_t i = 0; i < profile_type_n_parts(type); i++)
		if (!g_strv_contains(names, profile_type_part(type, i)))
			return false;
	return true;
}

static struct moment moment_now(void)
{
	return (struct moment){ clock_wall_ns(), clock_monotonic_ns() };
}

/* Takes in the requests that have arrived, and lets go of those that are over. False to stop. */
static bool exchange_requests(struct recorder *recorder, bool cancel_all)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);

	while (recorder->arrived->len)
		g_ptr_array_add(recorder->active, g_ptr_array_steal_index(recorder->arrived, 0));

	for (guint i = recorder->active->len; i--;) {
		struct request *request = recorder->active->pdata[i];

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
			stream_cut(recorder->stream, now.wall_ns, false);
		cut = true;

		if (!request->begun) {
			stream_add_reader(recorder->stream, &request->reader, request->duration_ns);
			request->begun = true;
			request->end_ns = now.monotonic_ns + request->duration_ns;
		}
		if (request->end_ns <= now.monotonic_ns) {
			stream_end_reader(recorder->stream, &request->reader,
					  now.monotonic_ns + (request->duration_ns ?
								      LIVE_PATIENCE_NS :
								      RECENT_PATIENCE_NS));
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
	stream_cut(recorder->stream, end_ns, true);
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

	/* A cut takes a while, so the requests' own must read the clock again. */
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
	stream_cut(recorder->stream, now.wall_ns, true);
	stream_hurry(recorder->stream);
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
	struct moment now = moment_now();

	if (!recorder->stream)
		return;
	window_clock_start(&recorder->clock,
			   collector_flag_number(recorder->options.host, "profile.window"), now);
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
			bool allocations, struct window **ret)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);
	struct request request = {
		.reader = { .hz = allocations ? 0 : live->hz, .allocations = allocations },
		.duration_ns = live->duration_ns,
		.end_ns = INT64_MAX,
	};

	if (!recorder->running || recorder->stopping)
		return recorder->stopping ? -ECANCELED : -ENODATA;

	g_ptr_array_add(recorder->arrived, &request);
	eventfd_write(recorder->wake_fd, 1);
	while (!request.done) {
		g_cond_wait_until(&recorder->request_done, &recorder->lock,
				  g_get_monotonic_time() + ABANDON_CHECK_US);
		if (is_abandoned(live)) {
			request.abandoned = true;
			eventfd_write(recorder->wake_fd, 1);
		}
	}
	*ret = request.reader.result;
	return *ret ? 0 : -ECANCELED;
}

static bool is_stopping(struct recorder *recorder)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recorder->lock);

	return recorder->stopping;
}

static int await_allocations(struct recorder *recorder, const struct live_request *live,
			     struct alloc_session *session, struct window **ret)
{
	int r;

	while ((r = alloc_await(session, live->err)) == 0)
		if (is_stopping(recorder) || is_abandoned(live))
			return -ECANCELED;
	return r < 0 ? r : await_window(recorder, live, true, ret);
}

int recorder_live(struct recorder *recorder, const struct live_request *live, struct window **ret)
{
	struct alloc_session *session;

	if (!live->selection || !live->selection->type.is_on_request)
		return await_window(recorder, live, false, ret);

	int r = alloc_begin(recorder->alloc_gate, live->selection, live->hz, &session, live->err);

	if (r < 0)
		return r;
	r = await_allocations(recorder, live, session, ret);
	*live->ret_remark = alloc_end(session);
	return r;
}

int recorder_recent(struct recorder *recorder, struct window **ret)
{
	return recorder_live(recorder, &(struct live_request){ .duration_ns = 0 }, ret);
}
