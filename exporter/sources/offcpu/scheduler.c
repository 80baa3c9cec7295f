#include "exporter/sources/offcpu/scheduler.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/probes/iterator_reading.h"
#include "exporter/probes/map_reading.h"
#include "exporter/sources/offcpu/causes/inquiry.h"
#include "exporter/sources/offcpu/causes/open_waits.h"
#include "exporter/sources/offcpu/near_series.h"
#include "exporter/sources/offcpu/stack_hook.h"
#include "exporter/sources/offcpu/syscalls.h"

#include "bpf/offcpu/offcpu.skel.h"

#define WHAT "the scheduler probes"

/*
 * How many stacks of idle threads one sweep takes, besides those that have waited for two windows:
 * at sites that have none yet, and to check those that are known.
 */
#define SWEEP_WALKS 512
#define SWEEP_CHECKS 16

#define QUANTA_PER_WINDOW 1000

/* A sweep skips a wait that is younger than this, and leaves it to the slice in which it ends. */
#define SWEEP_MIN_AGE_NS (100 * NS_PER_MS)
#define SWEEP_MIN_SHARE_OF_WINDOW 10

/* The stacks a second for the whole host, and the range of each site's budget. */
#define HOST_STACKS(n_cpus) (100 + 5 * (n_cpus))
#define MIN_STACK_BUDGET 2
#define MAX_STACK_BUDGET 64

struct scheduler_probes {
	struct source_context *context;
	struct offcpu_bpf *skeleton;
	struct near_series *near;
	const char *stack_problem;
};

void scheduler_probes_take_stacks(struct scheduler_probes *probes)
{
	__atomic_store_n(&probes->skeleton->bss->take_stacks, true, __ATOMIC_RELAXED);
}

bool scheduler_probes_has_stacks(const struct scheduler_probes *probes)
{
	return __atomic_load_n(&probes->skeleton->bss->take_stacks, __ATOMIC_RELAXED);
}

void scheduler_probes_set_verdict(struct scheduler_probes *probes, uint32_t site,
				  unsigned int flags)
{
	__u32 *verdicts = probes->skeleton->bss->site_verdicts;
	__u32 *first = &verdicts[site_verdict_index(site, 0)];
	__u32 *second = &verdicts[site_verdict_index(site, 1)];

	/* Two sites that keep evicting each other by chance soon have a place each. */
	bool takes_second =
		!site_verdict_is_of(*first, site) &&
		(site_verdict_is_of(*second, site) || (*first && (!*second || g_random_boolean())));

	__atomic_store_n(takes_second ? second : first, site_verdict_entry(site, flags),
			 __ATOMIC_RELAXED);
}

static void read_accounts(struct scheduler_probes *probes)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(probes->skeleton->links.list_accounts));
	struct iterator_reading reading = { .fd = fd };
	struct booking booking;
	int r;

	while ((r = iterator_read(&reading, &booking, sizeof(booking))) > 0)
		stacks_add_stackless(source_stacks(probes->context), &booking.origin,
				     &(struct count){ .value = booking.time_ns,
						      .visits = booking.visits,
						      .woken = booking.woken });
	if (r < 0)
		log_warn("cannot read the threads' off-CPU time: %s", g_strerror(-r));
}

void scheduler_probes_sweep(struct scheduler_probes *probes, const struct cut *cut)
{
	struct offcpu_bpf *skeleton = probes->skeleton;
	int64_t window_ns = collector_flag_number(source_host(probes->context), "profile.window");

	skeleton->bss->sweep = (struct sweep_plan){
		.min_age_ns =
			cut->ends_window ? window_ns / SWEEP_MIN_SHARE_OF_WINDOW : SWEEP_MIN_AGE_NS,
		.always_ns = 2 * window_ns,
		.quantum_ns = cut->ends_window ? window_ns / QUANTA_PER_WINDOW : NS_PER_MS,
		.walks = SWEEP_WALKS,
		.checks = SWEEP_CHECKS,
	};
	memset(skeleton->bss->sweep_walks, 0, sizeof(skeleton->bss->sweep_walks));

	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(skeleton->links.sweep_waiting));

	if (fd < 0)
		log_warn("cannot list the threads that are waiting: %s", g_strerror(-fd));
	else
		stacks_read_sweep(source_stacks(probes->context), fd);
	read_accounts(probes);
}

GHashTable *scheduler_probes_read_open_threads(struct scheduler_probes *probes)
{
	struct offcpu_bpf *skeleton = probes->skeleton;
	GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	if (skeleton->bss->sweep.n_suspects)
		open_waits_read(&(struct owner_probes){ skeleton->links.list_pasts,
							skeleton->maps.wanted_owners,
							&skeleton->bss->lists_owners },
				source_stacks(probes->context), threads);
	return threads;
}

static void take_write(void *writes, const void *key, const void *value)
{
	struct disk_write write = { *(const struct writer_key *)key,
				    *(const struct writer *)value };

	g_array_append_val((GArray *)writes, write);
}

GArray *scheduler_probes_read_disk_writes(struct scheduler_probes *probes)
{
	GArray *writes = g_array_new(false, false, sizeof(struct disk_write));

	map_read(&(struct map_reading){
		.fd = bpf_map__fd(probes->skeleton->maps.writers),
		.key_bytes = sizeof(struct writer_key),
		.value_bytes = sizeof(struct writer),
		.take = take_write,
		.context = writes,
	});
	return writes;
}

/* The probes keep each site within the budget. This keeps their sum within the host's limit. */
void scheduler_probes_fit_budget(struct scheduler_probes *probes, uint64_t n_stacks,
				 struct span span)
{
	double allowed = HOST_STACKS(sysconf(_SC_NPROCESSORS_ONLN)) *
			 (double)(span.to_ns - span.from_ns) / NS_PER_SECOND;
	double factor = MIN(allowed / (n_stacks + 1), 2);
	__u32 *budget = &probes->skeleton->bss->stack_budget;

	*budget = CLAMP(*budget * factor, MIN_STACK_BUDGET, MAX_STACK_BUDGET);
}

uint64_t scheduler_probes_cpu_ns(const struct scheduler_probes *probes)
{
	return __atomic_load_n(&probes->skeleton->bss->scheduling_ns[0], __ATOMIC_RELAXED);
}

static int load(struct scheduler_probes *probes, enum stack_hook hook, struct error *err)
{
	struct offcpu_bpf *skeleton = probes->skeleton;
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	skeleton->rodata->jiffy_ns = tick.tv_nsec;
	skeleton->bss->stack_budget = MAX_STACK_BUDGET;
	syscalls_classify(skeleton->rodata->syscall_classes);
	bpf_map__set_max_entries(skeleton->maps.waits, source_cgroup_map_size(probes->context));
	bpf_program__set_autoload(skeleton->progs.after_switch_tracepoint, hook == HOOK_TRACEPOINT);
	bpf_program__set_autoload(skeleton->progs.after_switch_kprobe, hook == HOOK_KPROBE);
	bpf_program__set_autoload(skeleton->progs.on_interrupt, hook == HOOK_INTERRUPT);
	skeleton->rodata->stacks_by_interrupt = hook == HOOK_INTERRUPT;
	bpf_map__set_max_entries(skeleton->maps.doorbells, libbpf_num_possible_cpus());

	int r = offcpu_bpf__load(skeleton);

	if (r == 0 && hook == HOOK_INTERRUPT)
		r = stack_hook_make_doorbells(skeleton->maps.doorbells);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.waits),
					&(__u64){ OVERFLOW_SERIES }, &(struct cgroup_waits){},
					BPF_NOEXIST);
	return r < 0 ? probes_explain(err, r, WHAT) : 0;
}

static bool attach_kprobe(struct scheduler_probes *probes)
{
	struct offcpu_bpf *skeleton = probes->skeleton;
	g_autofree char *symbol = kernel_symbols_find_name(
		stacks_kernel_symbols(source_stacks(probes->context)), "finish_task_switch");

	if (symbol)
		skeleton->links.after_switch_kprobe = bpf_program__attach_kprobe(
			skeleton->progs.after_switch_kprobe, false, symbol);
	return skeleton->links.after_switch_kprobe;
}

static void ignore_wait(void *context G_GNUC_UNUSED, const struct open_wait *wait G_GNUC_UNUSED)
{
}

/* Creates the state of the threads that exist already, and starts timing those that are waiting. */
static int adopt_threads(struct scheduler_probes *probes)
{
	int r = scheduler_probes_read_open(probes, ignore_wait, NULL);

	probes->skeleton->bss->all_adopted = true;
	return r;
}

static int start(struct scheduler_probes *probes, unsigned int type_id, struct error *err)
{
	probes->skeleton = offcpu_bpf__open();
	if (!probes->skeleton)
		return probes_explain(err, -errno, WHAT);
	probes->skeleton->rodata->type_id = type_id;

	int r = source_share_maps(probes->context, probes->skeleton->obj,
				  &probes->skeleton->rodata->settings, err);

	if (r < 0)
		return r;

	/* libbpf warns of a missing tracepoint. The shared probes have by now taken over its
	 * messages. */
	enum stack_hook hook =
		stack_hook_choose(collector_flag(source_host(probes->context), "path.sysfs"));

	r = load(probes, hook, err);
	if (r < 0)
		return r;
	probes->near = near_series_new(bpf_map__fd(probes->skeleton->maps.near_waits),
				       probes->skeleton->bss->near_claims);
	r = offcpu_bpf__attach(probes->skeleton) ?: adopt_threads(probes);
	if (r < 0)
		return probes_explain(err, r, WHAT);

	if (hook == HOOK_KPROBE && !attach_kprobe(probes)) {
		probes->stack_problem =
			"waits have no stacks: they need a kernel with the tracepoint sched_exit_tp, or one that allows a kprobe on finish_task_switch (CONFIG_KPROBES, and CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)";
		log_warn("%s", probes->stack_problem);
	}
	return 0;
}

int scheduler_probes_new(struct source_context *context, unsigned int type_id,
			 struct scheduler_probes **ret, struct error *err)
{
	struct scheduler_probes *probes = g_new0(struct scheduler_probes, 1);

	probes->context = context;

	int r = start(probes, type_id, err);

	if (r < 0) {
		scheduler_probes_free(probes);
		return r;
	}
	*ret = probes;
	return 0;
}

void scheduler_probes_free(struct scheduler_probes *probes)
{
	if (!probes)
		return;
	near_series_free(probes->near);
	offcpu_bpf__destroy(probes->skeleton);
	g_free(probes);
}

const char *scheduler_probes_stack_problem(const struct scheduler_probes *probes)
{
	return probes->stack_problem;
}

struct ended_reading {
	struct near_series *near;
	ended_callback *callback;
	void *context;
};

static void take_series(void *context, const void *key, const void *value)
{
	const struct ended_reading *reading = context;
	uint64_t id = *(const uint64_t *)key;
	struct cgroup_waits sum = *(const struct cgroup_waits *)value;

	near_series_add(reading->near, id, &sum);
	reading->callback(reading->context, id, &sum);
}

int scheduler_probes_read_ended(struct scheduler_probes *probes, ended_callback *callback,
				void *context)
{
	struct map_reading reading = {
		.fd = bpf_map__fd(probes->skeleton->maps.waits),
		.key_bytes = sizeof(uint64_t),
		.value_bytes = sizeof(struct cgroup_waits),
		.take = take_series,
		.context = &(struct ended_reading){ probes->near, callback, context },
	};
	int r = near_series_begin(probes->near, clock_monotonic_ns()) ?: map_read(&reading);

	if (r == 0)
		near_series_end(probes->near, clock_monotonic_ns());
	return r;
}

int scheduler_probes_read_open(struct scheduler_probes *probes, open_callback *callback,
			       void *context)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(probes->skeleton->links.list_waiting));
	struct iterator_reading reading = { .fd = fd };
	struct open_wait wait;
	int r;

	while ((r = iterator_read(&reading, &wait, sizeof(wait))) > 0)
		callback(context, &wait);
	return r;
}
