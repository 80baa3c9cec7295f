/* Samples whatever is on the CPU, on each tick of a clock. */
#include "bpf/profiler.h"
#include "bpf/capture.bpf.h"
#include "bpf/cost.bpf.h"
#include "bpf/targets.bpf.h"

const volatile struct address_range softirq_handlers[SOFTIRQ_HANDLERS];

/* Not the event's own period, which the kernel goes on reporting after it has been changed. */
__u64 period_ns;

static long find_softirq(__u32 i, struct capture **ctx)
{
	struct thread_state *thread = &(*ctx)->copy.start.thread;
	__u64 index = i;

	barrier_var(index);
	if (index >= MAX_KERNEL_FRAMES)
		return 1;

	__u64 frame = thread->kernel_frames[index];

	for (int h = 0; h < SOFTIRQ_HANDLERS; h++) {
		if (frame >= softirq_handlers[h].start && frame < softirq_handlers[h].end) {
			thread->n_kernel_frames = i + 1;
			return 1;
		}
	}
	return 0;
}

/* An idle CPU can still be handling softirqs. That is work, so it is kept, without the idle loop.
 */
static __always_inline bool keep_softirq_work(struct capture *capture)
{
	struct record_copy_start *sample = &capture->copy.start;
	__u32 n_frames = sample->thread.n_kernel_frames;
	char name[COMM_BYTES] = "softirq";

	sample->thread.n_kernel_frames = 0;
	bpf_loop(n_frames, find_softirq, &capture, 0);
	__builtin_memcpy(sample->origin.comm, name, COMM_BYTES);
	__builtin_memcpy(sample->origin.thread, name, COMM_BYTES);
	return sample->thread.n_kernel_frames;
}

static __always_inline void take_sample(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);

	if (!capture || !task_is_target(task, CONTEXT_EVENT))
		return;

	struct record_copy_start *sample = &capture->copy.start;
	struct thread_state *thread = &sample->thread;

	origin_fill(&sample->origin, task, SAMPLE_CPU);
	thread_state_set_frames(thread, bpf_get_stack(ctx, thread->kernel_frames,
						      sizeof(thread->kernel_frames), 0));
	if (!task->pid && !keep_softirq_work(capture))
		return;

	thread_state_fill(thread, task);
	sample->parts.counts[0].samples = 1;
	sample->parts.counts[0].value = period_ns;
	capture_finish(capture, SAMPLE_CPU);
}

SEC("perf_event")
int sample_cpu(void *ctx)
{
	__u64 start_ns = bpf_ktime_get_ns();

	take_sample(ctx);
	cost_of_sample(SAMPLE_CPU, start_ns);
	return 0;
}
