/*
 * Samples whatever is on the CPU, on each tick of a clock and at some page faults. One program
 * serves both, so that the start waits for the verifier only once.
 */
#include "bpf/profiler/profiler.h"
#include "bpf/capture/sample.bpf.h"
#include "bpf/shared/weighted_sampler.bpf.h"

const volatile __u32 cpu_type_id, faults_type_id;
const volatile struct address_range softirq_handlers[SOFTIRQ_HANDLERS];

/* The event's own period is no use, since the kernel keeps reporting the old one after a change. */
__u64 period_ns;

/* Each kind has a budget of its own, so that minor faults never crowd out the major ones. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, FAULT_KINDS);
	__type(key, __u32);
	__type(value, struct weighted_sampler);
} fault_samplers SEC(".maps");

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

/*
 * An idle CPU can still be handling softirqs. That is work, so it is kept, without the idle loop.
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

/* Returns how many faults this one stands for, or 0 if it gets no stack. */
static __always_inline __u64 weigh_fault(enum fault_kind kind)
{
	struct weighted_sampler *sampler = map_element(&fault_samplers, kind);

	return sampler ? FAULT_PERIOD(kind) *
				 weighted_sampler_draw(sampler, 1, 1, 1000000000 / period_ns) :
			 0;
}

static __always_inline void note_recent(const struct capture *capture, __u64 weight, bool is_tick)
{
	struct recent_samples *recent = map_element(&recent_samples, bpf_get_smp_processor_id());

	if (!recent)
		return;

	struct recent_sample *sample = &recent->samples[recent->count % RECENT_SAMPLES];

	sample->time_ns = bpf_ktime_get_ns();
	sample->stack = capture->stack.id;
	sample->value = weight;
	sample->origin = capture->count.key.origin;
	if (is_tick)
		recent->glimpse = (struct glimpse){ .time_ns = sample->time_ns,
						    .tid = sample->origin.tid,
						    .weight_ns = weight };
	/* The daemon reads up to this count, on another CPU. */
	__sync_lock_test_and_set(&recent->count, recent->count + 1);
}

static __always_inline void take_sample(void *ctx, __u32 type, __u64 cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = map_element(&captures, 0);

	if (!capture || !task_is_target(task, CONTEXT_EVENT))
		return;

	__u64 weight = cookie == CLOCK_COOKIE ? period_ns : weigh_fault(cookie);

	if (!weight)
		return;
	sample_begin(capture, ctx, type);
	if ((task->pid || keep_softirq_work(capture)) &&
	    sample_finish(capture, type, cookie == CLOCK_COOKIE ? 0 : cookie, weight))
		note_recent(capture, weight, cookie == CLOCK_COOKIE);
}

SEC("perf_event")
int sample_cpu(void *ctx)
{
	__u64 start_ns = bpf_ktime_get_ns(), cookie = bpf_get_attach_cookie(ctx);
	__u32 type = cookie == CLOCK_COOKIE ? cpu_type_id : faults_type_id;

	take_sample(ctx, type, cookie);
	cost_of_sample(type, start_ns);
	return 0;
}
