/* This object creates the shared maps, and has the programs that every source needs. */
#include "bpf/capture/remapped.bpf.h"
#include "bpf/shared/targets.bpf.h"

/* The entry stays until the daemon has labelled the samples that are still on their way. */
SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(mark_removed, struct cgroup *cgroup)
{
	struct control *shared = map_element(&control, 0);
	__u64 id = cgroup->kn->id;
	struct cgroup_entry *entry = bpf_map_lookup_elem(&cgroups, &id);

	if (entry && shared && cgroup_in_our_hierarchy(cgroup)) {
		entry->removed = true;
		__sync_fetch_and_add(&shared->cgroups_removed, 1);
	}
	return 0;
}

struct mapping inspected;

/*
 * The daemon runs this while it walks a stack itself. It takes none of the process's locks, which a
 * stuck process may hold. Returns whether the task is still there and the address is code.
 */
SEC("syscall")
int inspect(struct inspection *request)
{
	struct task_struct *task = (void *)request->task.address;
	struct maple_cursor cursor = { .address = request->address };

	if (probed_tid(task) != request->task.tid ||
	    (__u32)BPF_CORE_READ(task, self_exec_id) != request->task.exec_id)
		return false;

	request->switches = ~0ULL;
	if (!BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
		request->switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
	if (!cursor.address)
		return true;

	__u64 mm = (__u64)BPF_CORE_READ(task, mm);
	struct vm_area_struct *vma =
		vma_find(mm, &cursor) ? mapping_read(mm, &cursor, &inspected.code) : NULL;

	if (!vma)
		return false;
	vma_describe(task, vma, CONTEXT_RECORDER, &inspected);
	return true;
}
