/*
 * The kernel's types, reduced to the fields that the programs read. CO-RE finds their real offsets
 * at load time, so the build needs nothing from any kernel. A name with three underscores is one
 * form that a type has had; the code asks which one exists.
 *
 * Use no type or kernel function that 6.1 lacks altogether. libbpf would look for it among the
 * modules, and version 1.1 fails there without CAP_SYS_ADMIN.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200

#define VM_READ 0x1
#define VM_WRITE 0x2
#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80
#define VM_HUGETLB 0x400000

#define OVERLAYFS_SUPER_MAGIC 0x794c7630

#define CSS_ONLINE 0x2

#define NO_QUOTA (~0ULL) /* RUNTIME_INF */

enum cgroup_subsys_id {
	cpu_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_arm64
struct pt_regs {
	__u64 regs[31];
	__u64 sp, pc, pstate, orig_x0;
	__s32 syscallno;
};
#else
struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long orig_ax, ip, sp;
	unsigned short cs; /* a word in older kernels, and libbpf then widens the load */
};
#endif

/* cgroups */

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
	unsigned int flags;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
	int level;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

/* Files and memory */

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct super_block {
	__u32 s_dev;
	unsigned long s_magic;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	__u32 i_generation;
	__s64 i_mtime_sec, i_ctime_sec;
	__u32 i_mtime_nsec, i_ctime_nsec;
};

struct inode___timespec {
	struct timespec64 i_mtime, i_ctime;
};

struct inode___private_timespec {
	struct timespec64 __i_mtime, __i_ctime;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct super_block *d_sb;
};

struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

struct fs_struct {
	struct path root;
};

struct maple_tree {
	void *ma_root;
};

typedef struct {
	void *vdso;
} mm_context_t;

struct mm_struct {
	struct maple_tree mm_mt;
	int map_count;
	unsigned long start_code, end_code, end_data, start_stack;
	mm_context_t context;
};

struct mm_struct___percpu {
	struct {
		__s64 count;
	} rss_stat[4];
};

struct mm_struct___atomic {
	struct {
		struct {
			__s64 counter;
		} count[4];
	} rss_stat;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

/* The scheduler */

struct rq {
	struct task_struct *curr;
	__u64 clock, clock_pelt;
	unsigned long lost_idle_time;
};

struct cfs_bandwidth {
	__u64 quota;
};

struct task_group {
	struct cgroup_subsys_state css;
	struct cfs_rq **cfs_rq; /* by CPU, on the kernels where it is read */
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	__u64 throttled_clock_pelt, throttled_clock_pelt_time;
	__u64 throttled_clock_self, throttled_clock_self_time;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct thread_info {
	__u32 cpu;
};

struct thread_struct {
#ifdef __TARGET_ARCH_arm64
	struct {
		unsigned long tp_value;
	} uw;
#else
	unsigned long fsbase;
#endif
};

struct signal_struct {
	int nr_threads;
	struct mm_struct *oom_mm;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	__u32 val;
} kuid_t;

struct cred {
	kuid_t fsuid;
};

struct sched_info {
	unsigned long long last_arrival, last_queued;
};

struct task_struct {
	struct thread_info thread_info;
	struct thread_struct thread;
	struct signal_struct *signal;
	unsigned int __state, flags;
	int on_cpu, softirq_disable_cnt;
	struct sched_info sched_info;
	int pid, tgid;
	char comm[16];
	struct sched_entity se;
	struct task_group *sched_task_group;
	bool throttled;
	unsigned int in_execve : 1, in_iowait : 1, in_memstall : 1, frozen : 1;
	unsigned long nvcsw, nivcsw;
	__u64 self_exec_id, start_time, start_boottime;
	void *stack;
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	struct cred *cred;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct css_set *cgroups;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

/*
 * What a bpf_loop() callback returns for a global function's result, which is 0 or 1. The verifier
 * does not know that range, and newer clangs do, so they would drop a plain test of it.
 */
static __always_inline long loop_verdict(int stop)
{
	barrier_var(stop);
	return stop & 1;
}

/* A pointer as a plain number, which the verifier lets us keep, and pass to global functions. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline struct pt_regs *task_regs(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline bool regs_are_32_bit(struct pt_regs *regs)
{
#ifdef __TARGET_ARCH_arm64
	return regs->pstate & 0x10; /* PSR_MODE32_BIT */
#else
	return regs->cs == 0x23; /* __USER32_CS */
#endif
}

/* The field is an int on some kernels and a byte on others, so this reads its first byte. */
static __always_inline bool task_on_cpu(struct task_struct *task)
{
	__u64 offset = bpf_core_field_offset(task->on_cpu);

	/* If clang put the offset into the load, libbpf would try to change the load's size. */
	barrier_var(offset);
	return *((volatile __u8 *)task + offset);
}
