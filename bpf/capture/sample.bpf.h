/* Takes a sample of the running thread, with a single weight. */
#pragma once

#include "bpf/capture/capture.bpf.h"
#include "bpf/shared/cost.bpf.h"
#include "bpf/shared/targets.bpf.h"
#include "bpf/unwind/unwind_entry.h"

/* A perf_event program's context begins with the registers, in ptrace's layout. */
static __always_inline bool overflow_is_in_kernel(const __u64 *overflow)
{
#ifdef __TARGET_ARCH_arm64
	return overflow[32] & FRAME_KERNEL; /* pc */
#else
	return overflow[16] & FRAME_KERNEL; /* rip */
#endif
}

/* arm64 masks its NMIs until it has saved the registers. */
static __always_inline bool overflow_is_in_entry(const __u64 *overflow)
{
#ifdef __TARGET_ARCH_arm64
	return false;
#else
	return entry_is_unfinished(overflow[19] /* rsp */,
				   address_of(task_regs(bpf_get_current_task_btf())),
				   bpf_core_type_size(struct pt_regs));
#endif
}

/* `overflow` is a perf_event program's context, or NULL for a sample with no kernel frames. */
static __always_inline void sample_begin(struct capture *capture, void *overflow, __u32 type)
{
	struct record_copy_start *sample = &capture->copy.start;
	struct thread_state *thread = &sample->thread;

	origin_fill(&sample->origin, bpf_get_current_task_btf(), type);
	thread->n_kernel_frames = 0;
	capture->is_in_entry = false;
	if (overflow && overflow_is_in_kernel(overflow)) {
		capture->is_in_entry = overflow_is_in_entry(overflow);
		thread_state_set_frames(thread, bpf_get_stack(overflow, thread->kernel_frames,
							      sizeof(thread->kernel_frames), 0));
	}
}

static __always_inline void sample_weigh(struct capture *capture, __u8 reason, __u64 weight)
{
	struct record_copy_start *sample = &capture->copy.start;

	thread_state_fill(&sample->thread, bpf_get_current_task_btf());
	if (capture->is_in_entry && sample->thread.pc != PC_NO_STACK)
		sample->thread.pc = PC_UNREADABLE;
	sample->parts.reasons[0] = reason;
	sample->parts.counts[0].samples = 1;
	sample->parts.counts[0].value = weight;
}

/* Returns what capture_finish() does. */
static __always_inline bool sample_finish(struct capture *capture, __u32 type, __u8 reason,
					  __u64 weight)
{
	sample_weigh(capture, reason, weight);
	return capture_finish(capture, type);
}
