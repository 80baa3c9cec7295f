/* Which disk a thread waited for, and which cgroups wrote to it meanwhile. */
#pragma once

#include "bpf/offcpu/wait_sockets.bpf.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_WRITE 1

/* A thread waits for I/O that it asked for during the wait's system call, or just before. */
#define OWN_IO_AGE_NS 100000000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
	char disk_name[32];
};

struct block_device {
	struct gendisk *bd_disk;
};

struct blkcg {
	struct cgroup_subsys_state css;
};

struct blkcg_gq {
	struct blkcg *blkcg;
};

struct bvec_iter {
	unsigned int bi_size;
};

struct bio {
	struct block_device *bi_bdev;
	unsigned int bi_opf;
	struct bvec_iter bi_iter;
	struct blkcg_gq *bi_blkg;
};

struct super_block___disk {
	struct block_device *s_bdev;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 2048);
	__type(key, struct writer_key);
	__type(value, struct writer);
} writers SEC(".maps");

/* The kernel writes dirty pages back in its own threads. Only cgroup v2 tells for whom. */
static __always_inline struct cgroup *writer_cgroup(struct bio *bio, struct task_struct *task)
{
	if (!(task->flags & PF_KTHREAD))
		return task_cgroup(task);
	if (!settings.cgroup_v2 || !bpf_core_field_exists(bio->bi_blkg))
		return NULL;

	struct cgroup *cgroup = bio->bi_blkg->blkcg->css.cgroup;

	return cgroup->level ? cgroup : NULL;
}

static __always_inline void writer_count(struct bio *bio, struct task_struct *task, __u64 disk,
					 __u64 now_ns)
{
	struct cgroup *cgroup = writer_cgroup(bio, task);

	if (!cgroup)
		return;

	struct writer_key key = { disk, cgroup->kn->id, now_ns >> WRITE_TICK_SHIFT };
	struct writer *writer = bpf_map_lookup_elem(&writers, &key);
	__u32 pid = task->flags & PF_KTHREAD ? 0 : task_pid(task);

	if (writer) {
		__sync_fetch_and_add(&writer->bytes, bio->bi_iter.bi_size);
		if (writer->pid != pid)
			writer->pid = 0;
		return;
	}

	struct writer first = { .bytes = bio->bi_iter.bi_size, .first_ns = now_ns, .pid = pid };

	/* This gives the daemon the cgroup's path. */
	cgroup_verdict(cgroup, CONTEXT_EVENT);
	comm_copy(first.comm, task->group_leader->comm);
	bpf_map_update_elem(&writers, &key, &first, BPF_NOEXIST);
}

static __always_inline void disk_note_request(struct bio *bio, __u64 now_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_wait *wait = task->pid ? wait_of(task) : NULL;
	__u64 disk = address_of(bio->bi_bdev->bd_disk);

	if (!wait)
		return;
	wait->disk = disk;
	wait->disk_ns = now_ns;
	if ((bio->bi_opf & REQ_OP_MASK) == REQ_OP_WRITE && bio->bi_iter.bi_size)
		writer_count(bio, task, disk, now_ns);
}

/* A thread that asked for no I/O itself waits for another's, on the disk that has its file. */
static __noinline void disk_find(struct spell *spell, const struct task_wait *wait,
				 struct task_struct *task)
{
	struct gendisk *disk = (void *)wait->disk;
	__u8 class = syscall_class_of(task);

	if (wait->disk_ns + OWN_IO_AGE_NS < spell->start_ns) {
		if (class != SYSCALL_SYNC && class != SYSCALL_TRANSFER)
			return;

		struct file *file =
			(void *)file_of(address_of(task), FIRST_ARGUMENT(task_regs(task)));
		struct super_block___disk *super = (void *)BPF_CORE_READ(file, f_inode, i_sb);

		disk = BPF_CORE_READ(super, s_bdev, bd_disk);
	}
	if (!disk)
		return;
	spell->kind = ENDER_DISK;
	spell->by.disk.id = (__u64)disk;
	bpf_core_read_str(spell->by.disk.name, sizeof(spell->by.disk.name), &disk->disk_name);
}
