/* type=alloc: samples calls by the bytes that they ask for. It needs only their entries. */
#pragma once

#include "bpf/alloc/call.bpf.h"

#define MIN_INTERVAL_BYTES 1024

/* Each thread's latest outermost call. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call);
} outer_calls SEC(".maps");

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

struct drawn {
	__u64 weight, size_bytes;
};

/* This is global, so that the walk has the stack to itself. */
__noinline int allocated_draw(__u64 cookie, struct drawn *ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	struct call *outer =
		bpf_task_storage_get(&outer_calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct call call;

	call_read(&call, task, (union alloc_cookie){ .word = cookie });
	if (!cpu || !ret || (outer && call_is_inside(&call, outer)))
		return false;
	if (outer)
		*outer = call;
	if (call.size_bytes >= MAX_SIZE_BYTES)
		return false;
	ret->size_bytes = call.size_bytes;
	ret->weight = weighted_sampler_draw(&cpu->samplers[0], call.size_bytes, MIN_INTERVAL_BYTES,
					    budget);
	if (ret->weight && !outer)
		count_loss(type_id, LOSS_TASK_STATE);
	return ret->weight && outer;
}

static __always_inline void allocated_note(union alloc_cookie cookie, __u64 now_ns)
{
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	struct drawn drawn = {};

	if (!cpu || !allocated_draw(cookie.word, &drawn))
		return;

	struct capture *capture = call_begin_sample(bpf_get_current_task_btf(), cpu);

	if (!capture)
		return;
	/* Rounded at random, so that the sum has no bias. */
	capture->copy.start.parts.counts[0].objects =
		(drawn.weight + random_below(drawn.size_bytes)) / drawn.size_bytes;
	sample_finish(capture, type_id, 0, drawn.weight);
	call_end_sample(cpu, now_ns);
}
