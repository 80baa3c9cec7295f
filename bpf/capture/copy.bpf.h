/*
 * When a walk meets a file that has no unwind table yet, we copy the thread's registers, the top of
 * its stack and its mappings to the daemon. The daemon loads the table and finishes the walk.
 */
#pragma once

#include "bpf/capture/remapped.bpf.h"
#include "bpf/capture/thread_state.bpf.h"
#include "bpf/runtimes/interpreter.bpf.h"

/*
 * A process with more mappings than this sends none, as listing them would hold up the CPU. Such a
 * process lives long enough for the daemon to ask for the ones it needs.
 */
#define COPY_MAX_MAPPINGS 512
#define RED_ZONE_BYTES 128

struct copy {
	struct record_copy_start start;
	struct record_copy_mapping mapping;
	struct maple_cursor cursor;
	__u64 page, stack_end;
	bool failed;
	struct runtime_scratch runtime;
};

static __always_inline void copy_send(struct copy *copy, struct record *record, __u64 size_bytes,
				      enum record_kind kind, __u64 wakeup)
{
	*record = copy->start.header;
	record->kind = kind;
	if (bpf_ringbuf_output(&records, record, size_bytes, wakeup))
		copy->failed = true;
}

static long copy_mapping(__u32 i, struct copy **ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct copy *copy = *ctx;
	struct maple_cursor *cursor = &copy->cursor;
	struct mapping *mapping = &copy->mapping.mapping;
	__u64 mm = (__u64)BPF_CORE_READ(task, mm);
	bool is_mapped = vma_find(mm, cursor);
	__u64 next = cursor->last + 1;
	struct vm_area_struct *vma = is_mapped ? mapping_read(mm, cursor, &mapping->code) : NULL;

	if (vma) {
		if (mapping->code.landmark != UNWIND_PLACED)
			remapped_place(&mapping->code);
		runtimes_note_mapping(&copy->runtime, &mapping->code);
		vma_describe(task, vma, CONTEXT_EVENT, mapping);
		copy_send(copy, &copy->mapping.header, sizeof(copy->mapping), RECORD_COPY_MAPPING,
			  BPF_RB_NO_WAKEUP);
	}
	cursor->address = next;
	return copy->failed || !cursor->address;
}

static long copy_page(__u32 i, struct copy **ctx)
{
	struct copy *copy = *ctx;

	if (copy->failed || copy->page >= copy->stack_end)
		return 1;

	struct record_copy_page *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);

	if (!record) {
		copy->failed = true;
		return 1;
	}
	record->header = copy->start.header;
	record->header.kind = RECORD_COPY_PAGE;
	record->address = copy->page;
	copy->page += COPY_PAGE_BYTES;

	/* The untouched middle of a large frame has no page, and is not needed. */
	if (!user_read(record->bytes, COPY_PAGE_BYTES, record->address))
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

static __always_inline void copy_end(struct copy *copy)
{
	struct record_copy_end *end = &copy->runtime.walk.result;

	runtimes_walk(&copy->runtime, &copy->start.thread);

	__u64 size_bytes =
		__builtin_offsetof(struct record_copy_end, stack.words) + end->stack.n_words * 8ULL;

	barrier_var(size_bytes);
	if (size_bytes <= sizeof(*end))
		copy_send(copy, &end->header, size_bytes, RECORD_COPY_END, BPF_RB_FORCE_WAKEUP);
}

/* Sends the current thread, whose sample is in `copy->start`. Returns whether all was sent. */
__noinline int copy_to_daemon(struct copy *copy)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	/* A quarter of the buffer is kept for stacks and counts, which have no fallback. */
	if (!copy || bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
			     bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4 * 3)
		return false;

	thread_state_identify(&copy->start.thread, bpf_get_current_task_btf());
	copy->failed = false;
	copy->start.header.type = copy->start.origin.type;
	copy->start.header.cpu = bpf_get_smp_processor_id();
	copy_send(copy, &copy->start.header, sizeof(copy->start), RECORD_COPY_START,
		  BPF_RB_NO_WAKEUP);

	copy->cursor.address = 0;
	if (BPF_CORE_READ(mm, map_count) <= COPY_MAX_MAPPINGS)
		bpf_loop(2 * COPY_MAX_MAPPINGS + 1, copy_mapping, &copy, 0);

	/* A new frame can extend below the stack's mapping, which grows only when it is touched. */
	copy->cursor.address = copy->start.thread.registers[UNWIND_SP];
	copy->page = (copy->cursor.address - RED_ZONE_BYTES) & ~(COPY_PAGE_BYTES - 1ULL);
	copy->stack_end = vma_find((__u64)mm, &copy->cursor) ? copy->cursor.last : ~0ULL;
	/* Only the arguments and the environment lie above the main thread's frames. */
	if (copy->start.thread.process.start_stack - copy->page < copy->stack_end - copy->page)
		copy->stack_end = copy->start.thread.process.start_stack + 1;
	bpf_loop(COPY_MAX_PAGES, copy_page, &copy, 0);

	if (!copy->failed)
		copy_end(copy);
	return !copy->failed;
}
