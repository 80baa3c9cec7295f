/*
 * Times every wait of every targeted thread, and takes the stacks of some.
 *
 * This runs at each context switch, so the common path is two lookups of task storage, one of a
 * hash map, one reading of the clock and a few atomic additions.
 */
#include "bpf/capture.bpf.h"
#include "bpf/cost.bpf.h"
#include "bpf/wait_holder.bpf.h"
#include "bpf/wait_reason.bpf.h"
#include "bpf/wait_sampling.bpf.h"
#include "bpf/wait_sweep.bpf.h"

#define LCB_F_SPIN 0x1

/* False where the kernel offers no probe from which to take them. */
bool take_stacks;

/* An iterator has given its state to each thread that is older than these probes. */
bool all_adopted;

struct cpu_state {
	struct stints stints;
	__u32 period, taken;
	int running;	   /* the thread that was last seen to get the CPU */
	bool stack_wanted; /* of the thread that is being switched to */
	struct observation seen;
	struct holder holder;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* Global, so that the verifier checks it once for the three parts. */
__noinline int observe(struct cgroup_waits *series, struct observation *seen)
{
	if (!series || !seen)
		return 0;

	__u64 reason = seen->reason, bucket = wait_bucket(seen->length_ns);

	seen->weight_ns = 0;
	barrier_var(reason);
	barrier_var(bucket);
	if (reason >= REASON_COUNT || bucket >= WAIT_BUCKETS)
		return 0;

	struct reason_waits *counted = &series->reasons[reason];
	__u64 before_ns = __sync_fetch_and_add(&counted->total_ns, seen->length_ns);

	__sync_fetch_and_add(&counted->buckets[bucket], 1);
	if (take_stacks)
		seen->weight_ns = sampler_weigh(&counted->sampler, seen, before_ns);
	return 0;
}

/* Notes `cpu->seen` as a part of the sample that the next probe will take. */
__noinline int want_stack(struct cpu_state *cpu, __u64 part, __u64 end_ns, __u32 tid)
{
	struct capture *capture = map_element(&captures, 0);

	barrier_var(part);
	if (!cpu || !capture || part >= MAX_PARTS)
		return 0;

	struct parts *parts = &capture->copy.start.parts;
	struct count *count = &parts->counts[part];

	if (!cpu->stack_wanted) {
		__builtin_memset(parts, 0, sizeof(*parts));
		cpu->stack_wanted = true;
		cpu->taken++;
	}
	parts->reasons[part] = cpu->seen.reason;
	count->samples = 1;
	count->value = cpu->seen.weight_ns;
	count->longest.length_ns = cpu->seen.length_ns;
	count->longest.end_ns = end_ns;
	count->longest.tid = tid;
	count->longest.unusual = cpu->seen.unusual;
	if (part == PART_RUNQUEUE)
		count->longest.holder = cpu->holder;
	return 0;
}

static __always_inline void observe_part(struct cpu_state *cpu, struct cgroup_waits *series,
					 struct task_wait *wait, __u64 start_ns, enum part part,
					 const __u64 *parts_ns)
{
	struct observation *seen = &cpu->seen;

	seen->reason = part_reason(wait, part);
	seen->length_ns = parts_ns[part];
	seen->unbooked_ns = part_unbooked_ns(wait, start_ns, part, parts_ns[part]);
	seen->unusual =
		!is_stall_reason(seen->reason) && thread_finds_unusual(wait, parts_ns[part]);
	observe(series, seen);
}

/* `prev` is NULL if it is not known. */
static __always_inline void wait_end(struct cpu_state *cpu, struct task_struct *prev,
				     struct task_struct *next, __u64 now_ns)
{
	struct task_wait *wait = wait_of(next);
	struct observation *seen = &cpu->seen;
	__u64 parts_ns[MAX_PARTS];

	if (!wait || !wait->start_ns)
		return;

	__u64 start_ns = wait->start_ns;

	wait->start_ns = 0;
	seen->series = wait->series;

	/* Missing if the thread was moved while it waited, and its old cgroup was then removed. */
	struct cgroup_waits *series = bpf_map_lookup_elem(&waits, &seen->series);

	if (!series)
		return;

	seen->now_ns = now_ns;
	seen->cpu_over_budget = cpu->taken > CPU_BUDGET;
	wait_split(wait, next, start_ns, now_ns, parts_ns);

	if (wait->blocked) {
		observe_part(cpu, series, wait, start_ns, PART_BLOCKED, parts_ns);
		if (seen->weight_ns)
			want_stack(cpu, PART_BLOCKED, start_ns + parts_ns[PART_BLOCKED], next->pid);
		/* It may find the kernel lock taken again, and no probe tells of that. */
		if (wait->reason == REASON_LOCK && start_ns - wait->contended_ns < CONTENTION_NS)
			wait->contended_ns = now_ns;
	}
	if (parts_ns[PART_THROTTLED]) {
		observe_part(cpu, series, wait, start_ns, PART_THROTTLED, parts_ns);
		if (seen->weight_ns)
			want_stack(cpu, PART_THROTTLED, now_ns, next->pid);
	}

	observe_part(cpu, series, wait, start_ns, PART_RUNQUEUE, parts_ns);
	if (prev)
		holder_find(&cpu->stints, wait, prev, next, now_ns, seen->weight_ns, &cpu->holder);
	else
		cpu->holder.cgroup_id = 0;
	if (seen->weight_ns)
		want_stack(cpu, PART_RUNQUEUE, now_ns, next->pid);
	if (cpu->holder.cgroup_id)
		__sync_fetch_and_add(&series->held_ns[holder_kind(&cpu->holder, wait->cgroup_id)],
				     parts_ns[PART_RUNQUEUE]);
}

static __always_inline void wait_begin(struct task_struct *task, bool runnable, __u64 now_ns)
{
	struct task_wait *wait = wait_of(task);

	if (!wait) {
		if (all_adopted && task_is_target(task, CONTEXT_EVENT))
			count_loss(SAMPLE_OFFCPU, LOSS_TASK_STATE);
		return;
	}
	wait_follow_cgroup(wait, task, CONTEXT_EVENT);
	if (!wait->targeted || !comm_is_target(task)) {
		wait->start_ns = 0;
		return;
	}

	wait_join_series(wait, task);
	wait->start_ns = now_ns;
	wait->blocked = !runnable;
	if (runnable) {
		wait_set_runnable(wait, task, now_ns);
	} else {
		wait->runnable_ns = 0;
		wait->reason = blocked_reason(task, wait, now_ns);
	}
}

/* Global, or the verifier would check every path of wait_end() after every path of this. */
__noinline int switch_out(bool preempted, __u64 now_ns)
{
	struct task_struct *prev = bpf_get_current_task_btf();

	if (prev->pid && prev->__state != TASK_DEAD)
		wait_begin(prev, preempted || prev->__state == TASK_RUNNING, now_ns);
	return 0;
}

static __always_inline void drop_untaken_stack(struct cpu_state *cpu)
{
	if (cpu->stack_wanted)
		count_loss(SAMPLE_OFFCPU, LOSS_PROBE_MISSED);
	cpu->stack_wanted = false;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!cpu)
		return 0;

	drop_untaken_stack(cpu);
	if (cpu->period != now_ns >> PERIOD_SHIFT) {
		cpu->period = now_ns >> PERIOD_SHIFT;
		cpu->taken = 0;
	}

	switch_out(preempted, now_ns);
	if (next->pid)
		wait_end(cpu, prev, next, now_ns);
	stints_advance(&cpu->stints, prev, now_ns);
	cpu->running = next->pid;
	cost_of_scheduling(now_ns);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);

	if (!wait || !wait->start_ns || wait->runnable_ns)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns();

	wait_set_runnable(wait, task, now_ns);
	cost_of_scheduling(now_ns);
	return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
	wait_create(task);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, struct task_struct *task)
{
	wait_begin(task, true, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/contention_begin")
int BPF_PROG(on_contention, void *lock, unsigned int flags)
{
	if (flags & LCB_F_SPIN)
		return 0;

	struct task_wait *wait = wait_of(bpf_get_current_task_btf());

	if (wait)
		wait->contended_ns = bpf_ktime_get_ns();
	return 0;
}

/* Frees the series at once, so that short-lived cgroups never crowd out the others. */
SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_rmdir, struct cgroup *cgroup)
{
	__u64 id = cgroup->kn->id;

	if (cgroup_in_our_hierarchy(cgroup))
		bpf_map_delete_elem(&waits, &id);
	return 0;
}

/* Some kernels skip a probe for some tasks. The thread that follows one must not lose its wait. */
__noinline int catch_up(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!cpu)
		return 0;
	cpu->running = task->pid;
	cpu->stints.switch_ns = now_ns;
	drop_untaken_stack(cpu);
	wait_end(cpu, NULL, task, now_ns);
	return 0;
}

/*
 * At sched_switch the next thread's memory is not yet in reach. These probes come just after, in
 * that thread, while its stack is still the one that waited.
 */
static __always_inline int after_switch(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;
	if (cpu->running != task->pid)
		catch_up();
	if (!cpu->stack_wanted)
		return 0;
	cpu->stack_wanted = false;

	struct capture *capture = map_element(&captures, 0);

	/* It can have been moved out of the targets while it waited. */
	if (!capture || !task_is_target(task, CONTEXT_EVENT))
		return 0;

	struct thread_state *thread = &capture->copy.start.thread;
	__u64 start_ns = bpf_ktime_get_ns();

	origin_fill(&capture->copy.start.origin, task, SAMPLE_OFFCPU);
	thread_state_fill(thread, task);
	thread_state_set_frames(thread, bpf_get_stack(ctx, thread->kernel_frames,
						      sizeof(thread->kernel_frames), 0));
	capture_finish(capture, SAMPLE_OFFCPU);
	cost_of_sample(SAMPLE_OFFCPU, start_ns);
	return 0;
}

SEC("tp_btf/sched_exit_tp")
int after_switch_tracepoint(void *ctx)
{
	return after_switch(ctx);
}

SEC("kprobe")
int after_switch_kprobe(void *ctx)
{
	return after_switch(ctx);
}
