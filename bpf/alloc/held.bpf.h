/*
 * type=inuse: keeps each sampled block from the return of its allocation until it is freed.
 *
 * The stack is taken at the entry, and counted under a number, its site, which the block keeps.
 * Only a whole block can be freed, but any part of a mapping can, so the daemon keeps those.
 */
#pragma once

#include "bpf/alloc/call.bpf.h"

#define PROT_NONE 0
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20

/* With so many more blocks held, half as many are sampled, so their map does not fill. */
#define BLOCKS_PER_HALVING 4096

/* A call that has been running for longer was left by an exception. */
#define MAX_CALL_NS 1000000000ULL

#ifdef __TARGET_ARCH_arm64
#define RETURN_ADDRESS_BYTES 0
#else
#define RETURN_ADDRESS_BYTES 8
#endif

__s64 n_held;
__u32 n_sites;

/* A thread's outermost call, until that returns. */
struct running_call {
	struct call call; /* its `sp` is 0 if there is none */
	__u64 start_ns;
	struct held_block block;
	struct held_block former; /* what realloc() was given */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct running_call);
} running_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_HELD_BLOCKS);
	__type(key, struct place);
	__type(value, struct held_block);
} held_blocks SEC(".maps");

struct site_key {
	struct stack_id stack;
	__u32 tid, cpu;
};

/* One that has been evicted just gets a new number. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct site_key);
	__type(value, __u32);
} held_sites SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} region_changes SEC(".maps");

static __always_inline struct place place_of(struct task_struct *task, __u64 address)
{
	return (struct place){ task_pid(task), incarnation_of(task), address };
}

static __always_inline void held_add(struct place place, const struct held_block *block)
{
	if (bpf_map_update_elem(&held_blocks, &place, block, BPF_NOEXIST))
		count_loss(type_id, LOSS_WINDOW_FULL);
	else
		__sync_fetch_and_add(&n_held, 1);
}

static __always_inline struct held_block held_take(struct place place)
{
	struct held_block *found = bpf_map_lookup_elem(&held_blocks, &place), block = {};

	if (!found)
		return block;
	block = *found;
	if (!bpf_map_delete_elem(&held_blocks, &place))
		__sync_fetch_and_add(&n_held, -1);
	return block;
}

/* The daemon reads these on a timer. */
static __always_inline void region_change(struct place place, __u64 length_bytes,
					  struct held_block block)
{
	struct region_change change = { place, length_bytes, block };

	if (bpf_ringbuf_output(&region_changes, &change, sizeof(change), BPF_RB_NO_WAKEUP))
		count_loss(type_id, LOSS_BUFFER_FULL);
}

/* What an allocator does for a call, such as mapping an arena, is part of that call. */
static __always_inline bool is_nested(const struct call *call, const struct running_call *running,
				      __u64 now_ns)
{
	const struct call *outer = &running->call;

	if (call->sp > outer->sp || now_ns - running->start_ns > MAX_CALL_NS)
		return false;
	/* The kernel tells us of every return, but of `new` we know only the usual exits. */
	if (outer->kind != CALL_NEW)
		return true;
	if (call->sp == outer->sp)
		return call->function != outer->function &&
		       call->return_address == outer->return_address;
#ifndef __TARGET_ARCH_arm64
	__u64 word = 0;

	user_read(&word, sizeof(word), outer->sp);
	return word == outer->return_address;
#endif
	return true;
}

static __always_inline bool is_anonymous(struct task_struct *task, __u64 address)
{
	struct maple_cursor cursor = { .address = address };

	if (!vma_find(address_of(task->mm), &cursor))
		return false;

	struct vm_area_struct *vma = (void *)cursor.entry;

	return !BPF_CORE_READ(vma, vm_file);
}

/* Takes out what the call gives back, before another thread can get it. False if it asks for none.
 */
static __always_inline bool release_former(struct task_struct *task, struct running_call *running)
{
	const struct call *call = &running->call;
	struct place place = place_of(task, call->arguments[0]);

	if (call->kind == CALL_REALLOC)
		running->former = held_take(place);
	if (call->kind == CALL_MREMAP ||
	    (call->kind == CALL_MMAP && call->arguments[3] & MAP_FIXED))
		region_change(place, call->arguments[1], (struct held_block){});
	if (call->kind == CALL_MMAP)
		return call->arguments[3] & MAP_ANONYMOUS && (int)call->arguments[2] != PROT_NONE;
	return call->kind != CALL_MREMAP || is_anonymous(task, place.address);
}

/* Each class of sizes has its own budget, so that large buffers do not crowd out a small leak. */
static __always_inline __u64 draw_by_size(struct cpu_state *cpu, __u64 size_bytes)
{
	__u64 halvings = (__u64)n_held / BLOCKS_PER_HALVING, class = 0;

	/* Adds 1 for each bound that it reaches, with no branch for the verifier to follow. */
	for (int i = 1; i < SIZE_CLASSES; i++) {
		__u64 excess = (8ULL << 2 * i) - 1 - size_bytes;

		barrier_var(excess);
		class += excess >> 63;
	}
	barrier_var(class);
	if (class >= SIZE_CLASSES)
		return 0;
	return weighted_sampler_draw(&cpu->samplers[class], size_bytes, 1,
				     (budget >> (halvings & 63)) + 1);
}

/* Returns the site, or 0 if the sample is lost. */
static __always_inline __u32 count_site(struct capture *capture)
{
	struct record_copy_start *sample = &capture->copy.start;

	sample_weigh(capture, 0, 0);
	sample->parts.sites[0] = __sync_fetch_and_add(&n_sites, 1) + 1;

	enum capture_result result = capture_stack(capture);
	struct site_key key = { capture->stack.id, sample->origin.tid, sample->origin.cpu };

	if (result == CAPTURE_IDENTIFIED) {
		__u32 *known = bpf_map_lookup_elem(&held_sites, &key),
		      site = sample->parts.sites[0];

		if (known)
			sample->parts.sites[0] = *known;
		else
			bpf_map_update_elem(&held_sites, &key, &site, BPF_ANY);
	}
	capture_count_parts(capture, type_id, result);
	return result == CAPTURE_FAILED ? 0 : sample->parts.sites[0];
}

static __always_inline void take_stack(__u64 now_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct running_call *running = bpf_task_storage_get(&running_calls, task, NULL, 0);
	struct cpu_state *cpu = map_element(&cpu_states, 0);

	if (!running || !cpu)
		return;

	struct capture *capture = call_begin_sample(task, cpu);

	if (capture) {
		running->block.site = count_site(capture);
		call_end_sample(cpu, now_ns);
	}
	if (!running->block.site)
		running->block.weight = 0;
}

/* Returns whether the call is sampled. This is global, so that the walk has the stack to itself. */
__noinline int held_note_entry(__u64 cookie, __u64 now_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *cpu = map_element(&cpu_states, 0);
	struct call call;

	call_read(&call, task, (union alloc_cookie){ .word = cookie });
	if (call.kind == CALL_FREE)
		held_take(place_of(task, call.arguments[0]));
	if (call.kind == CALL_MUNMAP)
		region_change(place_of(task, call.arguments[0]), call.size_bytes,
			      (struct held_block){});
	if (call.kind >= CALL_MUNMAP || !cpu)
		return false;

	struct running_call *running =
		bpf_task_storage_get(&running_calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!running)
		count_loss(type_id, LOSS_TASK_STATE);
	if (!running || is_nested(&call, running, now_ns))
		return false;
	if (running->block.weight)
		count_loss(type_id, LOSS_PROBE_MISSED);
	running->call = call;
	running->start_ns = now_ns;
	running->former.weight = running->block.weight = 0;
	if (!release_former(task, running) || call.size_bytes >= MAX_SIZE_BYTES)
		return false;
	running->block = (struct held_block){ now_ns, call.size_bytes,
					      .weight = draw_by_size(cpu, call.size_bytes) };
	return running->block.weight != 0;
}

/* `popped_bytes` is how far the stack pointer has moved since the entry, if this is that call. */
__noinline int held_note_return(__u64 popped_bytes)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct running_call *running = bpf_task_storage_get(&running_calls, task, NULL, 0);
	struct pt_regs *regs = task_regs(task);
#ifdef __TARGET_ARCH_arm64
	__u64 result = regs->regs[0];
#else
	__u64 result = regs->ax;
#endif

	if (!running || regs->sp != running->call.sp + popped_bytes)
		return 0;

	struct call *call = &running->call;

	if (call->kind == CALL_POSIX_MEMALIGN &&
	    ((int)result || !user_read(&result, sizeof(result), call->arguments[0])))
		result = 0;
	if (call->kind >= CALL_MMAP) {
		if (running->block.weight && result != ~0ULL)
			region_change(place_of(task, result), call->size_bytes, running->block);
	} else if (result) {
		/* If we have that address, it was freed by a function that we do not know. */
		held_take(place_of(task, result));
		if (running->block.weight)
			held_add(place_of(task, result), &running->block);
	} else if (running->former.weight && call->size_bytes) {
		held_add(place_of(task, call->arguments[0]), &running->former);
	}
	call->sp = running->block.weight = 0;
	return 0;
}

static __always_inline void held_note(union alloc_cookie cookie, __u64 now_ns)
{
	if (cookie.kind == CALL_EXIT)
		held_note_return(0);
	else if (held_note_entry(cookie.word, now_ns))
		take_stack(now_ns);
}
