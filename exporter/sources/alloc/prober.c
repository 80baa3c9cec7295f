#include "exporter/sources/alloc/prober.h"

#include "exporter/base/clock.h"

#define PAUSE_NS (NS_PER_SECOND / 4)
#define TIMEOUT_SECONDS 5
#define HEAPS_TIMEOUT_NS (10 * NS_PER_SECOND)

/* Looking for new processes takes at most a twentieth of a CPU, however many there are. */
#define REST_FACTOR 20

struct prober {
	struct processes *processes; /* the thread's own */
	list_callback *list;
	void *context;
	GThread *thread;

	/* The thread holds the lock, except while it sleeps or is probing a process. */
	GMutex lock;
	GCond changed;
	bool cancelled;
	bool wants_heaps;
	bool has_heaps;	  /* to read */
	GArray *heaps;	  /* their samples, once they have been read */
	bool begun;	  /* the first round is over */
	int first_result; /* of that round */
	struct error failure;
	char *description;
	uint32_t pid; /* the process that it is probing, or 0 */
	int64_t pid_since_ns;
};

static void update_description(struct prober *prober)
{
	g_free(prober->description);
	prober->description = processes_describe(prober->processes);
	prober->has_heaps = processes_have_heaps(prober->processes);
}

static int probe_one(struct prober *prober, uint32_t pid, struct error *err)
{
	prober->pid = pid;
	prober->pid_since_ns = clock_monotonic_ns();
	g_mutex_unlock(&prober->lock);

	int r = processes_probe(prober->processes, pid, err);

	g_mutex_lock(&prober->lock);
	prober->pid = 0;
	update_description(prober);
	return r;
}

static void prune(struct prober *prober)
{
	g_mutex_unlock(&prober->lock);
	processes_prune(prober->processes);
	g_mutex_lock(&prober->lock);
}

/*
 * A round continues after a limit is reached, since it must visit every probe that is to be kept.
 */
static int probe_round(struct prober *prober, struct error *err)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
	int r = prober->list(prober->context, pids);

	if (r < 0)
		return error_set(err, r, "cannot list the processes: %s", g_strerror(-r));
	r = processes_admit(prober->processes, pids, err);
	update_description(prober);

	/* A failure in the first round refuses the request. */
	for (guint i = 0; (r == 0 || prober->begun) && !prober->cancelled && i < pids->len; i++)
		r = probe_one(prober, g_array_index(pids, uint32_t, i), err) ?: r;
	prune(prober);
	return r ?: processes_check(prober->processes, err);
}

static void sample_heaps(struct prober *prober)
{
	GArray *samples = samples_new();

	g_mutex_unlock(&prober->lock);
	processes_sample_heaps(prober->processes, samples);
	g_mutex_lock(&prober->lock);
	update_description(prober);
	prober->heaps = samples;
	g_cond_broadcast(&prober->changed);
}

/* Returns false once the time is up. */
static bool await_change(struct prober *prober, int64_t deadline_ns)
{
	return g_cond_wait_until(&prober->changed, &prober->lock, deadline_ns / NS_PER_US);
}

static gpointer prober_main(gpointer data)
{
	struct prober *prober = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&prober->lock);
	struct error err;

	while (prober->first_result == 0 && !prober->cancelled && !prober->wants_heaps) {
		int64_t before_ns = clock_thread_cpu_ns();
		int r = probe_round(prober, &err);

		if (r < 0)
			prober->failure = err;

		int64_t rest_ns = MAX(PAUSE_NS, REST_FACTOR * (clock_thread_cpu_ns() - before_ns));

		if (!prober->begun) {
			prober->begun = true;
			prober->first_result = r;
			g_cond_broadcast(&prober->changed);
			rest_ns = PAUSE_NS; /* its time went on attaching, which does not recur */
		}

		int64_t next_ns = clock_monotonic_ns() + rest_ns;

		while (!prober->cancelled && !prober->wants_heaps && await_change(prober, next_ns))
			;
	}
	if (prober->wants_heaps && !prober->cancelled)
		sample_heaps(prober);
	return NULL;
}

struct prober *prober_new(const struct probing *probing, list_callback *list, void *context)
{
	struct prober *prober = g_new0(struct prober, 1);

	prober->processes = processes_new(probing);
	prober->list = list;
	prober->context = context;
	g_mutex_init(&prober->lock);
	g_cond_init(&prober->changed);
	update_description(prober);
	prober->thread = g_thread_new("prober", prober_main, prober);
	return prober;
}

void prober_cancel(struct prober *prober)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&prober->lock);

	prober->cancelled = true;
	processes_cancel(prober->processes);
	g_cond_broadcast(&prober->changed);
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	g_thread_join(prober->thread);
	processes_free(prober->processes);
	g_clear_pointer(&prober->heaps, g_array_unref);
	g_free(prober->description);
	g_cond_clear(&prober->changed);
	g_mutex_clear(&prober->lock);
	g_free(prober);
}

static bool is_blocked(const struct prober *prober)
{
	return prober->pid &&
	       clock_monotonic_ns() - prober->pid_since_ns >= TIMEOUT_SECONDS * NS_PER_SECOND;
}

int prober_await(struct prober *prober, struct error *err)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&prober->lock);

	if (!prober->begun)
		await_change(prober, clock_monotonic_ns() + PAUSE_NS);
	if (prober->first_result < 0)
		return error_set(err, prober->first_result, "%s", prober->failure.message);
	return prober->begun || is_blocked(prober);
}

GArray *prober_sample_heaps(struct prober *prober)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&prober->lock);
	int64_t deadline_ns = clock_monotonic_ns() + HEAPS_TIMEOUT_NS;

	if (!prober->has_heaps)
		return samples_new();
	prober->wants_heaps = true;
	g_cond_broadcast(&prober->changed);
	while (!prober->heaps && !is_blocked(prober) && await_change(prober, deadline_ns))
		;
	return g_steal_pointer(&prober->heaps);
}

char *prober_describe(struct prober *prober)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&prober->lock);

	if (is_blocked(prober))
		return g_strdup_printf(
			"Process %u, or a file system that it uses, gave no answer for %d s, so it and later ones were left out. %s",
			prober->pid, TIMEOUT_SECONDS, prober->description);
	if (prober->failure.message[0])
		return g_strdup_printf("%s Later ones were left out, as %s.", prober->description,
				       prober->failure.message);
	return g_strdup(prober->description);
}
