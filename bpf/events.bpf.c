/*
 * Credits each overflow of a performance counter to the cgroup that is running, and takes its
 * stack.
 *
 * An overflow weighs what the counter has gained since the last one that this program saw. That is
 * normally one period, and it stays right when the period changes or the kernel skips the program.
 *
 * On x86 this runs in an NMI. The kernel never nests two perf_event programs, and the other probes
 * that it can interrupt have scratch maps of their own.
 */
#include "bpf/sample.bpf.h"

#include "bpf/events.h"

/* A group that got less of the PMU than this was starved, and nothing is known of that time. */
#define MAX_MULTIPLEXING 16

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u32);
	__type(value, struct event_source);
} sources SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u64);
	__type(value, struct cgroup_events);
} cgroup_events SEC(".maps");

/* Only wakes the daemon. Its size suits any size of page. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} alarms SEC(".maps");

/* Too large for the stack. */
struct cgroup_events no_events;

/* A program cannot change its event's period, so it asks the daemon to. */
static __always_inline void watch_rate(struct event_source *source)
{
	if (++source->burst_overflows < BURST_OVERFLOWS)
		return;

	__u64 now_ns = bpf_ktime_get_ns();
	__u32 cpu = bpf_get_smp_processor_id();

	if (now_ns - source->burst_start_ns < source->min_burst_ns && !source->alarmed) {
		source->alarmed = true;
		if (bpf_ringbuf_output(&alarms, &cpu, sizeof(cpu), BPF_RB_FORCE_WAKEUP))
			source->alarmed = false;
	}
	source->burst_overflows = 0;
	source->burst_start_ns = now_ns;
}

/* Returns how many events this overflow stands for, and how many overflows were due for them. */
static __always_inline __u64 weigh(void *ctx, struct event_source *source, __u64 *ret_due)
{
	struct bpf_perf_event_value now;
	__u64 period = source->period;

	if (bpf_perf_prog_read_value(ctx, &now, sizeof(now)) || now.counter <= source->count)
		return 0;

	__u64 gained = now.counter - source->count;
	__u64 enabled_ns = now.enabled - source->enabled_ns;
	__u64 running_ns = now.running - source->running_ns;
	__u64 scale = source->scale;

	if (running_ns && enabled_ns > running_ns)
		scale = enabled_ns / running_ns < MAX_MULTIPLEXING ?
				scale * enabled_ns / running_ns :
				scale * MAX_MULTIPLEXING;

	if (source->unsettled)
		source->unsettled--;
	else
		*ret_due = (gained + period / 2) / period;
	source->count = now.counter;
	source->enabled_ns = now.enabled;
	source->running_ns = now.running;
	return gained * scale / SCALE_ONE;
}

static __always_inline void credit(struct cgroup *cgroup, __u64 event, __u64 weight)
{
	__u64 id = cgroup->kn->id;
	struct cgroup_events *events = bpf_map_lookup_elem(&cgroup_events, &id);

	if (!events) {
		/* A task can still be exiting after its cgroup has been removed. */
		if (!(cgroup->self.flags & CSS_ONLINE))
			return;
		bpf_map_update_elem(&cgroup_events, &id, &no_events, BPF_NOEXIST);
		events = bpf_map_lookup_elem(&cgroup_events, &id);
	}
	if (!events) {
		id = OTHER_CGROUPS;
		events = bpf_map_lookup_elem(&cgroup_events, &id);
	}
	if (events)
		__sync_fetch_and_add(&events->counts[event % MAX_NAMED_TYPES], weight);
}

SEC("perf_event")
int sample_event(void *ctx)
{
	struct event_source *source = map_element(&sources, bpf_get_attach_cookie(ctx));
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);
	struct control *shared = map_element(&control, 0);

	if (!source || !capture || !shared)
		return 0;

	__u64 due = 1, weight = weigh(ctx, source, &due), type = source->type;
	bool over_budget = source->alarmed;

	watch_rate(source);
	barrier_var(type);
	if (!weight || type >= SAMPLE_TYPES || !task_is_target(task, CONTEXT_EVENT))
		return 0;

	credit(task_cgroup(task), source->event, weight);
	if (due > 1)
		__sync_fetch_and_add(&shared->lost[type][LOSS_PROBE_MISSED], due - 1);
	if (over_budget) {
		count_loss(type, LOSS_OVER_BUDGET);
		return 0;
	}

	sample_begin(capture, ctx, type);
	sample_finish(capture, type, 0, weight);
	return 0;
}

/* Frees the series at once, so that short-lived cgroups never crowd out the others. */
SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(forget_cgroup, struct cgroup *cgroup)
{
	__u64 id = cgroup->kn->id;

	if (cgroup_in_our_hierarchy(cgroup))
		bpf_map_delete_elem(&cgroup_events, &id);
	return 0;
}
