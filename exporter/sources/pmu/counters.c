#include "exporter/sources/pmu/counters.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "exporter/base/cleanup.h"
#include "exporter/sources/pmu/topology.h"

/* For this many turns after a thread last lacked a counter, half of the counters stay free. */
#define SHARING_TURNS 10

struct pmu_counters {
	const struct pmu_events *events;
	const char *sysfs;
	int64_t turn_ns;
	GThread *thread;
	int wake_fd;

	GMutex lock; /* guards what follows */
	bool stopping;
	enum pmu_share share;
	unsigned int sharing_turns;  /* how many such turns are left */
	struct pmu_sampler *sampler; /* or NULL */
	GPtrArray *cpus; /* by number; one that goes offline keeps its totals for its return */
};

static bool counters_wanted(const struct pmu_counters *counters)
{
	return counters->sampler && pmu_sampler_counters_wanted(counters->sampler);
}

/*
 * A thread that lacks a counter gets the whole PMU, on every CPU since it can move, but never for
 * two turns in a row. Without the probes none can be seen, so there is always room for one.
 */
static enum pmu_share next_share(struct pmu_counters *counters)
{
	if (!counters->sampler)
		return PMU_SHARE_HALF;
	if (counters_wanted(counters)) {
		pmu_sampler_clear_wanted(counters->sampler);
		counters->sharing_turns = SHARING_TURNS;
		return counters->share == PMU_SHARE_NONE ? PMU_SHARE_HALF : PMU_SHARE_NONE;
	}
	if (!counters->sharing_turns)
		return PMU_SHARE_ALL;
	counters->sharing_turns--;
	return PMU_SHARE_HALF;
}

static void end_turn(struct pmu_counters *counters)
{
	counters->share = next_share(counters);
	for (unsigned int i = 0; i < counters->cpus->len; i++) {
		pmu_cpu_end_turn(counters->cpus->pdata[i], counters->share);
		if (counters->sampler)
			pmu_sampler_end_turn(counters->sampler, counters->cpus->pdata[i], i);
	}
}

/* Releases the lock while it waits. It may return early. */
static void wait_until(struct pmu_counters *counters, int64_t end_ns)
{
	struct pollfd fds[] = {
		{ .fd = counters->wake_fd, .events = POLLIN },
		{ .fd = counters->sampler ? pmu_sampler_alarm_fd(counters->sampler) : -1,
		  .events = POLLIN },
	};
	int64_t left_ns = end_ns - clock_monotonic_ns();
	eventfd_t raised;

	g_mutex_unlock(&counters->lock);
	poll(fds, G_N_ELEMENTS(fds), MAX(left_ns, 0) / NS_PER_MS + 1);
	if (fds[0].revents)
		eventfd_read(counters->wake_fd, &raised);
	g_mutex_lock(&counters->lock);
}

static void *run_turns(void *data)
{
	struct pmu_counters *counters = data;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&counters->lock);
	int64_t end_ns = clock_monotonic_ns() + counters->turn_ns;

	while (!counters->stopping) {
		wait_until(counters, end_ns);
		if (counters->sampler)
			pmu_sampler_handle_alarms(counters->sampler, counters->cpus);
		/* The turn that follows one given to another user of the PMU is never cut short. */
		if (clock_monotonic_ns() < end_ns &&
		    !(counters_wanted(counters) && counters->sharing_turns < SHARING_TURNS - 1))
			continue;
		end_turn(counters);
		/* Turns of a fixed length could alias with a periodic workload. */
		end_ns = clock_monotonic_ns() +
			 counters->turn_ns * g_random_double_range(0.75, 1.25);
	}
	return NULL;
}

struct pmu_counters *pmu_counters_new(const struct pmu_events *events, const char *sysfs,
				      int64_t turn_ns)
{
	struct pmu_counters *counters = g_new0(struct pmu_counters, 1);

	counters->events = events;
	counters->sysfs = sysfs;
	counters->turn_ns = turn_ns;
	counters->cpus = g_ptr_array_new_with_free_func((GDestroyNotify)pmu_cpu_free);
	g_mutex_init(&counters->lock);
	counters->wake_fd = eventfd(0, EFD_CLOEXEC);
	counters->thread = g_thread_new("pmu-turns", run_turns, counters);
	return counters;
}

void pmu_counters_free(struct pmu_counters *counters)
{
	if (!counters)
		return;
	g_mutex_lock(&counters->lock);
	counters->stopping = true;
	eventfd_write(counters->wake_fd, 1);
	g_mutex_unlock(&counters->lock);
	g_thread_join(counters->thread);

	g_ptr_array_unref(counters->cpus);
	fd_clear(&counters->wake_fd);
	g_mutex_clear(&counters->lock);
	g_free(counters);
}

void pmu_counters_set_sampler(struct pmu_counters *counters, struct pmu_sampler *sampler)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&counters->lock);

	counters->sampler = sampler;
	eventfd_write(counters->wake_fd, 1);
}

static int refuse_descriptors(const struct pmu_counters *counters, int code, struct error *err)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return error_set(
		err, code,
		"cannot open %u events on each of %u CPUs: %s; raise the limit of %ju descriptors (ulimit -n, LimitNOFILE=), or shorten --collector.pmu.events",
		counters->events->count, counters->cpus->len, g_strerror(-code),
		(uintmax_t)limit.rlim_cur);
}

int pmu_counters_visit(struct pmu_counters *counters,
		       void (*visit)(struct pmu_cpu *cpu, unsigned int number, void *context),
		       void *context, struct error *err)
{
	g_autoptr(GArray) online = g_array_new(false, false, sizeof(bool));
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&counters->lock);
	int r = topology_online_cpus(counters->sysfs, online, err);

	if (r < 0)
		return r;
	while (counters->cpus->len < online->len)
		g_ptr_array_add(counters->cpus, pmu_cpu_new(counters->events));

	for (unsigned int i = 0; i < counters->cpus->len; i++) {
		struct pmu_cpu *cpu = counters->cpus->pdata[i];

		if (i >= online->len || !g_array_index(online, bool, i)) {
			pmu_cpu_close(cpu);
			continue;
		}
		pmu_cpu_update(cpu);
		if (!cpu->open)
			r = pmu_cpu_open(cpu, i, topology_hybrid_pmu(counters->sysfs, i));
		if (r < 0)
			return refuse_descriptors(counters, r, err);
		if (counters->sampler)
			pmu_sampler_attach(counters->sampler, cpu, i);
		visit(cpu, i, context);
	}
	return 0;
}
