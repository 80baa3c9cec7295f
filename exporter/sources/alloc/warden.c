#include "exporter/sources/alloc/warden.h"

#include <bpf/bpf.h>

/* The probes go on trapping until they are closed, one descriptor after another. */
#define LEAD_NS (60 * NS_PER_MS)
#define CLOSE_NS (20 * NS_PER_MS)

struct warden {
	struct warden_options options;
	struct ring_buffer *changes; /* or NULL */
	int64_t start_ns;
	GThread *thread;

	GMutex lock;
	GCond wake;
	struct allowance allowance;
	struct warden_report report; /* its `end_ns` is 0 until the end */
};

static int take_change(void *context, void *change, size_t size_bytes G_GNUC_UNUSED)
{
	struct warden_report *report = context;

	report->n_lost_regions += !regions_apply(report->regions, change, getpagesize());
	return 0;
}

static void update(struct warden *warden)
{
	int n_cpus = libbpf_num_possible_cpus();
	g_autofree uint64_t *overheads_ns = g_new0(uint64_t, n_cpus);

	bpf_map_lookup_elem(warden->options.overheads_fd, &(uint32_t){ 0 }, overheads_ns);
	warden->report.elapsed_ns = clock_monotonic_ns() - warden->start_ns;
	warden->report.overhead_ns = 0;
	for (int cpu = 0; cpu < n_cpus; cpu++)
		warden->report.overhead_ns += overheads_ns[cpu];
	if (warden->changes)
		ring_buffer__consume(warden->changes);
}

static void end(struct warden *warden, bool is_early)
{
	if (warden->report.end_ns)
		return;
	*warden->options.ended = true;
	warden->report.end_ns = clock_monotonic_ns();
	warden->report.has_stopped_early = is_early;
	update(warden);
	g_cond_signal(&warden->wake);
}

static gpointer warden_main(gpointer data)
{
	struct warden *warden = data;
	struct warden_report *report = &warden->report;

	g_mutex_lock(&warden->lock);
	while (!report->end_ns) {
		update(warden);
		if (allowance_check(&warden->allowance, report->elapsed_ns, report->overhead_ns,
				    LEAD_NS + CLOSE_NS * uprobes_count(warden->options.uprobes)))
			g_cond_wait_until(&warden->wake, &warden->lock,
					  g_get_monotonic_time() + ALLOWANCE_STEP_NS / NS_PER_US);
		else
			end(warden, true);
	}
	g_mutex_unlock(&warden->lock);
	uprobes_close(warden->options.uprobes);
	return NULL;
}

struct warden *warden_new(const struct warden_options *options)
{
	g_autofree struct warden *warden = g_new0(struct warden, 1);

	if (options->changes_fd >= 0) {
		warden->changes =
			ring_buffer__new(options->changes_fd, take_change, &warden->report, NULL);
		if (!warden->changes)
			return NULL;
	}
	warden->options = *options;
	warden->start_ns = clock_monotonic_ns();
	warden->allowance.percent = options->percent;
	warden->allowance.duration_ns = options->duration_ns;
	warden->report.regions = regions_new();
	g_mutex_init(&warden->lock);
	g_cond_init(&warden->wake);
	warden->thread = g_thread_new("warden", warden_main, warden);
	return g_steal_pointer(&warden);
}

struct warden_report warden_end(struct warden *warden)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&warden->lock);

	end(warden, false);
	return warden->report;
}

void warden_free(struct warden *warden)
{
	if (!warden)
		return;
	warden_end(warden);
	g_thread_join(warden->thread);
	ring_buffer__free(warden->changes);
	g_tree_unref(warden->report.regions);
	g_cond_clear(&warden->wake);
	g_mutex_clear(&warden->lock);
	g_free(warden);
}

bool warden_has_stopped(struct warden *warden)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&warden->lock);

	return warden->report.end_ns;
}
