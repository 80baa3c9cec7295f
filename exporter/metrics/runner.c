#include "exporter/metrics/runner.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"

/* A collector that keeps failing is logged once. One that flaps is logged at most this often. */
#define LOG_INTERVAL_NS (600 * NS_PER_SECOND)
/* Counters move in ticks, so a shorter interval gives no usable rate. */
#define MIN_RATE_NS (200 * NS_PER_MS)

enum runner_phase {
	PHASE_OPENING,
	PHASE_OPEN,
	PHASE_ENDED
};

struct runner {
	struct runner_options options;
	GThread *thread;

	/* Only the runner's thread uses these. */
	void *state;
	struct snapshot *reading; /* the last one, or NULL */
	int64_t read_ns;	  /* when it was taken, on the monotonic clock */

	GMutex lock;
	GCond wake, done; /* for the thread, and for those who wait for it */
	enum runner_phase phase;
	bool closing;
	int64_t busy_since_ns; /* the start of the callback in progress, or 0 */
	uint64_t runs_wanted, runs_done;
	unsigned int waiters;
	struct outcome outcome; /* of the last run, or of `open` if that failed */
	struct window_schedule schedule;
	int64_t window_end_ns; /* on the wall clock; 0 before the first window */
	bool failing;
	int64_t quiet_until_ns;
};

/* Callbacks run between these two, without the lock. */
static void begin_callback(struct runner *runner)
{
	runner->busy_since_ns = clock_monotonic_ns();
	g_mutex_unlock(&runner->lock);
}

/* Returns how long it took. */
static int64_t end_callback(struct runner *runner)
{
	g_mutex_lock(&runner->lock);

	int64_t duration_ns = clock_monotonic_ns() - runner->busy_since_ns;

	runner->busy_since_ns = 0;
	return duration_ns;
}

static void note_outcome(struct runner *runner, const struct outcome *outcome)
{
	int64_t now_ns = clock_monotonic_ns();

	if (!outcome->success && !runner->failing && now_ns >= runner->quiet_until_ns &&
	    !runner->options.report) {
		log_error("collector %s failed: %s", outcome->collector, outcome->problem.message);
		runner->quiet_until_ns = now_ns + LOG_INTERVAL_NS;
	}
	runner->failing = !outcome->success;
}

/* Uses the errno's text if the collector failed without a message. */
static void explain(struct error *err, int code)
{
	if (!*err->message)
		error_set(err, code, "%s", g_strerror(-code));
}

static int call_open(const struct runner_options *options, void **ret_state, struct error *err)
{
	const struct collector *collector = options->collector;

	if (options->opener.open)
		return options->opener.open(options->opener.context, ret_state, err);
	return collector->open ? collector->open(options->host, ret_state, err) : 0;
}

static bool open_collector(struct runner *runner)
{
	const struct collector *collector = runner->options.collector;
	struct outcome *outcome = &runner->outcome;
	struct error err = { "" };

	begin_callback(runner);
	int r = call_open(&runner->options, &runner->state, &err);
	end_callback(runner);

	if (r >= 0)
		return true;

	explain(&err, r);
	outcome->problem = err;
	outcome->supported = r != -EOPNOTSUPP && r != -EPERM && r != -EACCES;
	outcome->success = !outcome->supported;
	if (!outcome->supported && !runner->options.report)
		log_warn("collector %s is off: %s", collector->name, err.message);
	note_outcome(runner, outcome);
	return false;
}

/* Returns NULL if the collector fails. With a snapshot, `err` may describe a dropped series. */
static struct snapshot *collect(struct runner *runner, enum snapshot_purpose purpose,
				struct error *err)
{
	const struct collector *collector = runner->options.collector;
	struct metric_sink *sink = sink_new(collector->families, purpose);
	struct error failure = { "" };
	int r = collector->collect(runner->state, sink, &failure);
	AUTO(snapshot_unref) struct snapshot *snapshot = sink_finish(sink, err);

	if (r >= 0)
		return g_steal_pointer(&snapshot);
	explain(&failure, r);
	*err = failure;
	return NULL;
}

/* A snapshot can be large, so it is kept only while someone is waiting to take it. */
static void drop_unwanted_snapshot(struct runner *runner)
{
	if (!runner->waiters)
		snapshot_unref(g_steal_pointer(&runner->outcome.snapshot));
}

static void run_scrape(struct runner *runner)
{
	const struct collector *collector = runner->options.collector;
	struct outcome outcome = { .collector = collector->name, .supported = true };

	begin_callback(runner);
	outcome.snapshot = collect(runner, SNAPSHOT_SCRAPE, &outcome.problem);
	if (runner->options.report && collector->diagnose)
		collector->diagnose(runner->state, runner->options.report);
	outcome.duration_ns = end_callback(runner);
	outcome.success = !*outcome.problem.message;

	snapshot_unref(runner->outcome.snapshot);
	runner->outcome = outcome;
	runner->runs_done++;
	drop_unwanted_snapshot(runner);
	g_cond_broadcast(&runner->done);
}

static bool has_links(const struct collector *collector)
{
	for (const struct metric_family *family = collector->families; family->name; family++)
		if (family->linked)
			return true;
	return false;
}

/* Replaces `runner->reading`. Returns whether the new one covers the time since the last. */
static bool take_reading(struct runner *runner, int64_t window_ns)
{
	AUTO(snapshot_unref) struct snapshot *before = runner->reading;
	int64_t elapsed_ns = clock_monotonic_ns() - runner->read_ns;
	int64_t wall_ns = clock_wall_ns();
	struct error ignored; /* the next scrape will report it */

	runner->read_ns += elapsed_ns;
	runner->reading = collect(runner, SNAPSHOT_READING, &ignored);
	if (!runner->reading || !before)
		return false;

	runner->reading->start_ns = wall_ns - elapsed_ns;
	runner->reading->end_ns = wall_ns;
	/* A rate over several windows would not describe any one of them. */
	if (elapsed_ns >= MIN_RATE_NS && elapsed_ns < 2 * window_ns)
		snapshot_set_rates(runner->reading, before, (double)elapsed_ns / NS_PER_SECOND);
	return true;
}

static void turn_window(struct runner *runner)
{
	const struct collector *collector = runner->options.collector;
	struct window_schedule schedule = runner->schedule;
	bool first = !runner->window_end_ns;

	runner->window_end_ns = (clock_wall_ns() / schedule.window_ns + 1) * schedule.window_ns;

	begin_callback(runner);
	if (!first && collector->end_window)
		collector->end_window(runner->state);
	bool read = schedule.on_reading && has_links(collector) &&
		    take_reading(runner, schedule.window_ns);
	end_callback(runner);

	/* Under the lock, so that it cannot happen after runner_close() has given up. */
	if (read && !runner->closing)
		schedule.on_reading(schedule.context, runner->reading);
}

static bool wait_until(GCond *cond, GMutex *lock, int64_t deadline_ns)
{
	return g_cond_wait_until(cond, lock, deadline_ns / NS_PER_US + 1);
}

static void serve(struct runner *runner)
{
	bool ends_window = false; /* so that a collector slower than the window is still scraped */

	while (!runner->closing) {
		int64_t window_ns = runner->schedule.window_ns;
		int64_t left_ns = runner->window_end_ns - clock_wall_ns();
		bool wanted = runner->runs_wanted > runner->runs_done;
		/* More than a window is left after the clock has stepped back. */
		bool due = window_ns && (left_ns <= 0 || left_ns > window_ns);

		ends_window = due && !(wanted && ends_window);
		if (ends_window)
			turn_window(runner);
		else if (wanted)
			run_scrape(runner);
		else if (window_ns)
			wait_until(&runner->wake, &runner->lock, clock_monotonic_ns() + left_ns);
		else
			g_cond_wait(&runner->wake, &runner->lock);
	}
}

static void set_phase(struct runner *runner, enum runner_phase phase)
{
	runner->phase = phase;
	g_cond_broadcast(&runner->done);
}

static void *runner_main(void *data)
{
	struct runner *runner = data;
	const struct collector *collector = runner->options.collector;

	g_mutex_lock(&runner->lock);
	if (open_collector(runner)) {
		set_phase(runner, PHASE_OPEN);
		serve(runner);
		begin_callback(runner);
		if (collector->close)
			collector->close(runner->state);
		end_callback(runner);
	}
	set_phase(runner, PHASE_ENDED);
	g_mutex_unlock(&runner->lock);
	return NULL;
}

/* Waits for the thread to finish something. Returns false once the time is up. */
static bool wait_for_thread(struct runner *runner, int64_t asked_ns, int64_t timeout_ns)
{
	int64_t since_ns = MIN(runner->busy_since_ns ?: asked_ns, asked_ns);

	if (clock_monotonic_ns() - since_ns >= timeout_ns)
		return false;
	wait_until(&runner->done, &runner->lock, since_ns + timeout_ns);
	return true;
}

struct runner *runner_open(const struct runner_options *options, int64_t timeout_ns)
{
	struct runner *runner = g_new0(struct runner, 1);
	int64_t asked_ns = clock_monotonic_ns();

	runner->options = *options;
	runner->outcome.collector = options->collector->name;
	g_mutex_init(&runner->lock);
	g_cond_init(&runner->wake);
	g_cond_init(&runner->done);
	runner->thread = g_thread_new(options->collector->name, runner_main, runner);

	g_mutex_lock(&runner->lock);
	while (runner->phase == PHASE_OPENING && wait_for_thread(runner, asked_ns, timeout_ns))
		;
	if (runner->phase == PHASE_OPENING && !options->report)
		log_warn("collector %s is slow to open; going on without it until it has",
			 options->collector->name);
	g_mutex_unlock(&runner->lock);
	return runner;
}

void runner_schedule(struct runner *runner, const struct window_schedule *schedule)
{
	g_mutex_lock(&runner->lock);
	runner->schedule = *schedule;
	g_cond_signal(&runner->wake);
	g_mutex_unlock(&runner->lock);
}

uint64_t runner_request(struct runner *runner)
{
	g_mutex_lock(&runner->lock);

	uint64_t ticket = runner->runs_wanted = runner->runs_done + 1;

	runner->waiters++;
	g_mutex_unlock(&runner->lock);
	g_cond_signal(&runner->wake);
	return ticket;
}

static bool is_answered(const struct runner *runner, uint64_t ticket)
{
	return runner->runs_done >= ticket || runner->phase == PHASE_ENDED;
}

void runner_await(struct runner *runner, uint64_t ticket, int64_t asked_ns, int64_t timeout_ns,
		  struct outcome *ret)
{
	g_mutex_lock(&runner->lock);
	while (!is_answered(runner, ticket) && wait_for_thread(runner, asked_ns, timeout_ns))
		;

	if (is_answered(runner, ticket)) {
		*ret = runner->outcome;
		if (ret->snapshot)
			snapshot_ref(ret->snapshot);
	} else {
		*ret = (struct outcome){
			.collector = runner->outcome.collector,
			.supported = true,
			.duration_ns = clock_monotonic_ns() - (runner->busy_since_ns ?: asked_ns),
		};
		error_set(
			&ret->problem, -ETIMEDOUT,
			"it did not %s within %g s; see --collector.timeout and the scrape's timeout",
			runner->phase == PHASE_OPENING ? "open" : "answer",
			(double)timeout_ns / NS_PER_SECOND);
	}
	note_outcome(runner, ret);
	runner->waiters--;
	drop_unwanted_snapshot(runner);
	g_mutex_unlock(&runner->lock);
}

bool runner_close(struct runner *runner, int64_t timeout_ns)
{
	int64_t asked_ns = clock_monotonic_ns();

	g_mutex_lock(&runner->lock);
	runner->closing = true;
	g_cond_signal(&runner->wake);
	while (runner->phase != PHASE_ENDED && wait_for_thread(runner, asked_ns, timeout_ns))
		;

	bool ended = runner->phase == PHASE_ENDED;

	g_mutex_unlock(&runner->lock);
	if (!ended) {
		log_warn("collector %s is stuck; leaving without closing it",
			 runner->options.collector->name);
		return false;
	}

	g_thread_join(runner->thread);
	snapshot_unref(runner->reading);
	g_cond_clear(&runner->done);
	g_cond_clear(&runner->wake);
	g_mutex_clear(&runner->lock);
	g_free(runner);
	return true;
}
