/*
 * Off-CPU time: times every wait of every targeted thread, and takes the stacks of some.
 *
 * This runs at each context switch, so the common path is one reading of the clock and five
 * additions to the CPU's own counts. All else is left to a review (wait_review.bpf.h). The
 * cost grows with the code that a run touches, and clang does not move a rare branch out of the
 * way, so rare branches are functions of their own.
 */
#include "bpf/capture/capture.bpf.h"
#include "bpf/offcpu/wait_pauses.bpf.h"
#include "bpf/offcpu/wait_stack.bpf.h"
#include "bpf/offcpu/wait_sweep.bpf.h"

#define LCB_F_SPIN 0x1

/* Set once an iterator has created the state of every thread that is older than these probes. */
bool all_adopted;

#define TIMED_SHIFT 8

/* The CPU time spent in timing waits. All CPUs write it, so it is padded to a cache line. */
__u64 scheduling_ns[8] __attribute__((aligned(64)));

static __noinline void cost_of_many_runs(__u64 start_ns)
{
	__sync_fetch_and_add(&scheduling_ns[0], (bpf_ktime_get_ns() - start_ns) << TIMED_SHIFT);
}

/* Times one run in 256, chosen by a hash of its start. */
static __always_inline void cost_of_scheduling(__u64 start_ns)
{
	if (!((__u32)start_ns * 0x61c88647U >> (32 - TIMED_SHIFT)))
		cost_of_many_runs(start_ns);
}

/* Returns whether the thread's next wait is to be timed. `wait` is its state, or NULL. */
static __always_inline bool wait_prepare(struct task_wait *wait, struct task_struct *task)
{
	if (wait) {
		wait->start_ns = 0;
		if (wait->cgroup_id && wait->cgroup_id != task_cgroup(task)->kn->id)
			accounts_close(wait, task);
		return wait_follow(wait, task, CONTEXT_EVENT);
	}
	if (all_adopted && task->__state != TASK_DEAD && task_is_target(task, CONTEXT_EVENT))
		count_loss(type_id, LOSS_TASK_STATE);
	return false;
}

/* How many cgroups have been removed. After that, another may have the same key. */
__u32 n_removals;

/* Whether the thread is still a target, in the cgroup of its series. */
static __always_inline bool wait_is_as_before(const struct task_wait *wait,
					      struct task_struct *task)
{
	return (void *)wait->cgroup_key == task_cgroup_key(task) &&
	       wait->n_removals == n_removals && comm_is_target(task);
}

/* This is global, or the verifier would check every path of the switch after every path of this. */
__noinline int wait_prepare_current(struct task_wait *wait, struct holder *leaving)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_timed = wait_prepare(wait, task);

	if (wait) {
		wait->n_removals = n_removals;
		wait->cgroup_key = (__u64)task_cgroup_key(task);
	}
	/* The id is read last, since the thread can be moved at any moment. */
	barrier();

	__u64 cgroup_id = task_cgroup(task)->kn->id;

	if (wait && wait->series != cgroup_id)
		wait->cgroup_key = 0;
	if (leaving)
		leaving->cgroup_id = cgroup_id;
	return is_timed;
}

/* Global for the same reason. The thread has blocked somewhere else than the last time. */
__noinline int wait_locate_current(struct task_wait *wait, __u64 now_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!wait)
		return 0;
	site_locate(wait, task);
	if (wait->verdict & SITE_HOME && wait->reason == REASON_PARK)
		site_tell_from_home(wait);
	if (wait->retry.site)
		retry_follow(wait, task, now_ns);
	if (may_lead_pauses(task)) {
		pause_look(wait, now_ns);
		wait->place = 0; /* so its next wait comes here too */
	}
	return 0;
}

static __always_inline void switch_out(struct cpu_state *cpu, struct task_struct *prev,
				       bool preempted)
{
	struct task_wait *wait = wait_of(prev);

	cpu->stints.leaving.kernel_thread = prev->flags & PF_KTHREAD;
	if (wait && wait_is_as_before(wait, prev))
		cpu->stints.leaving.cgroup_id = wait->series;
	else if (!wait_prepare_current(wait, &cpu->stints.leaving) || !wait)
		return;

	__u64 now_ns = wait->start_ns = cpu->ending.end_ns;

	if (preempted || prev->__state == TASK_RUNNING) {
		wait_begin_runnable(wait, prev, now_ns);
		return;
	}

	struct pt_regs *regs = task_regs(prev);

	wait_begin_blocked(wait, prev, regs, now_ns);
	if (wait->place != place_of(regs, wait->reason))
		wait_locate_current(wait, now_ns);
	site_apply(wait);
	if (wait->reason == REASON_LOCK)
		hold_contend(now_ns);
	turn_end_if_home(wait, now_ns);
}

/* Begins a switch to `next`. The caller adds the outgoing thread, if it knows it. */
static __always_inline void switch_begin(struct cpu_state *cpu, struct task_struct *next)
{
	if (cpu->review_due || cpu->stack_due)
		stack_give_up(cpu);
	cpu->ending.end_ns = bpf_ktime_get_ns();
	cpu->running = next->pid;
	cpu->stints.leaving.cgroup_id = 0;
}

static __always_inline __u64 time_on_cpu_ns(struct task_struct *task)
{
	if (!bpf_core_field_exists(task->sched_info))
		return 0;
	return saturating_sub(BPF_CORE_READ(task, se.cfs_rq, rq, clock),
			      task->sched_info.last_arrival);
}

/*
 * Some kernels skip the switch probe for some tasks. The thread that runs next must not lose its
 * wait, so this ends it late, for the current thread.
 */
__noinline int catch_up(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;
	switch_begin(cpu, task);
	cpu->ending.end_ns -= task->pid ? time_on_cpu_ns(task) : 0;
	cpu->stints.switch_ns = cpu->ending.end_ns;
	wait_end(cpu, task);
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;
	if (stacks_by_interrupt && cpu->running != prev->pid) {
		catch_up();
		if (cpu->review_due)
			review_wait(cpu, prev);
	}

	switch_begin(cpu, next);
	if (prev->pid)
		switch_out(cpu, prev, preempted);
	if (next->pid)
		wait_end(cpu, next);
	stints_advance(&cpu->stints, cpu->ending.end_ns);
	if (stacks_by_interrupt && cpu->review_due) {
		review_wait(cpu, next);
		if (cpu->stack_due)
			stack_request(cpu, next);
	}
	cost_of_scheduling(cpu->ending.end_ns);
	return 0;
}

static __always_inline bool wait_is_work(const struct task_wait *wait)
{
	return !(wait->verdict & SITE_HOME) || wait->reason == REASON_LOCK;
}

/* For a wait that is long, is in the middle of work, or is an event loop's. */
static __noinline void wake_look_closer(void *ctx, struct task_wait *wait, struct task_struct *task,
					bool is_reviewed)
{
	bool timed_out = wait_timed_out(task, wait->start_ns, wait->runnable_ns);

	/* Most wakeups on a quiet host are an idle thread's timeout, which has nothing to examine.
	 */
	if (timed_out && wait->verdict & SITE_KNOWN && !wait_is_work(wait))
		return;

	__u64 held_ns =
		wait->reason == REASON_LOCK && !timed_out ? hold_end(task, wait->runnable_ns) : 0;
	struct glimpse *glimpse = wait_is_work(wait) ? glimpse_within(wait, held_ns) : NULL;

	if (wait->reason == REASON_POLL && !is_reviewed && waker_is_slow(wait, wait->runnable_ns)) {
		wait->unreviewed_ns[UNREVIEWED_BLOCKED] |= REVIEW_FORCED;
		is_reviewed = true;
	}
	if (!is_reviewed && !glimpse)
		return;
	wake_examine(ctx, wait, task);
	if (glimpse && wait->ended.kind == ENDER_THREAD)
		credit_send(wait, glimpse);
}

static __noinline void wake_early(struct task_wait *wait, struct task_struct *task)
{
	if (!wait->targeted)
		return;
	wait->early_wake_ns = bpf_ktime_get_ns();
	wait_join_queue(wait, task);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);

	if (!wait)
		return 0;
	/* The switch's probe may be writing its state at this moment. */
	if (task_on_cpu(task)) {
		wake_early(wait, task);
		return 0;
	}
	if (!wait->start_ns || wait->runnable_ns)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns();
	bool is_reviewed =
		now_ns - wait->start_ns + wait->unreviewed_ns[UNREVIEWED_BLOCKED] >= REVIEW_NS;

	wait_set_runnable(wait, task, now_ns);
	if ((is_reviewed || wait_is_work(wait) || wait->reason == REASON_POLL) && take_stacks)
		wake_look_closer(ctx, wait, task, is_reviewed);
	cost_of_scheduling(now_ns);
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migration, struct task_struct *task, int cpu)
{
	struct task_wait *wait = wait_of(task);

	if (!wait || !wait->start_ns)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns();

	wait_migrate(wait, task, cpu);
	cost_of_scheduling(now_ns);
	return 0;
}

SEC("tp_btf/block_bio_queue")
int BPF_PROG(on_disk_request, struct bio *bio)
{
	__u64 now_ns = bpf_ktime_get_ns();

	disk_note_request(bio, now_ns);
	cost_of_scheduling(now_ns);
	return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
	wait_create(task);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_wait *wait = wait_of(task);

	if (!wait || !take_stacks)
		return 0;
	if (wait->retry.site)
		retry_report(wait, task);
	accounts_close(wait, task);
	return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_timer, void *timer)
{
	__u64 now_ns = bpf_ktime_get_ns();

	timeout_mark(timer, now_ns);
	cost_of_scheduling(now_ns);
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
		wait_begin_runnable(wait, task, wait->start_ns);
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
	if (!cgroup_in_our_hierarchy(cgroup))
		return 0;
	series_remove(cgroup->kn->id);
	__sync_fetch_and_add(&n_removals, 1);
	return 0;
}

SEC("tp_btf/irq_work_entry")
int on_interrupt(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (cpu && cpu->stack_due && cpu->running == task->pid &&
	    cpu->stack_place == place_of(task_regs(task), 0))
		stack_take(ctx, cpu);
	return 0;
}

/* Where there is no such interrupt, one of the two probes below runs at the end of each switch. */
static __always_inline int after_switch(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!cpu)
		return 0;
	if (cpu->running != task->pid)
		catch_up();
	if (!cpu->review_due)
		return 0;

	__u64 start_ns = bpf_ktime_get_ns();

	review_wait(cpu, task);
	cost_of_scheduling(start_ns);
	if (cpu->stack_due)
		stack_take(ctx, cpu);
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
