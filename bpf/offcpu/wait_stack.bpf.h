/*
 * Takes the stack of a wait that has ended. At sched_switch the next thread's memory is not yet in
 * reach, so this happens just afterwards, in that thread, while its stack is still the one that
 * waited.
 *
 * A probe at the end of the switch would run at every switch, for the few that need it. So where it
 * can, the switch's own probe has the CPU interrupt itself instead. The interrupt arrives as soon
 * as the scheduler allows any, and has a tracepoint.
 */
#pragma once

#include "bpf/offcpu/wait_review.bpf.h"
#include "bpf/shared/cost.bpf.h"

const volatile bool stacks_by_interrupt;

/* Nothing is ever put in one of these. The daemon makes one for each CPU. */
struct doorbell {
	__uint(type, MAP_TYPE_USER_RINGBUF);
	__uint(max_entries, 65536); /* whole pages on any host; the real ones have one */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u32);
	__array(values, struct doorbell);
} doorbells SEC(".maps");

/* Older headers lack bpf_user_ringbuf_drain(). */
static long (*const user_ringbuf_drain)(void *map, void *callback, void *context,
					__u64 flags) = (void *)209;

static long ignore_record(void *record, void *context)
{
	return 1;
}

/* To wake a ring buffer's reader from any context, the kernel uses an interrupt on the same CPU. */
static __always_inline void stack_request(struct cpu_state *cpu, struct task_struct *task)
{
	void *doorbell = map_element(&doorbells, bpf_get_smp_processor_id());

	cpu->stack_place = place_of(task_regs(task), 0);
	if (doorbell)
		user_ringbuf_drain(doorbell, ignore_record, NULL, BPF_RB_FORCE_WAKEUP);
}

/* For the current thread, whose stack was not taken in time. Its totals stay right. */
__noinline int stack_give_up(struct cpu_state *cpu)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);
	struct task_wait *wait = wait_of(task);

	if (!cpu)
		return 0;
	count_loss(type_id, LOSS_PROBE_MISSED);
	if (cpu->stack_due && capture && wait && cpu->running == task->pid) {
		const struct parts *parts = &capture->copy.start.parts;

		for (int part = 0; part < MAX_PARTS; part++) {
			struct account *account =
				account_at(wait, part == PART_BLOCKED ?
							 account_choose(wait, parts->sites[part]) :
							 SITE_ACCOUNTS + part - 1);

			if (parts->counts[part].samples)
				__sync_fetch_and_add(&account->time_ns, parts->counts[part].value);
		}
	}
	cpu->review_due = cpu->stack_due = false;
	return 0;
}

/* A function of its own, so that the probe does not set up its large frame at every switch. */
static __noinline void stack_take(void *ctx, struct cpu_state *cpu)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);
	struct task_wait *wait = wait_of(task);

	cpu->stack_due = false;
	if (!capture || !wait)
		return;

	struct record_copy_start *sample = &capture->copy.start;
	struct thread_state *thread = &sample->thread;
	__u64 start_ns = bpf_ktime_get_ns();

	if (cpu->ending.parts.ns[PART_RUNQUEUE] >= CAUSE_MIN_NS)
		sample->parts.counts[PART_RUNQUEUE].longest.holder = cpu->holder;
	wait_origin_fill(&sample->origin, wait, task);
	thread_state_fill(thread, task);
	thread_state_set_frames(thread, bpf_get_stack(ctx, thread->kernel_frames,
						      sizeof(thread->kernel_frames), 0));
	if (!capture_finish(capture, type_id)) {
		/* A copy of a new program's stack lacks interpreted frames, so take another soon.
		 */
		account_at(wait, account_choose(wait, sample->parts.sites[PART_BLOCKED]))
			->stack_epoch = 0;
	} else if (cpu->stack_is_for_retry) {
		wait->retry.stack = capture->stack.id;
		wait->retry.has_stack = true;
	}
	cost_of_sample(type_id, start_ns);
}
