/*
 * Finds a task's cgroup, and whether it is a target. A cgroup's path is checked against the targets
 * when a task is first seen in it, so a target need not exist in advance and a short-lived one is
 * not missed.
 */
#pragma once

#include "bpf/shared/path.bpf.h"
#include "bpf/shared/task_ids.bpf.h"

#define CPU_CONTROLLER bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id)

static __always_inline struct cgroup *task_cgroup(struct task_struct *task)
{
	if (settings.cgroup_v2 || !bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id))
		return task->cgroups->dfl_cgrp;
	return task->cgroups->subsys[CPU_CONTROLLER]->cgroup;
}

/* An address that stands for that cgroup until it is removed, and that takes fewer reads to find.
 */
static __always_inline void *task_cgroup_key(struct task_struct *task)
{
	if (settings.cgroup_v2 || !bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id))
		return task->cgroups->dfl_cgrp;
	return task->cgroups->subsys[CPU_CONTROLLER];
}

/* The cgroup's id for a task that is only known by its address. */
static __always_inline __u64 task_cgroup_id_probed(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct cgroup_subsys_state *state = NULL;

	if (settings.cgroup_v2 || !bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id))
		return BPF_CORE_READ(set, dfl_cgrp, kn, id);
	bpf_probe_read_kernel(&state, sizeof(void *), &set->subsys[CPU_CONTROLLER]);
	return BPF_CORE_READ(state, cgroup, kn, id);
}

/* Ids are unique only within one hierarchy, and events come from all of them. */
static __always_inline bool cgroup_in_our_hierarchy(struct cgroup *cgroup)
{
	return cgroup->root->hierarchy_id ==
	       task_cgroup(bpf_get_current_task_btf())->root->hierarchy_id;
}

static long cgroup_climb(__u32 i, struct path_builder **ctx)
{
	struct path_builder *path = *ctx;
	struct cgroup *cgroup = (void *)path->node;
	struct cgroup *parent = BPF_CORE_READ(cgroup, self.parent, cgroup);
	struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);

	if (BPF_CORE_READ(node, id) == settings.root_cgroup_id)
		return 1;
	if (!parent) {
		path->entry.outside = settings.root_cgroup_id != 0;
		return 1;
	}
	path_push(path, BPF_CORE_READ(node, name));
	path->node = (__u64)parent;
	return 0;
}

static __always_inline bool path_is_target(struct path_builder *path)
{
	__u64 length = path->length;

	if (path->entry.outside)
		return settings.all_cgroups;

	bpf_probe_read_kernel(path->key.path, TARGET_BYTES, path->text);
	path->key.bits = TARGET_BYTES * 8;
	if (length < TARGET_BYTES) {
		path->key.path[length] = '/';
		path->key.bits = (length + 1) * 8;
	}

	bool *listed = bpf_map_lookup_elem(&target_cgroups, &path->key);

	return listed ? *listed : settings.all_cgroups;
}

enum verdict {
	VERDICT_TARGET = 1,
	VERDICT_KEPT = 2, /* the cgroup is in the map, so the verdict need not be asked for again */
};

/* Global, so that the verifier checks it once rather than at each call. */
__noinline int cgroup_classify(__u64 address, enum context context)
{
	struct path_builder *path = map_element(&path_builders, context);
	struct control *shared = map_element(&control, 0);
	struct cgroup *cgroup = (void *)address;
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

	if (!path || !shared)
		return 0;

	path->node = address;
	path->entry.outside = false;
	path_build(path, cgroup_climb, path->entry.path);
	path->entry.targeted = path_is_target(path);

	/* A task can still be exiting after its cgroup has been removed. */
	path->entry.removed = !(BPF_CORE_READ(cgroup, self.flags) & CSS_ONLINE);
	if (path->entry.removed)
		__sync_fetch_and_add(&shared->cgroups_removed, 1);

	if (bpf_map_update_elem(&cgroups, &id, &path->entry, BPF_NOEXIST))
		return path->entry.targeted;
	return path->entry.targeted | VERDICT_KEPT;
}

static __always_inline int cgroup_verdict(struct cgroup *cgroup, enum context context)
{
	__u64 id = cgroup->kn->id;
	struct cgroup_entry *entry = bpf_map_lookup_elem(&cgroups, &id);

	if (entry)
		return entry->targeted | VERDICT_KEPT;
	return cgroup_classify(address_of(cgroup), context);
}

/* Names are compared and hashed whole. The kernel pads them with zeros. */
static __always_inline void comm_copy(char *ret, const char *comm)
{
	bpf_probe_read_kernel(ret, COMM_BYTES, comm);
}

/* `name` is the address of a process's name. */
static __always_inline bool name_is_target(const char *name)
{
	char comm[COMM_BYTES] __attribute__((aligned(8)));

	if (!settings.filter_comms)
		return true;
	comm_copy(comm, name);

	bool *listed = bpf_map_lookup_elem(&target_comms, comm);

	return listed ? *listed : settings.all_comms;
}

static __always_inline bool comm_is_target(struct task_struct *task)
{
	return !settings.filter_comms || name_is_target(task->group_leader->comm);
}

static __always_inline bool task_is_target(struct task_struct *task, enum context context)
{
	return (cgroup_verdict(task_cgroup(task), context) & VERDICT_TARGET) &&
	       comm_is_target(task);
}

static __always_inline void origin_fill(struct origin *origin, struct task_struct *task, __u32 type)
{
	origin->cgroup_id = task_cgroup(task)->kn->id;
	origin->labels_id = 0;
	origin->pid = task_pid(task);
	origin->tid = task_tid(task);
	origin->site = 0;
	origin->cpu = task->thread_info.cpu;
	origin->type = type;
	origin->reason = 0;
	comm_copy(origin->comm, task->group_leader->comm);
	comm_copy(origin->thread, task->comm);
}
