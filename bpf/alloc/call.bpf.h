/* Reads a call of an allocator from its thread's registers, and counts what the probes cost. */
#pragma once

#include "bpf/capture/sample.bpf.h"

#include "bpf/alloc/alloc.h"
#include "bpf/shared/weighted_sampler.bpf.h"

/* No address space is larger, so such a call fails. */
#define MAX_SIZE_BYTES (1ULL << 47)

#define SIZE_CLASSES 12

const volatile __u32 type_id;
const volatile __u64 budget;

/* What a trap costs outside our programs, by `is_stepped`. */
__u64 trap_ns[2];

/* The probes outlast their request a little, and must add nothing to the next one's profile. */
bool ended;

struct call {
	__u64 function, sp, return_address;
	__u64 arguments[4];
	__u64 size_bytes;
	__u64 kind;
	__u64 code_start, code_end; /* of the allocator */
};

struct cpu_state {
	struct weighted_sampler samplers[SIZE_CLASSES];
	/* A uprobe's program can be preempted, and the scratch maps are the CPU's. */
	__u64 capturing;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* The nanoseconds that the probes have taken from their processes. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} overheads SEC(".maps");

/* A program that has taken longer than this was preempted. */
#define MAX_PROGRAM_NS 300000

static __always_inline void overhead_add(__u64 start_ns, bool is_stepped)
{
	__u64 *overhead_ns = map_element(&overheads, 0), own_ns = bpf_ktime_get_ns() - start_ns;

	if (overhead_ns)
		*overhead_ns += (own_ns < MAX_PROGRAM_NS ? own_ns : MAX_PROGRAM_NS) +
				(is_stepped ? trap_ns[1] : trap_ns[0]);
}

static __always_inline __u64 call_size(const struct call *call)
{
	__u64 first = call->arguments[0], second = call->arguments[1];

	if (call->kind == CALL_MALLOC || call->kind == CALL_NEW)
		return first;
	if (call->kind == CALL_CALLOC)
		return first && second > MAX_SIZE_BYTES / first ? MAX_SIZE_BYTES : first * second;
	if (call->kind == CALL_POSIX_MEMALIGN || call->kind == CALL_MREMAP)
		return call->arguments[2];
	return second;
}

static __always_inline void call_read(struct call *ret, struct task_struct *task,
				      union alloc_cookie cookie)
{
	struct pt_regs *regs = task_regs(task);

#ifdef __TARGET_ARCH_arm64
	*ret = (struct call){ regs->pc, regs->sp, regs->regs[30],
			      .arguments = { regs->regs[0], regs->regs[1], regs->regs[2],
					     regs->regs[3] } };
#else
	*ret = (struct call){ regs->ip, regs->sp,
			      .arguments = { regs->di, regs->si, regs->dx, regs->cx } };
	user_read(&ret->return_address, sizeof(__u64), ret->sp);
#endif
	ret->kind = cookie.kind;
	ret->code_start = ret->function - cookie.before_bytes;
	ret->code_end = ret->function + cookie.after_bytes;
	ret->size_bytes = call_size(ret);
}

/* Returns the CPU's capture with the sample begun, or NULL. Pass it to call_end_sample(). */
static __always_inline struct capture *call_begin_sample(struct task_struct *task,
							 struct cpu_state *cpu)
{
	struct capture *capture = map_element(&captures, 0);

	if (!capture)
		return NULL;
	if (__sync_lock_test_and_set(&cpu->capturing, 1)) {
		count_loss(type_id, LOSS_PROBE_MISSED);
		return NULL;
	}
	/* The process was a target when it was probed, and may have moved since. */
	if (!task_is_target(task, CONTEXT_EVENT)) {
		__sync_lock_test_and_set(&cpu->capturing, 0);
		return NULL;
	}
	sample_begin(capture, NULL, type_id);
	return capture;
}

static __always_inline void call_end_sample(struct cpu_state *cpu, __u64 start_ns)
{
	cost_of_sample(type_id, start_ns);
	__sync_lock_test_and_set(&cpu->capturing, 0);
}

/* It differs after an exec, and for another process with the same pid. */
static __always_inline __u32 incarnation_of(struct task_struct *task)
{
	return task->group_leader->start_time + task->self_exec_id;
}
