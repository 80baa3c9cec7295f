/*
 * Credits each overflow of a performance counter to the cgroup that is running, and takes its
 * stack.
 *
 * An overflow weighs what the counter has gained since the last one that this program saw. That is
 * normally one period, and it stays right when the period changes or the kernel skips the program.
 *
 * The kernel times the PMU's interrupt handler, and once that takes 2.5 us on average it lowers
 * kernel.perf_event_max_sample_rate for the whole host, for good. A stack takes many times that. So
 * the handler only notes the overflow, and a tracepoint that follows it in the same interrupt does
 * the rest. A software event has no such handler, and is sampled at once.
 *
 * On x86 both run in an NMI. The kernel skips a perf_event program that would interrupt another, so
 * nothing is noted while a software event is being sampled. The other probes that an NMI can
 * interrupt have scratch maps of their own.
 */
#include "bpf/capture/sample.bpf.h"

#include "bpf/pmu/events.h"
#include "bpf/pmu/events_rivals.bpf.h"

/* Counts are scaled up by at most this factor, since a starved group says nothing of the rest. */
#define MAX_MULTIPLEXING 16

/* How many events can overflow in one interrupt and still be sampled. */
#define MAX_NOTED 4

/* The handler, the tracepoint and this program together have fewer frames than this. */
#define MAX_INTERRUPT_FRAMES 32

/* The register's index in a perf_event program's context. */
#ifdef __TARGET_ARCH_arm64
#define OVERFLOW_PC 32
#else
#define OVERFLOW_PC 16
#endif

struct overflow {
	__u64 source; /* its index */
	struct bpf_perf_event_value value;
};

/* What the handler leaves for the tracepoint. */
struct interrupt {
	__u64 n_overflows;
	__u64 kernel_pc; /* the interrupted address, or 0 for user space */
	__u32 tid;
	struct overflow overflows[MAX_NOTED];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct interrupt);
} interrupts SEC(".maps");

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

/* This ring buffer only wakes the daemon. Its size suits any page size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} alarms SEC(".maps");

/* Too large for the stack. */
struct cgroup_events no_events;

/* A thread has been seen waiting for a counter. The daemon clears this at each turn. */
bool counters_wanted;

static __always_inline void watch_rivals(void)
{
	__u32 alarm = ALARM_COUNTERS_WANTED;

	if (counters_wanted || !thread_lacks_counter())
		return;
	counters_wanted = true;
	bpf_ringbuf_output(&alarms, &alarm, sizeof(alarm), BPF_RB_FORCE_WAKEUP);
}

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
static __always_inline __u64 weigh(struct event_source *source, struct bpf_perf_event_value now,
				   __u64 *ret_due)
{
	__u64 period = source->period;

	if (now.counter <= source->count)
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
		__sync_fetch_and_add(&events->counts[event % MAX_SAMPLED_EVENTS], weight);
}

/* Credits the overflow to its cgroup. Returns its weight, or 0 if it gets no stack. */
__noinline __u64 count_overflow(struct overflow *overflow)
{
	struct event_source *source = overflow ? map_element(&sources, overflow->source) : NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	struct control *shared = map_element(&control, 0);

	if (!source || !shared)
		return 0;

	__u64 due = 1, weight = weigh(source, overflow->value, &due);
	bool over_budget = source->alarmed;

	watch_rate(source);
	if (!weight || !task_is_target(task, CONTEXT_EVENT))
		return 0;
	credit(task_cgroup(task), source->event, weight);

	__u64 type = source->type;

	barrier_var(type);
	if (type >= SAMPLE_TYPES)
		return 0;
	if (due > 1)
		__sync_fetch_and_add(&shared->lost[type][LOSS_PROBE_MISSED], due - 1);
	if (!over_budget)
		return weight;
	__sync_fetch_and_add(&shared->lost[type][LOSS_OVER_BUDGET], 1);
	return 0;
}

/* Global, so that the verifier checks it once. The caller has put the kernel frames in place. */
__noinline int sample_overflow(__u32 source_index, __u64 weight)
{
	struct event_source *source = map_element(&sources, source_index);
	struct capture *capture = map_element(&captures, 0);

	if (!source || !capture)
		return 0;

	__u64 type = source->type;

	barrier_var(type);
	if (type >= SAMPLE_TYPES)
		return 0;
	/*
	 * Without this, clang spills `type` before the check, and 6.1 knows no bound for that copy.
	 */
	barrier_var(type);
	origin_fill(&capture->copy.start.origin, bpf_get_current_task_btf(), type);
	sample_finish(capture, type, 0, weight);
	return 0;
}

/* Returns the state of the sample's thread, which has only its kernel frames so far. */
static __always_inline struct thread_state *take_kernel_frames(void *ctx, bool in_kernel)
{
	struct capture *capture = map_element(&captures, 0);

	if (!capture)
		return NULL;

	struct thread_state *thread = &capture->copy.start.thread;

	thread->n_kernel_frames = 0;
	if (in_kernel)
		thread_state_set_frames(thread, bpf_get_stack(ctx, thread->kernel_frames,
							      sizeof(thread->kernel_frames), 0));
	return thread;
}

static __always_inline bool overflow_read(void *ctx, struct overflow *ret)
{
	ret->source = bpf_get_attach_cookie(ctx);
	return !bpf_perf_prog_read_value(ctx, &ret->value, sizeof(ret->value));
}

SEC("perf_event")
int sample_software_event(void *ctx)
{
	struct overflow overflow = {};
	__u64 weight = overflow_read(ctx, &overflow) ? count_overflow(&overflow) : 0;

	if (weight && take_kernel_frames(ctx, overflow_is_in_kernel(ctx)))
		sample_overflow(overflow.source, weight);
	return 0;
}

/*
 * If there is no room for a note, the event's next overflow counts this one as missed, and takes
 * its weight.
 */
SEC("perf_event")
int note_overflow(__u64 *ctx)
{
	struct interrupt *interrupt = map_element(&interrupts, 0);

	if (!interrupt)
		return 0;

	__u64 n = interrupt->n_overflows;

	barrier_var(n);
	if (n >= MAX_NOTED || !overflow_read(ctx, &interrupt->overflows[n]))
		return 0;
	interrupt->kernel_pc = overflow_is_in_kernel(ctx) ? ctx[OVERFLOW_PC] : 0;
	interrupt->tid = bpf_get_current_pid_tgid();
	interrupt->n_overflows = n + 1;
	return 0;
}

/* Drops the interrupt's own frames from the top of the stack, down to the interrupted address. */
__noinline int keep_frames_from(struct thread_state *thread, __u64 pc)
{
	if (!thread)
		return 0;

	for (__u64 first = 0; first < MAX_INTERRUPT_FRAMES && first < thread->n_kernel_frames;
	     first++) {
		if (thread->kernel_frames[first] != pc)
			continue;
		/* It copies upwards, a word at a time, so the overlap does no harm. */
		bpf_probe_read_kernel(thread->kernel_frames, (MAX_KERNEL_FRAMES - first) * 8,
				      &thread->kernel_frames[first]);
		thread->n_kernel_frames -= first;
		return 0;
	}
	thread->kernel_frames[0] = pc;
	thread->n_kernel_frames = 1;
	return 0;
}

static __always_inline void sample_interrupt(void *ctx, struct interrupt *interrupt)
{
#pragma unroll
	for (__u64 i = 0; i < MAX_NOTED; i++) {
		struct overflow *overflow = &interrupt->overflows[i];
		__u64 weight = i < interrupt->n_overflows ? count_overflow(overflow) : 0;
		__u64 pc = interrupt->kernel_pc;

		if (!weight)
			continue;

		struct thread_state *thread = take_kernel_frames(ctx, pc);

		if (thread && pc)
			keep_frames_from(thread, pc);
		sample_overflow(overflow->source, weight);
	}
	watch_rivals();
}

#ifdef __TARGET_ARCH_arm64
SEC("tp_btf/irq_handler_exit")
#else
SEC("tp_btf/nmi_handler")
#endif
int after_interrupt(void *ctx)
{
	struct interrupt *interrupt = map_element(&interrupts, 0);

	if (!interrupt || !interrupt->n_overflows)
		return 0;
	/* If the kernel skipped this program before, the note can belong to another thread. */
	if (interrupt->tid == (__u32)bpf_get_current_pid_tgid())
		sample_interrupt(ctx, interrupt);
	interrupt->n_overflows = 0;
	return 0;
}

/* perf enables a command's events at its exec, and a short one would end before any overflow. */
SEC("tp_btf/sched_process_exec")
int after_exec(void *ctx)
{
	watch_rivals();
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
