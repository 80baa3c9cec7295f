#include "exporter/sources/pmu/sampler.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "exporter/base/cleanup.h"
#include "exporter/probes/map_reading.h"
#include "exporter/sources/pmu/period.h"

#include "bpf/pmu/events.skel.h"

#define WHAT "the probes for PMU events"

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(PMU_MAX_EVENTS <= MAX_SAMPLED_EVENTS, "the probe must have a count for each event");
_Static_assert(PMU_MAX_EVENTS + 16 <= SAMPLE_TYPES, "events must leave type ids for other sources");
/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(OTHER_CGROUPS == CGROUP_SERIES_OVERFLOW, "the probe's keys are passed on");

struct pmu_sampler {
	struct source_context *context;
	const struct pmu_events *events;
	int type_ids[PMU_MAX_EVENTS]; /* -1 for an event that is not sampled */
	double hz;		      /* for each event on each CPU */
	struct events_bpf *skeleton;
	struct cgroup_series *series;
	struct ring_buffer *alarms;
	GPtrArray *alarm_cpus; /* while alarms are being answered */
	unsigned int n_sources;
	struct event_source *sources; /* by CPU, then by event */
};

/* NULL for a CPU that the kernel does not know, and that only a made-up sysfs can list. */
static struct event_source *source_of(const struct pmu_sampler *sampler, unsigned int cpu,
				      const struct pmu_counter *counter)
{
	size_t index = (size_t)cpu * sampler->events->count +
		       (size_t)(counter->event - sampler->events->items);

	return index < sampler->n_sources ? &sampler->sources[index] : NULL;
}

static void set_period(struct event_source *source, const struct pmu_counter *counter,
		       uint64_t period)
{
	if (period == source->period)
		return;
	source->unsettled = 2;
	if (ioctl(counter->fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
		source->period = period;
}

static void attach(struct pmu_sampler *sampler, const struct pmu_group *group,
		   struct pmu_counter *counter, struct event_source *source)
{
	unsigned int event = counter->event - sampler->events->items;
	LIBBPF_OPTS(bpf_link_create_opts, link, .perf_event.bpf_cookie = source - sampler->sources);

	if (sampler->type_ids[event] < 0)
		return;
	*source = (struct event_source){
		.min_burst_ns = BURST_OVERFLOWS * NS_PER_SECOND / sampler->hz / PERIOD_ALARM_FACTOR,
		.scale = SCALE_ONE,
		.event = event,
		.type = sampler->type_ids[event],
		.burst_start_ns = clock_monotonic_ns(),
		.count = counter->raw,
		.enabled_ns = group->kernel_enabled_ns,
		.running_ns = group->kernel_running_ns,
	};

	const struct bpf_program *program = pmu_event_needs_pmu(&counter->event->attr) ?
						    sampler->skeleton->progs.note_overflow :
						    sampler->skeleton->progs.sample_software_event;

	counter->link_fd =
		bpf_link_create(bpf_program__fd(program), counter->fd, BPF_PERF_EVENT, &link);
	if (counter->link_fd >= 0)
		set_period(source, counter, period_initial(&counter->event->attr));
	if (source->period)
		return;
	counter->sampling_error = -errno;
	fd_clear(&counter->link_fd);
}

void pmu_sampler_attach(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number)
{
	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter) {
		struct event_source *source = source_of(sampler, number, counter);

		if (source && counter->fd >= 0 && counter->link_fd < 0 && !counter->sampling_error)
			attach(sampler, group, counter, source);
	}
}

void pmu_sampler_end_turn(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number)
{
	double scale = SCALE_ONE / pmu_cpu_enabled_share(cpu);

	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter)
		if (counter->link_fd >= 0 && group->needs_pmu)
			source_of(sampler, number, counter)->scale = scale;
}

void pmu_sampler_end_window(struct pmu_sampler *sampler, struct pmu_cpu *cpu, unsigned int number)
{
	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter) {
		if (counter->link_fd < 0 || !group->last_window_ns)
			continue;

		struct event_source *source = source_of(sampler, number, counter);
		double per_second = counter->last_window * NS_PER_SECOND / group->last_window_ns;

		set_period(source, counter,
			   period_after_window(&counter->event->attr, source->period,
					       per_second / sampler->hz));
	}
}

static int handle_alarm(void *context, void *record, size_t size_bytes G_GNUC_UNUSED)
{
	struct pmu_sampler *sampler = context;
	uint32_t number = *(uint32_t *)record;

	if (number == ALARM_COUNTERS_WANTED)
		return 0;

	struct pmu_cpu *cpu = sampler->alarm_cpus->pdata[number];

	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter) {
		struct event_source *source = source_of(sampler, number, counter);

		if (counter->link_fd < 0 || !source->alarmed)
			continue;
		set_period(source, counter, period_after_alarm(source->period));
		source->burst_overflows = 0;
		source->burst_start_ns = clock_monotonic_ns();
		__atomic_store_n(&source->alarmed, false, __ATOMIC_RELEASE);
	}
	return 0;
}

void pmu_sampler_handle_alarms(struct pmu_sampler *sampler, GPtrArray *cpus)
{
	sampler->alarm_cpus = cpus;
	ring_buffer__consume(sampler->alarms);
	sampler->alarm_cpus = NULL;
}

bool pmu_sampler_counters_wanted(const struct pmu_sampler *sampler)
{
	return __atomic_load_n(&sampler->skeleton->bss->counters_wanted, __ATOMIC_RELAXED);
}

void pmu_sampler_clear_wanted(struct pmu_sampler *sampler)
{
	__atomic_store_n(&sampler->skeleton->bss->counters_wanted, false, __ATOMIC_RELAXED);
}

int pmu_sampler_alarm_fd(const struct pmu_sampler *sampler)
{
	return bpf_map__fd(sampler->skeleton->maps.alarms);
}

static void take_cgroup(void *context, const void *key, const void *events)
{
	struct pmu_sampler *sampler = context;
	uint64_t id = *(const uint64_t *)key;
	g_autofree char *path =
		cgroup_path_read(stacks_probes(source_stacks(sampler->context)), id);

	/* A cgroup with no path has been removed, and a last sample re-created its entry. */
	if (path || id == OTHER_CGROUPS)
		memcpy(cgroup_series_update(sampler->series, id), events,
		       sizeof(struct cgroup_events));
	else
		bpf_map_delete_elem(bpf_map__fd(sampler->skeleton->maps.cgroup_events), &id);
}

int pmu_sampler_read_cgroups(struct pmu_sampler *sampler, cgroup_series_callback *callback,
			     void *context)
{
	int r = map_read(&(struct map_reading){
		.fd = bpf_map__fd(sampler->skeleton->maps.cgroup_events),
		.key_bytes = sizeof(uint64_t),
		.value_bytes = sizeof(struct cgroup_events),
		.take = take_cgroup,
		.context = sampler,
	});

	if (r == 0)
		cgroup_series_emit(sampler->series, callback, context);
	return r;
}

/* Each way of sampling takes the verifier a while, so only those that are needed are loaded. */
static void choose_programs(struct events_bpf *skeleton, const struct pmu_events *events)
{
	bool hardware = false, software = false;

	for (unsigned int i = 0; i < events->count; i++) {
		hardware |= pmu_event_needs_pmu(&events->items[i].attr);
		software |= !pmu_event_needs_pmu(&events->items[i].attr);
	}
	bpf_program__set_autoload(skeleton->progs.sample_software_event, software);
	bpf_program__set_autoload(skeleton->progs.note_overflow, hardware);
	bpf_program__set_autoload(skeleton->progs.after_interrupt, hardware);
	bpf_program__set_autoload(skeleton->progs.after_exec, hardware);
}

static int load(struct pmu_sampler *sampler)
{
	struct events_bpf *skeleton = sampler->skeleton;

	choose_programs(skeleton, sampler->events);
	sampler->n_sources = MAX(libbpf_num_possible_cpus(), 1) * sampler->events->count;
	bpf_map__set_max_entries(skeleton->maps.sources, sampler->n_sources);
	bpf_map__set_max_entries(skeleton->maps.cgroup_events,
				 source_cgroup_map_size(sampler->context));

	int r = events_bpf__load(skeleton) ?: events_bpf__attach(skeleton);

	if (r < 0)
		return r;

	void *sources =
		mmap(NULL, sampler->n_sources * sizeof(*sampler->sources), PROT_READ | PROT_WRITE,
		     MAP_SHARED, bpf_map__fd(skeleton->maps.sources), 0);

	if (sources == MAP_FAILED)
		return -errno;
	sampler->sources = sources;
	sampler->alarms =
		ring_buffer__new(pmu_sampler_alarm_fd(sampler), handle_alarm, sampler, NULL);
	if (!sampler->alarms)
		return -errno;
	return bpf_map_update_elem(bpf_map__fd(skeleton->maps.cgroup_events),
				   &(uint64_t){ OTHER_CGROUPS }, &(struct cgroup_events){},
				   BPF_NOEXIST);
}

void pmu_sampler_free(struct pmu_sampler *sampler)
{
	if (!sampler)
		return;
	if (sampler->sources)
		munmap(sampler->sources, sampler->n_sources * sizeof(*sampler->sources));
	ring_buffer__free(sampler->alarms);
	events_bpf__destroy(sampler->skeleton);
	cgroup_series_free(sampler->series);
	g_free(sampler);
}

DEFINE_AUTO(struct pmu_sampler, pmu_sampler_free)

int pmu_sampler_new(struct source_context *context, const struct pmu_events *events,
		    const bool *wanted, struct pmu_sampler **ret, struct error *err)
{
	AUTO(pmu_sampler_free) struct pmu_sampler *sampler = g_new0(struct pmu_sampler, 1);
	unsigned int n_wanted = 0;

	sampler->context = context;
	sampler->events = events;
	sampler->series = source_cgroup_series_new(context, sizeof(struct cgroup_events));
	sampler->skeleton = events_bpf__open();
	if (!sampler->skeleton)
		return probes_explain(err, -errno, WHAT);

	int r = source_share_maps(context, sampler->skeleton->obj,
				  &sampler->skeleton->rodata->settings, err);

	if (r < 0)
		return r;
	r = load(sampler);
	if (r < 0)
		return probes_explain(err, r, WHAT);

	for (unsigned int i = 0; i < events->count; i++) {
		struct profile_type type;

		pmu_event_type(events->items[i].name, &type);
		sampler->type_ids[i] = wanted[i] ? (int)source_add_type(context, &type) : -1;
		n_wanted += wanted[i];
	}
	sampler->hz = PERIOD_BUDGET_HZ / MAX(n_wanted, 1);
	*ret = g_steal_pointer(&sampler);
	return 0;
}
