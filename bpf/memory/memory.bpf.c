/* Lists each process's anonymous memory, and notes those that the OOM killer ends. */
#include "bpf/memory/memory.h"
#include "bpf/shared/targets.bpf.h"

#define MM_ANONPAGES 1
#define MM_SWAPENTS 2

const volatile __u32 memory_type_id, oom_type_id;

/* By pid, since the kernel can mark several threads of one victim. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_KILLS);
	__type(key, __u32);
	__type(value, struct origin);
} kills SEC(".maps");

/* It lacks what each CPU has yet to add, which is some dozens of pages. */
static __always_inline __s64 anonymous_pages(void *mm)
{
	struct mm_struct___percpu *new = mm;
	struct mm_struct___atomic *old = mm;

	if (bpf_core_field_exists(new->rss_stat[0].count))
		return BPF_CORE_READ(new, rss_stat[MM_ANONPAGES].count) +
		       BPF_CORE_READ(new, rss_stat[MM_SWAPENTS].count);
	if (bpf_core_field_exists(old->rss_stat.count))
		return BPF_CORE_READ(old, rss_stat.count[MM_ANONPAGES].counter) +
		       BPF_CORE_READ(old, rss_stat.count[MM_SWAPENTS].counter);
	return 0;
}

/* Gives a `struct process_memory` for each target. */
SEC("iter/task")
int list_memory(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	/* The child of a vfork() is in its parent's memory. */
	if (!task || task->pid != task->tgid || task->flags & PF_KTHREAD || !task->mm ||
	    address_of(task->mm) == address_of(task->real_parent->mm) ||
	    !task_is_target(task, CONTEXT_SCRAPE))
		return 0;

	__s64 pages = anonymous_pages(task->mm);
	struct process_memory process = {
		{ .cgroup_id = task_cgroup(task)->kn->id, .type = memory_type_id }, pages
	};

	comm_copy(process.origin.comm, task->comm);
	if (pages > 0)
		bpf_seq_write(ctx->meta->seq, &process, sizeof(process));
	return 0;
}

static __always_inline void note_kill(struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct origin origin = { .cgroup_id = task_cgroup_id_probed(task),
				 .pid = probed_pid(task),
				 .type = oom_type_id };
	struct cgroup_entry *cgroup = bpf_map_lookup_elem(&cgroups, &origin.cgroup_id);

	if (!cgroup || !cgroup->targeted || !name_is_target(leader->comm))
		return;
	comm_copy(origin.comm, leader->comm);
	if (bpf_map_update_elem(&kills, &origin.pid, &origin, BPF_ANY))
		count_loss(oom_type_id, LOSS_BUFFER_FULL);
}

/* From Linux 6.9. */
SEC("raw_tp/mark_victim")
int on_victim(struct bpf_raw_tracepoint_args *ctx)
{
	note_kill((void *)ctx->args[0]);
	return 0;
}

/* Before that, the tracepoint above had no task, and this one came after the victim was marked. */
SEC("raw_tp/sched_process_exit")
int on_victim_exit(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (task->pid == task->tgid && BPF_CORE_READ(task, signal, oom_mm))
		note_kill((void *)bpf_get_current_task());
	return 0;
}
