/*
 * Takes the current thread's stack and counts it.
 *
 * A count is keyed by the stack's id. The frames are sent to the daemon only the first time, so a
 * sample of a known stack wakes nobody and copies nothing.
 */
#pragma once

#define UNWIND_IMPLEMENTATION
#define UNWIND_CACHES_RULES
#define UNWIND_ASKS_RUNTIMES

#include "bpf/capture/copy.bpf.h"
#include "bpf/capture/file_users.bpf.h"
#include "bpf/capture/rule_cache.bpf.h"
#include "bpf/capture/thread_state.bpf.h"
#include "bpf/runtimes/jit.bpf.h"
#include "bpf/runtimes/thread_context.bpf.h"

/* Stacks go back and forth between a few files, so a walk caches the mappings that it meets. */
#define CACHED_MAPPINGS 4

#define JIT_TICK_SHIFT 30 /* about a second */

struct capture {
	struct copy copy; /* `copy.start` is the sample */
	struct unwind_walk walk;
	struct record_stack stack;
	struct record_count count;
	__u64 mm;
	struct unwind_code mappings[CACHED_MAPPINGS];
	__u32 n_mappings;
	bool asked_runtime;
	bool met_jit_code; /* that its runtime did not name */
	bool is_in_entry;  /* the kernel is still saving the thread's registers */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct capture);
} captures SEC(".maps");

static __always_inline bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	return user_read(ret, size_bytes, address);
}

__noinline int capture_find_code(__u64 address, struct unwind_code *ret)
{
	struct capture *capture = map_element(&captures, 0);
	struct maple_cursor cursor = { .address = address };

	if (!capture || !ret)
		return false;

	for (__u32 i = 0; i < CACHED_MAPPINGS && i < capture->n_mappings; i++) {
		if (address >= capture->mappings[i].start && address < capture->mappings[i].end) {
			*ret = capture->mappings[i];
			return true;
		}
	}
	if (!vma_find(capture->mm, &cursor) || !mapping_read(capture->mm, &cursor, ret))
		return false;
	if (ret->landmark != UNWIND_PLACED)
		remapped_place(ret);
	capture->mappings[capture->n_mappings++ % CACHED_MAPPINGS] = *ret;
	runtimes_note_mapping(&capture->copy.runtime, ret);
	file_user_report(ret);
	return true;
}

static __always_inline bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret)
{
	return capture_find_code(address, ret);
}

static __always_inline void *unwind_find_table(void *env, __u64 key)
{
	return bpf_map_lookup_elem(&tables, &key);
}

static __always_inline const union unwind_block *unwind_table_block(void *table, __u32 index)
{
	return map_element(table, index);
}

static __always_inline int unwind_jit_frame(struct unwind_walk *walk, void *env)
{
	struct capture *capture = container_of(walk, struct capture, walk);
	int verdict = jit_unwind(walk, !capture->asked_runtime);

	capture->asked_runtime = true;
	capture->met_jit_code |= verdict == UNWIND_JIT_UNKNOWN;
	return verdict;
}

/* This is global, so that the verifier checks one step once, and not on every path to it. */
__noinline int capture_step(void)
{
	struct capture *capture = map_element(&captures, 0);

	if (!capture)
		return 1;
	unwind_step(&capture->walk, NULL);
	return capture->walk.status != UNWIND_GOING;
}

static long capture_step_callback(__u32 i, void *ctx)
{
	return loop_verdict(capture_step());
}

static __always_inline void capture_walk(struct capture *capture)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct thread_state *thread = &capture->copy.start.thread;
	struct unwind_walk *walk = &capture->walk;

	runtimes_reset(&capture->copy.runtime);
	capture->asked_runtime = capture->met_jit_code = false;
	if (thread->pc == PC_NO_STACK || thread->pc == PC_UNREADABLE) {
		walk->status = thread->pc == PC_NO_STACK ? UNWIND_COMPLETE : UNWIND_BROKEN;
		walk->n_frames = 0;
		return;
	}

	capture->mm = (__u64)BPF_CORE_READ(task, mm);
	capture->n_mappings = 0;
	walk->pc = thread->pc;
	__builtin_memcpy(walk->registers, thread->registers, sizeof(walk->registers));
	unwind_begin(walk);
	bpf_loop(UNWIND_MAX_STEPS, capture_step_callback, NULL, 0);
}

/* This is global for the same reason. It merges into the record's frames, which are unused yet. */
__noinline int capture_interleave_step(struct capture *capture)
{
	if (!capture)
		return 1;

	struct runtime_scratch *runtime = &capture->copy.runtime;

	interleave_step(&runtime->interleaving, &capture->walk, &runtime->walk.interpreter,
			&runtime->walk.result.stack, capture->stack.frames);
	return runtime->interleaving.status != UNWIND_GOING;
}

static long capture_interleave_callback(__u32 i, struct capture **ctx)
{
	return loop_verdict(capture_interleave_step(*ctx));
}

/* If the native walk met an interpreter, this merges the interpreted frames into it. */
__noinline int capture_add_interpreted(struct capture *capture)
{
	if (!capture || !runtimes_walk(&capture->copy.runtime, &capture->copy.start.thread))
		return 0;

	struct interleaving *interleaving = &capture->copy.runtime.interleaving;
	struct unwind_walk *walk = &capture->walk;

	*interleaving = (struct interleaving){};
	bpf_loop(INTERLEAVE_MAX_STEPS, capture_interleave_callback, &capture, 0);

	__u64 n_frames = interleaving->n_frames;

	barrier_var(n_frames);
	if (n_frames <= UNWIND_MAX_FRAMES)
		bpf_probe_read_kernel(walk->frames, n_frames * 8, capture->stack.frames);
	walk->n_frames = interleaving->n_frames;
	walk->status = interleaving->status;
	return 0;
}

static long capture_add_frame(__u32 i, struct capture **ctx)
{
	struct capture *capture = *ctx;
	struct thread_state *thread = &capture->copy.start.thread;
	__u64 index = i, n_kernel = thread->n_kernel_frames, frame;

	/* The barrier keeps clang from checking one copy of the index and using another. */
	barrier_var(index);
	if (index >= MAX_FRAMES)
		return 1;
	if (index < n_kernel && index < MAX_KERNEL_FRAMES)
		frame = thread->kernel_frames[index];
	else
		frame = capture->walk.frames[(index - n_kernel) % UNWIND_MAX_FRAMES];

	capture->stack.frames[index] = frame;
	stack_id_add(&capture->stack.id, frame);
	return 0;
}

/*
 * An address in JIT code means something only in one process and for a while, so this adds both to
 * the stack's id (see exporter/stacks/jit_names.h). It returns true once a tick. We then wake the
 * daemon, so that it symbolizes the code before the process exits or replaces it.
 */
__noinline int capture_add_process(struct capture *capture)
{
	struct control *shared = map_element(&control, 0);

	if (!capture || !shared)
		return false;

	struct record_stack *stack = &capture->stack;

	process_fill(&stack->process, bpf_get_current_task_btf());

	struct jit_slot *slot = &shared->jit[stack->process.pid % JIT_SLOTS];
	__u64 tick = bpf_ktime_get_ns() >> JIT_TICK_SHIFT;
	bool wake = slot->tick != tick;

	stack_id_add(&stack->id, stack->process.pid);
	stack_id_add(&stack->id, stack->process.start_ns);
	stack_id_add(&stack->id, stack->process.start_stack);
	stack_id_add(&stack->id, tick << 32 | slot->epoch);
	slot->tick = tick;
	return wake;
}

/* Computes the stack's id, and sends the stack if it is new. Returns false if that fails. */
static __always_inline bool capture_identify(struct capture *capture)
{
	struct record_stack *stack = &capture->stack;
	__u32 status = capture->walk.status;
	struct control *shared = map_element(&control, 0);

	if (!shared)
		return false;

	stack->header.kind = RECORD_STACK;
	stack->header.type = capture->copy.start.origin.type;
	stack->status =
		status == UNWIND_COMPLETE || status == UNWIND_TRUNCATED ? status : UNWIND_BROKEN;
	stack->n_frames = capture->copy.start.thread.n_kernel_frames + capture->walk.n_frames;
	stack->id = (struct stack_id){ { settings.seed[0], settings.seed[1] } };
	stack_id_add(&stack->id, stack->status * SAMPLE_TYPES + stack->header.type);
	bpf_loop(stack->n_frames, capture_add_frame, &capture, 0);

	bool urgent = capture->met_jit_code && capture_add_process(capture);

	stack_id_mark(&stack->id, capture->met_jit_code);

	__u64 *sent = sent_place(shared, &stack->id);

	if (*sent == stack->id.half[0])
		return true;

	__u64 size_bytes = __builtin_offsetof(struct record_stack, frames) + stack->n_frames * 8ULL;

	barrier_var(size_bytes);
	if (size_bytes > sizeof(*stack) ||
	    !(urgent ? record_send_now(stack, size_bytes) : record_send(stack, size_bytes)))
		return false;
	*sent = stack->id.half[0];
	return true;
}

/* The key holds the thread and its CPU, so nothing here needs to be atomic. */
static __always_inline bool count_add(struct record_count *record)
{
	void *map = map_element(&counts, 0);

	if (!map)
		return false;

	struct count *count = bpf_map_lookup_elem(map, &record->key);

	if (!count) {
		record->header.kind = RECORD_COUNT;
		return !bpf_map_update_elem(map, &record->key, &record->count, BPF_NOEXIST) ||
		       record_send(record, sizeof(*record));
	}
	count->samples += record->count.samples;
	count->value += record->count.value;
	count->objects += record->count.objects;
	count->visits += record->count.visits;
	count->woken += record->count.woken;
	count->notable += record->count.notable;
	if (record->count.longest.length_ns > count->longest.length_ns)
		count->longest = record->count.longest;
	return true;
}

/* Looks the capture up itself, since Linux 6.1 does not accept an argument as a map key. */
__noinline int capture_count(void)
{
	struct capture *capture = map_element(&captures, 0);

	return capture && count_add(&capture->count);
}

enum capture_result {
	CAPTURE_FAILED,
	CAPTURE_IDENTIFIED, /* `stack.id` stands for the stack */
	CAPTURE_COPIED,	    /* the daemon has the whole sample, and will finish the walk */
};

/* The first half of capture_finish(). */
static __always_inline enum capture_result capture_stack(struct capture *capture)
{
	struct record_copy_start *sample = &capture->copy.start;

	capture_walk(capture);
	if (capture->copy.runtime.labels.runtime_id)
		sample->origin.labels_id =
			labels_take(&capture->copy.runtime.labels, sample->thread.thread_pointer,
				    sample->thread.registers[UNWIND_G]);
	else if (sample->thread.tls)
		sample->origin.labels_id =
			thread_context_take(sample->origin.pid, sample->thread.tls);
	if (capture->walk.status == UNWIND_NEEDS_TABLE) {
		if (copy_to_daemon(&capture->copy))
			return CAPTURE_COPIED;
		count_limit(LIMIT_STACK_COPIES);
	}
	capture_add_interpreted(capture);
	return capture_identify(capture) ? CAPTURE_IDENTIFIED : CAPTURE_FAILED;
}

static __always_inline void capture_count_parts(struct capture *capture, __u32 type,
						enum capture_result result)
{
	struct record_copy_start *sample = &capture->copy.start;
	struct record_count *record = &capture->count;

	if (result == CAPTURE_COPIED)
		return;
	record->key.stack = capture->stack.id;
	record->key.origin = sample->origin;
	for (int i = 0; i < MAX_PARTS; i++) {
		if (!sample->parts.counts[i].samples)
			continue;
		record->key.origin.reason = sample->parts.reasons[i];
		record->key.origin.site = sample->parts.sites[i];
		record->count = sample->parts.counts[i];
		if (result == CAPTURE_FAILED || !capture_count())
			count_loss(type, LOSS_BUFFER_FULL);
	}
}

/*
 * Walks the current thread's user stack and counts the sample, whose origin, parts and thread state
 * the caller has put in `copy.start`. Returns whether `stack.id` now stands for that stack.
 */
static __always_inline bool capture_finish(struct capture *capture, __u32 type)
{
	enum capture_result result = capture_stack(capture);

	capture_count_parts(capture, type, result);
	return result == CAPTURE_IDENTIFIED;
}
