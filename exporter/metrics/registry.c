#include "exporter/metrics/registry.h"

#include <errno.h>
#include <stdatomic.h>

#include "exporter/base/clock.h"
#include "exporter/metrics/catalog.h"

/* Each running scrape holds a reply in memory. The rest wait, since a scrape is better late than
 * refused. */
#define MAX_RUNNING_SCRAPES 16
#define MAX_WAITING_SCRAPES 512

struct attachment {
	const struct self_metrics *metrics;
	void *state;
};

struct registry {
	int64_t timeout_ns;
	struct process_state process;
	GPtrArray *runners;
	GArray *names;	     /* of the runners' collectors; ends with NULL */
	GArray *attachments; /* struct attachment */

	GMutex lock;
	GCond scrape_ended;
	unsigned int n_running, n_waiting;
};

struct registry *registry_new(int64_t timeout_ns)
{
	struct registry *registry = g_new0(struct registry, 1);

	registry->timeout_ns = timeout_ns;
	process_state_init(&registry->process);
	registry->runners = g_ptr_array_new();
	registry->names = g_array_new(TRUE, FALSE, sizeof(char *));
	registry->attachments = g_array_new(FALSE, FALSE, sizeof(struct attachment));
	g_mutex_init(&registry->lock);
	g_cond_init(&registry->scrape_ended);
	registry_attach(registry, &process_metrics, &registry->process);
	return registry;
}

void registry_attach(struct registry *registry, const struct self_metrics *metrics, void *state)
{
	struct attachment attachment = { metrics, state };

	g_array_append_val(registry->attachments, attachment);
}

void registry_open(struct registry *registry, const GArray *catalog,
		   const struct collector_host *host)
{
	for (guint i = 0; i < catalog->len; i++) {
		const struct catalog_entry *entry =
			&g_array_index(catalog, struct catalog_entry, i);
		struct runner_options options = { .collector = entry->collector,
						  .host = host,
						  .opener = entry->opener };

		if (!entry->enabled)
			continue;
		g_ptr_array_add(registry->runners, runner_open(&options, entry->open_timeout_ns));
		g_array_append_val(registry->names, entry->collector->name);
	}
}

void registry_start(struct registry *registry, const struct window_schedule *schedule)
{
	for (guint i = 0; i < registry->runners->len; i++)
		runner_schedule(registry->runners->pdata[i], schedule);
}

bool registry_close(struct registry *registry)
{
	bool closed = true;

	for (guint i = registry->runners->len; i-- > 0;)
		closed &= runner_close(registry->runners->pdata[i], registry->timeout_ns);
	g_ptr_array_unref(registry->runners);
	g_array_unref(registry->names);
	g_array_unref(registry->attachments);
	process_state_clear(&registry->process);
	g_cond_clear(&registry->scrape_ended);
	g_mutex_clear(&registry->lock);
	g_free(registry);
	return closed;
}

static int check_names(const struct registry *registry, const char *const *wanted,
		       struct error *err)
{
	char **names = (char **)registry->names->data;

	for (; wanted && *wanted; wanted++) {
		if (g_strv_contains((const char *const *)names, *wanted))
			continue;

		g_autofree char *list = g_strjoinv(", ", names);

		return error_set(err, -ENOENT,
				 "collect[]=%.64s is not an enabled collector; these are: %s",
				 *wanted, list);
	}
	return 0;
}

static void outcome_clear(void *outcome)
{
	snapshot_unref(((struct outcome *)outcome)->snapshot);
}

/* Runs the collectors side by side, and returns their outcomes. */
static GArray *gather(struct registry *registry, const struct scrape_request *request)
{
	guint n_runners = registry->runners->len;
	GArray *outcomes = g_array_sized_new(FALSE, FALSE, sizeof(struct outcome), n_runners);
	g_autofree uint64_t *tickets = g_new0(uint64_t, n_runners);
	int64_t timeout_ns = MIN(registry->timeout_ns, request->timeout_ns);
	int64_t asked_ns = clock_monotonic_ns();

	g_array_set_clear_func(outcomes, outcome_clear);
	for (guint i = 0; i < n_runners; i++)
		if (!request->collectors ||
		    g_strv_contains(request->collectors, g_array_index(registry->names, char *, i)))
			tickets[i] = runner_request(registry->runners->pdata[i]);

	for (guint i = 0; i < n_runners; i++) {
		struct outcome outcome;

		if (!tickets[i])
			continue;
		runner_await(registry->runners->pdata[i], tickets[i], asked_ns, timeout_ns,
			     &outcome);
		g_array_append_val(outcomes, outcome);
	}
	return outcomes;
}

static struct snapshot *read_self_metrics(const struct self_metrics *metrics, void *state)
{
	struct metric_sink *sink = sink_new(metrics->families, SNAPSHOT_SCRAPE);
	struct error fault;

	metrics->collect(state, sink);
	return sink_finish(sink, &fault);
}

static void scrape(struct registry *registry, const struct scrape_request *request)
{
	g_autoptr(GArray) outcomes = gather(registry, request);
	g_autoptr(GPtrArray) snapshots =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);

	for (guint i = 0; i < outcomes->len; i++) {
		struct snapshot *snapshot = g_array_index(outcomes, struct outcome, i).snapshot;

		if (snapshot)
			g_ptr_array_add(snapshots, snapshot_ref(snapshot));
	}
	g_ptr_array_add(snapshots, read_self_metrics(&outcome_metrics, outcomes));
	for (guint i = 0; i < registry->attachments->len; i++) {
		const struct attachment *attached =
			&g_array_index(registry->attachments, struct attachment, i);

		g_ptr_array_add(snapshots, read_self_metrics(attached->metrics, attached->state));
	}
	request->write(request->context, snapshots);
}

static bool begin_scrape(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);

	if (registry->n_waiting == MAX_WAITING_SCRAPES)
		return false;
	registry->n_waiting++;
	while (registry->n_running == MAX_RUNNING_SCRAPES)
		g_cond_wait(&registry->scrape_ended, &registry->lock);
	registry->n_waiting--;
	registry->n_running++;
	return true;
}

static void end_scrape(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);

	registry->n_running--;
	g_cond_signal(&registry->scrape_ended);
}

int registry_scrape(struct registry *registry, const struct scrape_request *request,
		    struct error *err)
{
	int r = check_names(registry, request->collectors, err);

	if (r < 0)
		return r;
	if (!begin_scrape(registry))
		return error_set(err, -EBUSY,
				 "%d scrapes are waiting, which is the limit: try again",
				 MAX_WAITING_SCRAPES);
	scrape(registry, request);
	end_scrape(registry);
	return 0;
}
