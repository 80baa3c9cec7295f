/* The uprobes on allocators. A request loads only those of its type. */
#include "bpf/alloc/allocated.bpf.h"
#include "bpf/alloc/held.bpf.h"

static __always_inline bool is_wanted(void)
{
	return !ended && !regs_are_32_bit(task_regs(bpf_get_current_task_btf()));
}

SEC("uprobe")
int sample_allocation(void *ctx)
{
	union alloc_cookie cookie = { .word = bpf_get_attach_cookie(ctx) };
	__u64 now_ns = bpf_ktime_get_ns();

	if (is_wanted())
		allocated_note(cookie, now_ns);
	overhead_add(now_ns, cookie.is_stepped);
	return 0;
}

SEC("uprobe")
int follow_call(void *ctx)
{
	union alloc_cookie cookie = { .word = bpf_get_attach_cookie(ctx) };
	__u64 now_ns = bpf_ktime_get_ns();

	if (is_wanted())
		held_note(cookie, now_ns);
	overhead_add(now_ns, cookie.is_stepped);
	return 0;
}

SEC("uretprobe")
int follow_return(void *ctx)
{
	__u64 now_ns = bpf_ktime_get_ns();

	if (is_wanted())
		held_note_return(RETURN_ADDRESS_BYTES);
	overhead_add(now_ns, false);
	return 0;
}

/* The daemon times a trap with this. It reads the clock, since the others cannot time that. */
SEC("uprobe")
int time_trap(void *ctx)
{
	bpf_ktime_get_ns();
	return 0;
}

/* Gives a `struct alloc_target` for each process that is a target. */
SEC("iter/task")
int list_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct alloc_target target;

	if (!task || task->pid != task->tgid || task->flags & PF_KTHREAD || !task->mm ||
	    !task_is_target(task, CONTEXT_SCRAPE))
		return 0;
	origin_fill(&target.origin, task, type_id);
	target.incarnation = incarnation_of(task);
	bpf_seq_write(ctx->meta->seq, &target, sizeof(target));
	return 0;
}
