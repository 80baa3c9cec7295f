/*
 * Times every wait of every targeted thread, and takes the stacks of some.
 *
 * This runs at each context switch, so the common path is one reading of the clock and five
 * atomic additions, with no lookup in a map. It costs by the lines of code that it touches,
 * and clang leaves a rare branch where it stands, so those are functions of their own.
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

/* The wait that has just ended. */
struct ending {
	__u64 start_ns, end_ns;
	struct wait_parts parts;
	bool unusual; /* of its blocked part */
};

struct cpu_state {
	int running;	   /* the thread that was last seen to get the CPU */
	bool stack_wanted; /* of the thread that is being switched to */
	struct ending ending;
	struct stints stints;
	struct holder holder; /* for that stack */
	__u32 period, taken;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* Returns whether the sampler has a use for this wait. The running total includes it. */
static __always_inline bool count_wait(struct reason_waits *counted, __u64 length_ns,
				       __u64 *ret_total_ns)
{
	__u64 bucket = wait_bucket(length_ns);

	if (bucket < WAIT_BUCKETS)
		__sync_fetch_and_add(&counted->buckets[bucket], 1);

	/* Read first, it was set by a wait that lies before this one in the total. */
	__u64 quiet_ns = *(volatile __u64 *)&counted->sampler.quiet_until_ns;

	*ret_total_ns = __sync_fetch_and_add(&counted->total_ns, length_ns) + length_ns;
	return *ret_total_ns > quiet_ns;
}

static __always_inline void want_stack(struct cpu_state *cpu, struct parts *parts, __u64 part,
				       const struct observation *seen, __u64 weight_ns)
{
	struct count *count = &parts->counts[part];

	if (!cpu->stack_wanted) {
		__builtin_memset(parts, 0, sizeof(*parts));
		cpu->stack_wanted = true;
		cpu->taken++;
	}
	parts->reasons[part] = seen->reason;
	count->samples = 1;
	count->value = weight_ns;
	count->longest.length_ns = seen->length_ns;
	count->longest.end_ns =
		part == PART_BLOCKED ? cpu->ending.start_ns + seen->length_ns : cpu->ending.end_ns;
	count->longest.unusual = seen->unusual;
}

/* Returns whether it has made the part one of the sample that the next probe will take. */
__noinline int sample_part(struct cpu_state *cpu, struct cgroup_waits *series,
			   struct task_wait *wait, __u64 part, __u64 total_ns)
{
	struct capture *capture = map_element(&captures, 0);

	if (!take_stacks || !cpu || !series || !wait || !capture || part >= MAX_PARTS)
		return false;

	const struct ending *ending = &cpu->ending;
	__u64 reason = part_reason(wait, part), length_ns = ending->parts.ns[part];

	barrier_var(reason);
	if (reason >= REASON_COUNT)
		return false;
	if (cpu->period != ending->end_ns >> PERIOD_SHIFT) {
		cpu->period = ending->end_ns >> PERIOD_SHIFT;
		cpu->taken = 0;
	}

	struct observation seen = {
		.series = wait->series,
		.now_ns = ending->end_ns,
		.length_ns = length_ns,
		.unbooked_ns = part_unbooked_ns(wait, ending->start_ns, part, length_ns),
		.total_before_ns = total_ns - length_ns,
		.reason = reason,
		.unusual = part == PART_BLOCKED && ending->unusual,
		.cpu_over_budget = cpu->taken > CPU_BUDGET,
	};
	__u64 weight_ns = sampler_weigh(&series->reasons[reason].sampler, &seen);

	if (weight_ns)
		want_stack(cpu, &capture->copy.start.parts, part, &seen, weight_ns);
	return weight_ns != 0;
}

static __always_inline bool end_part(struct cpu_state *cpu, struct cgroup_waits *series,
				     struct task_wait *wait, enum part part)
{
	__u64 reason = part_reason(wait, part), total_ns;

	if (part == PART_BLOCKED)
		barrier_var(reason);
	return reason < REASON_COUNT &&
	       count_wait(&series->reasons[reason], cpu->ending.parts.ns[part], &total_ns) &&
	       sample_part(cpu, series, wait, part, total_ns);
}

static __always_inline void end_blocked_part(struct cpu_state *cpu, struct cgroup_waits *series,
					     struct task_wait *wait)
{
	struct ending *ending = &cpu->ending;

	ending->unusual = !is_stall_reason(wait->reason) &&
			  thread_finds_unusual(wait, ending->parts.ns[PART_BLOCKED]);
	/* It may find the kernel lock taken again, and no probe tells of that. */
	if (wait->reason == REASON_LOCK && ending->start_ns - wait->contended_ns < CONTENTION_NS)
		wait->contended_ns = ending->end_ns;
	end_part(cpu, series, wait, PART_BLOCKED);
}

__noinline int end_throttled_part(struct cpu_state *cpu, struct cgroup_waits *series,
				  struct task_wait *wait)
{
	return cpu && series && wait && end_part(cpu, series, wait, PART_THROTTLED);
}

static __always_inline void end_queued_part(struct cpu_state *cpu, struct cgroup_waits *series,
					    struct task_wait *wait, struct task_struct *task)
{
	const struct holder *holder = &cpu->stints.leaving;

	if (end_part(cpu, series, wait, PART_RUNQUEUE) || wait_was_moved(wait, task) ||
	    cpu->stints.long_end_ns > wait->runnable_ns) {
		holder_find(&cpu->stints, wait, wait_was_moved(wait, task), cpu->ending.end_ns,
			    &cpu->holder);
		holder = &cpu->holder;
	}
	holder_count(series, holder, wait->cgroup_id, cpu->ending.parts.ns[PART_RUNQUEUE]);
}

/* The caller has set the `end_ns` of the CPU's ending. */
static __always_inline void wait_end(struct cpu_state *cpu, struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);
	struct ending *ending = &cpu->ending;

	if (!wait || !wait->start_ns)
		return;

	ending->start_ns = wait->start_ns;
	wait->start_ns = 0;
	wait_split(wait, task, ending->start_ns, ending->end_ns, &ending->parts);

	/* Missing if the thread was moved while it waited, and its old cgroup was then removed. */
	struct cgroup_waits *series = series_find(wait->series);

	if (!series)
		return;
	if (wait->blocked)
		end_blocked_part(cpu, series, wait);
	if (ending->parts.ns[PART_THROTTLED])
		end_throttled_part(cpu, series, wait);
	end_queued_part(cpu, series, wait, task);
}

/* Returns whether the thread's next wait is to be timed. `wait` is its state, or NULL. */
static __always_inline bool wait_prepare(struct task_wait *wait, struct task_struct *task)
{
	if (wait) {
		wait->start_ns = 0;
		return wait_follow(wait, task, CONTEXT_EVENT);
	}
	if (all_adopted && task->__state != TASK_DEAD && task_is_target(task, CONTEXT_EVENT))
		count_loss(SAMPLE_OFFCPU, LOSS_TASK_STATE);
	return false;
}

/* Global, or the verifier would check every path of the switch after every path of this. */
__noinline int wait_prepare_current(struct task_wait *wait)
{
	return wait_prepare(wait, bpf_get_current_task_btf());
}

static __always_inline void switch_out(struct cpu_state *cpu, struct task_struct *prev,
				       bool preempted)
{
	__u64 cgroup_id = task_cgroup(prev)->kn->id;

	cpu->stints.leaving.cgroup_id = cgroup_id;
	cpu->stints.leaving.kernel_thread = prev->flags & PF_KTHREAD;

	struct task_wait *wait = wait_of(prev);
	bool as_before = wait && wait->series == cgroup_id && comm_is_target(prev);

	if ((!as_before && !wait_prepare_current(wait)) || !wait)
		return;

	wait->start_ns = cpu->ending.end_ns;
	wait_begin(wait, prev, preempted || prev->__state == TASK_RUNNING, wait->start_ns);
}

static __noinline void drop_untaken_stack(struct cpu_state *cpu)
{
	count_loss(SAMPLE_OFFCPU, LOSS_PROBE_MISSED);
	cpu->stack_wanted = false;
}

/* Starts on a switch to the thread. Which one leaves is for the caller to add, if it knows. */
static __always_inline void switch_begin(struct cpu_state *cpu, struct task_struct *next)
{
	cpu->ending.end_ns = bpf_ktime_get_ns();
	cpu->running = next->pid;
	cpu->stints.leaving.cgroup_id = 0;
	if (cpu->stack_wanted)
		drop_untaken_stack(cpu);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;

	switch_begin(cpu, next);
	if (prev->pid)
		switch_out(cpu, prev, preempted);
	if (next->pid)
		wait_end(cpu, next);
	stints_advance(&cpu->stints, cpu->ending.end_ns);
	cost_of_scheduling(cpu->ending.end_ns);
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

SEC("tp_btf/sched_process_free")
int BPF_PROG(on_free_task, struct task_struct *task)
{
	wait_free(task);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);

	if (wait_prepare(wait, task)) {
		wait->start_ns = bpf_ktime_get_ns();
		wait_begin(wait, task, true, wait->start_ns);
	}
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
	if (cgroup_in_our_hierarchy(cgroup))
		series_remove(cgroup->kn->id);
	return 0;
}

/* Some kernels skip a probe for some tasks. The thread that follows one must not lose its wait. */
__noinline int catch_up(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;
	switch_begin(cpu, task);
	cpu->stints.switch_ns = cpu->ending.end_ns;
	wait_end(cpu, task);
	return 0;
}

/* A function of its own, so that the probe does not set up its large frame at every switch. */
static __noinline int take_stack(void *ctx, struct cpu_state *cpu)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);

	cpu->stack_wanted = false;
	/* It can have been moved out of the targets while it waited. */
	if (!capture || !task_is_target(task, CONTEXT_EVENT))
		return 0;

	struct record_copy_start *sample = &capture->copy.start;
	struct thread_state *thread = &sample->thread;
	__u64 start_ns = bpf_ktime_get_ns();

	for (int part = 0; part < MAX_PARTS; part++)
		sample->parts.counts[part].longest.tid = task->pid;
	sample->parts.counts[PART_RUNQUEUE].longest.holder = cpu->holder;
	origin_fill(&sample->origin, task, SAMPLE_OFFCPU);
	thread_state_fill(thread, task);
	thread_state_set_frames(thread, bpf_get_stack(ctx, thread->kernel_frames,
						      sizeof(thread->kernel_frames), 0));
	capture_finish(capture, SAMPLE_OFFCPU);
	cost_of_sample(SAMPLE_OFFCPU, start_ns);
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
	if (cpu->stack_wanted)
		take_stack(ctx, cpu);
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
