#include "exporter/sinks/otlp/pusher.h"

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/sinks/otlp/batch.h"
#include "exporter/sinks/otlp/position.h"
#include "exporter/sinks/otlp/request.h"

/* Before compression. A Collector that passes a request on by gRPC may send 4 MiB. */
#define MAX_REQUEST_BYTES (3 << 20)
#define MIN_REQUEST_BYTES (4 << 10)

#define FIRST_BACKOFF_NS (NS_PER_SECOND / 2)
#define MAX_BACKOFF_NS (30 * NS_PER_SECOND)
#define STOP_TIMEOUT_NS (2 * NS_PER_SECOND)
#define COMPLAINT_INTERVAL_NS (600 * NS_PER_SECOND)

struct pusher {
	struct otlp_client *client;
	struct history *history;
	char *position_path; /* or NULL */
	GThread *thread;

	/* Only that thread uses these. */
	size_t max_request_bytes;
	int64_t backoff_ns;
	int64_t quiet_until_ns[OTLP_REFUSED + 1], save_quiet_until_ns;

	GMutex lock; /* guards the rest, and is never held over I/O */
	GCond wake;
	struct otlp_position position;
	int64_t end_ns; /* of the last window that we may send */
	uint64_t n_noted, n_rewinds;
	int64_t stop_ns; /* or 0 */
	struct push_stats stats;
};

static bool may_complain(int64_t *quiet_until_ns)
{
	if (clock_monotonic_ns() < *quiet_until_ns)
		return false;
	*quiet_until_ns = clock_monotonic_ns() + COMPLAINT_INTERVAL_NS;
	return true;
}

static void save_position(struct pusher *pusher)
{
	struct error err;

	g_mutex_lock(&pusher->lock);

	struct otlp_position position = pusher->position;

	g_mutex_unlock(&pusher->lock);
	if (pusher->position_path &&
	    otlp_position_save(pusher->position_path, &position, &err) < 0 &&
	    may_complain(&pusher->save_quiet_until_ns))
		log_warn("after a restart, windows may be pushed twice: %s", err.message);
}

static void report(struct pusher *pusher, const struct otlp_result *result)
{
	static const char *const consequences[] = {
		[OTLP_ACCEPTED] = "took a window with a warning",
		[OTLP_RETRY] = "did not take a window, which waits in the history",
		[OTLP_TOO_LARGE] = "wants smaller requests",
		[OTLP_REFUSED] = "refused a window, which is not sent again",
	};

	if (result->problem.message[0] && may_complain(&pusher->quiet_until_ns[result->outcome]))
		log_warn("the OTLP endpoint %s: %s", consequences[result->outcome],
			 result->problem.message);
	if (result->outcome != OTLP_RETRY && pusher->backoff_ns)
		log_info("the OTLP endpoint answers again");
}

/* Returns false if the daemon is stopping. The jitter keeps a fleet from coming back in step. */
static bool back_off(struct pusher *pusher, int64_t retry_after_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	pusher->stats.n_retries++;
	pusher->backoff_ns = CLAMP(2 * pusher->backoff_ns, FIRST_BACKOFF_NS, MAX_BACKOFF_NS);

	int64_t pause_ns = MAX(retry_after_ns, pusher->backoff_ns * g_random_double_range(0.5, 1));
	int64_t until_us = g_get_monotonic_time() + pause_ns / NS_PER_US;

	while (!pusher->stop_ns && g_cond_wait_until(&pusher->wake, &pusher->lock, until_us))
		;
	return !pusher->stop_ns;
}

/* Sends the next part of a window until that is settled. OTLP_RETRY means that we are stopping. */
static struct otlp_result send_part(struct pusher *pusher, struct otlp_request *request)
{
	for (guint first = request->next;; request->next = first) {
		request->max_bytes = pusher->max_request_bytes;

		g_autoptr(GString) bytes = otlp_request_write(request);
		struct otlp_result result = otlp_client_post(pusher->client, bytes);

		if (result.outcome == OTLP_TOO_LARGE &&
		    (request->next == first + 1 || request->max_bytes == MIN_REQUEST_BYTES))
			result.outcome = OTLP_REFUSED;
		report(pusher, &result);
		if (result.outcome == OTLP_RETRY && back_off(pusher, result.retry_after_ns))
			continue;
		pusher->backoff_ns = 0;
		if (result.outcome != OTLP_TOO_LARGE)
			return result;
		pusher->max_request_bytes =
			MAX(MIN(bytes->len, request->max_bytes) / 2, MIN_REQUEST_BYTES);
	}
}

/* `n_rewinds` is as it was when the window was fetched. */
static void advance(struct pusher *pusher, const struct otlp_request *request, uint64_t n_rewinds,
		    enum push_outcome outcome)
{
	bool is_done = request->next >= request->batch->len;

	g_mutex_lock(&pusher->lock);
	if (pusher->n_rewinds == n_rewinds) {
		pusher->position.start_ns =
			is_done ? request->window->end_ns : request->window->start_ns;
		pusher->position.n_samples = is_done ? 0 : request->next;
	}
	pusher->position.n_pending -= is_done && pusher->position.n_pending;
	pusher->stats.windows[outcome] += is_done;
	g_mutex_unlock(&pusher->lock);
	save_position(pusher);
}

/* Returns false if it gave up because the daemon is stopping. */
static bool push_window(struct pusher *pusher, const struct window *window, guint first,
			uint64_t n_rewinds)
{
	g_autoptr(GArray) batch = otlp_batch_new(window);
	g_autofree char *host_name = g_utf8_make_valid(g_get_host_name(), -1);
	struct otlp_request request = { host_name, window, batch, .next = first };
	enum push_outcome outcome = PUSH_SENT;

	do {
		struct otlp_result result = { .outcome = OTLP_ACCEPTED };

		if (request.next < batch->len)
			result = send_part(pusher, &request);
		if (result.outcome == OTLP_RETRY)
			return false;
		if (result.outcome == OTLP_REFUSED || result.rejected_profiles)
			outcome = PUSH_REFUSED;
		g_mutex_lock(&pusher->lock);
		pusher->stats.rejected_profiles += result.rejected_profiles;
		g_mutex_unlock(&pusher->lock);
		advance(pusher, &request, n_rewinds, outcome);
	} while (request.next < batch->len);
	return true;
}

/* Called when nothing was left to send. Returns false if the daemon is stopping. */
static bool wait_for_window(struct pusher *pusher, uint64_t n_noted)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	if (pusher->n_noted != n_noted)
		return true;
	pusher->stats.windows[PUSH_EXPIRED] += pusher->position.n_pending;
	pusher->position.n_pending = 0;
	if (pusher->stop_ns)
		return false;
	while (pusher->n_noted == n_noted)
		g_cond_wait(&pusher->wake, &pusher->lock);
	return true;
}

static bool step(struct pusher *pusher)
{
	AUTO(window_unref) struct window *window = NULL;

	g_mutex_lock(&pusher->lock);

	struct otlp_position from = pusher->position;
	struct history_read read = { .span = { from.start_ns, pusher->end_ns }, .first = &window };
	uint64_t n_noted = pusher->n_noted, n_rewinds = pusher->n_rewinds;
	bool is_late = pusher->stop_ns && clock_monotonic_ns() >= pusher->stop_ns;

	g_mutex_unlock(&pusher->lock);
	if (is_late)
		return false;
	history_read(pusher->history, &read);
	if (!window)
		return wait_for_window(pusher, n_noted);
	return push_window(pusher, window, window->start_ns == from.start_ns ? from.n_samples : 0,
			   n_rewinds);
}

static gpointer run(gpointer pusher)
{
	save_position(pusher);
	while (step(pusher))
		;
	save_position(pusher);
	return NULL;
}

/* With no position, it begins with the windows of this run, and not with the whole history. */
static struct otlp_position load_position(const char *path, int64_t history_end_ns)
{
	struct otlp_position position = { .start_ns = history_end_ns };
	g_autofree char *text = NULL;

	if (path && g_file_get_contents(path, &text, NULL, NULL) &&
	    !otlp_position_parse(text, &position))
		log_warn("%s is damaged, so only new windows are pushed", path);
	return position;
}

struct pusher *pusher_new(struct otlp_client *client, struct history *history,
			  const char *storage_path)
{
	struct pusher *pusher = g_new0(struct pusher, 1);

	pusher->client = client;
	pusher->history = history;
	if (storage_path[0])
		pusher->position_path = g_build_filename(storage_path, OTLP_POSITION_FILE, NULL);
	pusher->max_request_bytes = MAX_REQUEST_BYTES;
	pusher->end_ns = history_extent(history).to_ns;
	pusher->position = load_position(pusher->position_path, pusher->end_ns);
	pusher->thread = g_thread_new("otlp", run, pusher);
	return pusher;
}

static void note_end(struct pusher *pusher, int64_t end_ns)
{
	pusher->end_ns = end_ns;
	pusher->n_noted++;
	g_cond_signal(&pusher->wake);
}

void pusher_free(struct pusher *pusher)
{
	if (!pusher)
		return;

	/* The history has the last window already, but will announce it only after we have gone. */
	int64_t last_end_ns = history_last_end_ns(pusher->history);

	g_mutex_lock(&pusher->lock);
	pusher->stop_ns = clock_monotonic_ns() + STOP_TIMEOUT_NS;
	otlp_client_set_deadline(pusher->client, pusher->stop_ns);
	pusher->position.n_pending += last_end_ns > pusher->end_ns;
	note_end(pusher, MAX(pusher->end_ns, last_end_ns));
	g_mutex_unlock(&pusher->lock);

	g_thread_join(pusher->thread);
	otlp_client_free(pusher->client);
	g_free(pusher->position_path);
	g_free(pusher);
}

void pusher_note_window(struct pusher *pusher, struct span span)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	/* The clock has stepped back. */
	if (span.from_ns < pusher->position.start_ns) {
		pusher->position.start_ns = span.from_ns;
		pusher->position.n_samples = 0;
		pusher->n_rewinds++;
	}
	pusher->position.n_pending++;
	note_end(pusher, span.to_ns);
}

struct push_stats pusher_stats(struct pusher *pusher)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);
	struct push_stats stats = pusher->stats;

	stats.n_pending = pusher->position.n_pending;
	return stats;
}
