/*
 * Samples the calls of an allocator by the bytes that they ask for.
 *
 * Only the entry of each function is probed. A return probe would double the cost, and would
 * replace the return address that the walk and C++ exceptions need.
 */
#include "bpf/alloc/alloc.h"
#include "bpf/capture/sample.bpf.h"
#include "bpf/shared/weighted_sampler.bpf.h"

#define MIN_INTERVAL_BYTES 1024

/* No address space is larger, so such a call fails. */
#define MAX_SIZE_BYTES (1ULL << 47)

const volatile __u32 type_id;
const volatile __u64 budget;

/* The probes outlast their request a little, and must add nothing to the next one's profile. */
bool ended;

struct call {
	__u64 function, sp, return_address;
	__u64 size_bytes;
	__u64 code_start, code_end; /* of the allocator */
};

/* Each thread's latest outermost call. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call);
} outer_calls SEC(".maps");

struct cpu_state {
	struct weighted_sampler sampler;
	/* A uprobe's program can be preempted, and the scratch maps are the CPU's. */
	__u64 capturing;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline void call_read(struct call *ret, struct task_struct *task,
				      union alloc_cookie cookie)
{
	struct pt_regs *regs = task_regs(task);

#ifdef __TARGET_ARCH_arm64
	__u64 first = regs->regs[0], second = regs->regs[1], third = regs->regs[2];

	*ret = (struct call){ .function = regs->pc,
			      .sp = regs->sp,
			      .return_address = regs->regs[30] };
#else
	__u64 first = regs->di, second = regs->si, third = regs->dx;

	*ret = (struct call){ .function = regs->ip, .sp = regs->sp };
	user_read(&ret->return_address, sizeof(__u64), ret->sp);
#endif
	ret->code_start = ret->function - cookie.before_bytes;
	ret->code_end = ret->function + cookie.after_bytes;
	if (cookie.size_argument == SIZE_IN_PRODUCT)
		ret->size_bytes =
			first && second > MAX_SIZE_BYTES / first ? MAX_SIZE_BYTES : first * second;
	else if (cookie.size_argument == SIZE_IN_FIRST)
		ret->size_bytes = first;
	else
		ret->size_bytes = cookie.size_argument == SIZE_IN_SECOND ? second : third;
}

/* Allocators build one function on another: realloc(NULL) jumps to malloc, and `new` calls it. */
static __always_inline bool call_is_inside(const struct call *call, const struct call *outer)
{
	if (call->function == outer->function)
		return false;
	if (call->sp == outer->sp)
		return call->return_address == outer->return_address &&
		       call->size_bytes == outer->size_bytes;
	return call->sp < outer->sp && call->return_address >= outer->code_start &&
	       call->return_address < outer->code_end;
}

static __always_inline void take_stack(struct task_struct *task, __u64 size_bytes, __u64 weight)
{
	struct capture *capture = map_element(&captures, 0);
	__u64 start_ns = bpf_ktime_get_ns();

	/* The process was a target when it was probed, and may have moved since. */
	if (!capture || !task_is_target(task, CONTEXT_EVENT))
		return;
	sample_begin(capture, NULL, type_id);
	/* Rounded at random, so that the sum has no bias. */
	capture->copy.start.parts.counts[0].objects =
		(weight + random_below(size_bytes)) / size_bytes;
	sample_finish(capture, type_id, 0, weight);
	cost_of_sample(type_id, start_ns);
}

SEC("uprobe")
int sample_allocation(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	struct call *outer =
		bpf_task_storage_get(&outer_calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct call call;

	call_read(&call, task, (union alloc_cookie){ .word = bpf_get_attach_cookie(ctx) });
	if (ended || !cpu || regs_are_32_bit(task_regs(task)) ||
	    (outer && call_is_inside(&call, outer)))
		return 0;
	if (outer)
		*outer = call;
	if (call.size_bytes >= MAX_SIZE_BYTES)
		return 0;

	__u64 weight =
		weighted_sampler_draw(&cpu->sampler, call.size_bytes, MIN_INTERVAL_BYTES, budget);

	if (!weight)
		return 0;
	if (!outer) {
		count_loss(type_id, LOSS_TASK_STATE);
	} else if (__sync_lock_test_and_set(&cpu->capturing, 1)) {
		count_loss(type_id, LOSS_PROBE_MISSED);
	} else {
		take_stack(task, call.size_bytes, weight);
		__sync_lock_test_and_set(&cpu->capturing, 0);
	}
	return 0;
}

/* Gives a `struct origin` for each process that is a target. */
SEC("iter/task")
int list_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct origin origin;

	if (!task || task->pid != task->tgid || task->flags & PF_KTHREAD || !task->mm ||
	    !task_is_target(task, CONTEXT_SCRAPE))
		return 0;
	origin_fill(&origin, task, type_id);
	bpf_seq_write(ctx->meta->seq, &origin, sizeof(origin));
	return 0;
}
