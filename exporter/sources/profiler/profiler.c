/*
 * Samples each CPU on a clock, and its page faults. Its output is the `cpu` and `faults` profiles;
 * the recorder has the metrics.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "bpf/profiler/profiler.h"
#include "exporter/base/clock.h"
#include "exporter/probes/access.h"
#include "exporter/sources/source.h"
#include "exporter/sources/types.h"

#include "bpf/profiler/profiler.skel.h"

const struct profile_type cpu_type = {
	.name = "cpu",
	.unit = UNIT_NANOSECONDS,
	.is_periodic = true,
};

static const struct profile_type faults_type = {
	.name = "faults",
	.reasons = (const char *[]){ [FAULT_MINOR] = "minor", [FAULT_MAJOR] = "major", NULL },
};

/* The perf events of one CPU. */
struct ticker {
	int fd;			     /* -1 while its CPU is offline */
	uint64_t clock_ns;	     /* its last reading */
	int links[CLOCK_COOKIE + 1]; /* by cookie; each keeps its event alive */
};

struct profiler {
	struct source_context *context;
	struct profiler_bpf *skeleton;
	int n_cpus;
	struct ticker *tickers;
};

static void ticker_close(struct ticker *ticker)
{
	for (int cookie = 0; ticker->fd >= 0 && cookie <= CLOCK_COOKIE; cookie++)
		fd_clear(&ticker->links[cookie]);
	fd_clear(&ticker->fd);
}

static int event_open(const struct profiler *profiler, int cpu, int cookie)
{
	static const enum perf_sw_ids events[] = {
		[FAULT_MINOR] = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		[FAULT_MAJOR] = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		[CLOCK_COOKIE] = PERF_COUNT_SW_CPU_CLOCK,
	};
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = events[cookie],
		.sample_period = cookie == CLOCK_COOKIE ? profiler->skeleton->bss->period_ns :
							  FAULT_PERIOD(cookie),
	};
	int fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int event_link(const struct profiler *profiler, int fd, int cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

	return fd < 0 ? fd :
			bpf_link_create(bpf_program__fd(profiler->skeleton->progs.sample_cpu), fd,
					BPF_PERF_EVENT, &options);
}

static int ticker_open(struct profiler *profiler, int cpu)
{
	struct ticker *ticker = &profiler->tickers[cpu];
	int r = event_open(profiler, cpu, CLOCK_COOKIE);

	if (r < 0)
		return r;
	*ticker = (struct ticker){ .fd = r };
	r = ticker->links[CLOCK_COOKIE] = event_link(profiler, ticker->fd, CLOCK_COOKIE);
	for (int kind = 0; kind < FAULT_KINDS; kind++) {
		AUTO_CLOSE int fd = event_open(profiler, cpu, kind);

		ticker->links[kind] = event_link(profiler, fd, kind);
		r = MIN(r, ticker->links[kind]);
	}
	if (r < 0)
		ticker_close(ticker);
	return MIN(r, 0);
}

/* An event stays dead after its CPU has been offline, and its clock then stands still. */
static bool ticker_is_running(struct ticker *ticker)
{
	uint64_t before_ns = ticker->clock_ns;

	return read(ticker->fd, &ticker->clock_ns, sizeof(uint64_t)) > 0 &&
	       ticker->clock_ns != before_ns;
}

/* Also reopens the events of the CPUs that have come online since the last call. */
static void profiler_set_frequency(void *state, unsigned int hz)
{
	struct profiler *profiler = state;
	uint64_t period_ns = NS_PER_SECOND / hz;
	bool changed = period_ns != profiler->skeleton->bss->period_ns;

	profiler->skeleton->bss->period_ns = period_ns;
	for (int cpu = 0; cpu < profiler->n_cpus; cpu++) {
		struct ticker *ticker = &profiler->tickers[cpu];

		if (!ticker_is_running(ticker)) {
			ticker_close(ticker);
			ticker_open(profiler, cpu);
		} else if (changed) {
			ioctl(ticker->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
		}
	}
}

static struct kernel_symbols *kernel_of(const struct profiler *profiler)
{
	return stacks_kernel_symbols(source_stacks(profiler->context));
}

static void find_softirq_handlers(struct profiler *profiler)
{
	static const char *const names[SOFTIRQ_HANDLERS] = { "handle_softirqs", "__do_softirq" };
	uint64_t start, end;

	for (int i = 0; i < SOFTIRQ_HANDLERS; i++)
		if (kernel_symbols_find_range(kernel_of(profiler), names[i], &start, &end))
			profiler->skeleton->rodata->softirq_handlers[i] =
				(struct address_range){ start, end };
}

static int load(struct profiler *profiler, struct error *err)
{
	struct profiler_bpf *skeleton = profiler->skeleton = profiler_bpf__open();

	if (!skeleton)
		return probes_explain(err, -errno, "the sampling probe");

	int r = source_share_maps(profiler->context, skeleton->obj, &skeleton->rodata->settings,
				  err);

	if (r < 0)
		return r;
	skeleton->rodata->cpu_type_id = source_add_type(profiler->context, &cpu_type);
	skeleton->rodata->faults_type_id = source_add_type(profiler->context, &faults_type);
	find_softirq_handlers(profiler);
	skeleton->bss->period_ns =
		NS_PER_SECOND /
		collector_flag_number(source_host(profiler->context), "profile.frequency");
	r = profiler_bpf__load(skeleton);
	return r < 0 ? probes_explain(err, r, "the sampling probe") : 0;
}

/* This only checks that the events open. Sampling begins with the first window. */
static int try_tickers(struct profiler *profiler, struct error *err)
{
	for (int cpu = 0; cpu < profiler->n_cpus; cpu++) {
		int r = ticker_open(profiler, cpu);

		ticker_close(&profiler->tickers[cpu]);
		if (r == -EACCES || r == -EPERM)
			return error_set(
				err, r,
				"cannot sample CPU %d: run as root, or grant CAP_PERFMON (CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)",
				cpu);
		if (r < 0 && r != -ENODEV)
			return error_set(err, r, "cannot sample CPU %d: %s", cpu, g_strerror(-r));
	}
	return 0;
}

static void profiler_close(void *state)
{
	struct profiler *profiler = state;

	for (int cpu = 0; cpu < profiler->n_cpus; cpu++)
		ticker_close(&profiler->tickers[cpu]);
	profiler_bpf__destroy(profiler->skeleton);
	g_free(profiler->tickers);
	g_free(profiler);
}

static int profiler_open(struct source_context *context, void **ret_state, struct error *err)
{
	struct profiler *profiler = g_new0(struct profiler, 1);

	profiler->context = context;
	profiler->n_cpus = MAX(libbpf_num_possible_cpus(), 1);
	profiler->tickers = g_new(struct ticker, profiler->n_cpus);
	for (int cpu = 0; cpu < profiler->n_cpus; cpu++)
		profiler->tickers[cpu] = (struct ticker){ .fd = -1 };

	int r = load(profiler, err) ?: try_tickers(profiler, err);

	if (r < 0) {
		profiler_close(profiler);
		return r;
	}
	*ret_state = profiler;
	return 0;
}

static int profiler_collect(void *state G_GNUC_UNUSED, struct metric_sink *sink G_GNUC_UNUSED,
			    struct error *err G_GNUC_UNUSED)
{
	return 0;
}

static void profiler_diagnose(void *state, struct collector_report *report)
{
	const struct profiler *profiler = state;
	const char *procfs = collector_flag(source_host(profiler->context), "path.procfs");
	const char *hidden =
		"the kernel hides its addresses: grant CAP_SYSLOG, with kernel.kptr_restrict below 2";
	uint64_t start, end;
	bool has_symbols = kernel_symbols_find_range(kernel_of(profiler), "schedule", &start, &end);

	collector_report_add(report, "seeing every process", access_namespace_problem(procfs));
	collector_report_add(report, "reading other processes' programs",
			     access_capability_problem());
	collector_report_add(report, "reading user stacks in the kernel", access_kernel_problem());
	collector_report_add(report, "names of kernel frames", has_symbols ? NULL : hidden);
}

static const struct collector profiler_collector = {
	.abi = COLLECTOR_ABI,
	.name = "profiler",
	.help = "always-on profiles of CPU time and page faults, with kernel and user frames",
	.families = (const struct metric_family[]){ {} },
	.collect = profiler_collect,
	.diagnose = profiler_diagnose,
	.close = profiler_close,
};

const struct source profiler_source = {
	.types = (const struct profile_type *const[]){ &cpu_type, &faults_type, NULL },
	.collector = &profiler_collector,
	.open = profiler_open,
	.set_frequency = profiler_set_frequency,
};
