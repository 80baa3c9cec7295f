/* A sample of the running thread, with one weight. */
#pragma once

#include "bpf/capture.bpf.h"
#include "bpf/cost.bpf.h"
#include "bpf/targets.bpf.h"

/* The context begins with the registers, as ptrace gives them. */
static __always_inline bool overflow_is_in_kernel(const __u64 *overflow)
{
#ifdef __TARGET_ARCH_arm64
	return overflow[32] & FRAME_KERNEL; /* pc */
#else
	return overflow[16] & FRAME_KERNEL; /* rip */
#endif
}

/* `overflow` is a perf_event program's context, or NULL for a sample with no kernel frames. */
static __always_inline void sample_begin(struct capture *capture, void *overflow,
					 enum sample_type type)
{
	struct record_copy_start *sample = &capture->copy.start;
	struct thread_state *thread = &sample->thread;

	origin_fill(&sample->origin, bpf_get_current_task_btf(), type);
	thread->n_kernel_frames = 0;
	if (overflow && overflow_is_in_kernel(overflow))
		thread_state_set_frames(thread, bpf_get_stack(overflow, thread->kernel_frames,
							      sizeof(thread->kernel_frames), 0));
}

static __always_inline void sample_finish(struct capture *capture, enum sample_type type,
					  __u8 reason, __u64 weight)
{
	struct record_copy_start *sample = &capture->copy.start;

	thread_state_fill(&sample->thread, bpf_get_current_task_btf());
	sample->parts.reasons[0] = reason;
	sample->parts.counts[0].samples = 1;
	sample->parts.counts[0].value = weight;
	capture_finish(capture, type);
}
