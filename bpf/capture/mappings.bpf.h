/*
 * Finds what is mapped at an address, by reading the kernel's own tree of the process's mappings.
 *
 * Nothing here is a copy that could go stale, so exec, fork, dlopen, dlclose and reused pids need
 * no tracking, and a new process of a known program is unwound from its first sample.
 *
 * bpf_find_vma() works only once in each interrupt, so this descends the maple tree itself, with
 * no lock. A node that changes meanwhile can mislead the search, so we check each result against
 * the mapping's own bounds and owner, and the worst outcome is a stack marked as broken.
 */
#pragma once

#include "bpf/shared/path.bpf.h"

/* From the kernel's maple_tree.h. A node is a parent word, its pivots, and then its slots. */
#define MAPLE_NODE_MASK 0xffULL
#define MAPLE_TYPE(entry) ((entry) >> 3 & 0xf)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_PIVOTS(type) ((type) == MAPLE_WITH_GAPS ? 9 : 15)
#define MAPLE_HEIGHT 8

struct maple_cursor {
	__u64 address;
	__u64 entry;	   /* a node during the descent, and then the mapping, or 0 in a gap */
	__u64 first, last; /* the addresses that `entry` covers */
};

static __always_inline __u64 kernel_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* Moves to the child that covers the address. Returns whether that is another node. */
__noinline int maple_descend(struct maple_cursor *cursor)
{
	if (!cursor)
		return false;

	__u64 type = MAPLE_TYPE(cursor->entry);
	__u64 pivots = (cursor->entry & ~MAPLE_NODE_MASK) + 8;
	__u64 n_pivots = MAPLE_PIVOTS(type), slot = 0;

	for (__u64 step = 8; step; step /= 2) {
		if (slot + step > n_pivots)
			continue;

		/* A pivot is the last address of its slot. Those past the node's end are 0. */
		__u64 pivot = kernel_word(pivots + (slot + step - 1) * 8);

		if (pivot && pivot < cursor->address) {
			slot += step;
			cursor->first = pivot + 1;
		} else if (pivot) {
			cursor->last = pivot;
		}
	}
	cursor->entry = kernel_word(pivots + (n_pivots + slot) * 8);
	return type != MAPLE_LEAF && cursor->entry;
}

/* Returns whether the address is mapped. Either way, the cursor spans its mapping or its gap. */
__noinline int vma_find(__u64 mm_address, struct maple_cursor *cursor)
{
	struct mm_struct *mm = (void *)mm_address;

	if (!cursor)
		return false;

	cursor->entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
	cursor->first = 0;
	cursor->last = ~0ULL;
	for (int level = 0; level < MAPLE_HEIGHT; level++)
		if (!maple_descend(cursor))
			break;

	struct vm_area_struct *vma = (void *)cursor->entry;

	return vma && BPF_CORE_READ(vma, vm_mm) == mm &&
	       BPF_CORE_READ(vma, vm_start) <= cursor->address &&
	       BPF_CORE_READ(vma, vm_end) > cursor->address;
}

/* From 6.13, the first stat() after a change sets this bit in the ctime's nanoseconds. */
#define I_CTIME_QUERIED (1U << 31)

/* NOLINTBEGIN(bugprone-macro-parentheses): `time` is the name of a field */
#define INODE_TIME_NS(inode, time)                                                   \
	({                                                                           \
		struct inode___timespec *plain = (void *)(inode);                    \
		struct inode___private_timespec *hidden = (void *)(inode);           \
		__s64 ns;                                                            \
		if (bpf_core_field_exists(plain->time))                              \
			ns = BPF_CORE_READ(plain, time.tv_sec) * 1000000000 +        \
			     BPF_CORE_READ(plain, time.tv_nsec);                     \
		else if (bpf_core_field_exists(hidden->__##time))                    \
			ns = BPF_CORE_READ(hidden, __##time.tv_sec) * 1000000000 +   \
			     BPF_CORE_READ(hidden, __##time.tv_nsec);                \
		else                                                                 \
			ns = BPF_CORE_READ(inode, time##_sec) * 1000000000 +         \
			     (BPF_CORE_READ(inode, time##_nsec) & ~I_CTIME_QUERIED); \
		ns;                                                                  \
	})
/* NOLINTEND(bugprone-macro-parentheses) */

/* A file has the same key in every process and container, until a write changes its ctime. */
static __always_inline __u64 file_key(struct inode *inode)
{
	struct stack_id hash = { { settings.seed[0], settings.seed[1] } };

	stack_id_add(&hash, BPF_CORE_READ(inode, i_sb, s_dev));
	stack_id_add(&hash, BPF_CORE_READ(inode, i_ino));
	stack_id_add(&hash, BPF_CORE_READ(inode, i_generation));
	stack_id_add(&hash, BPF_CORE_READ(inode, i_size));
	stack_id_add(&hash, INODE_TIME_NS(inode, i_ctime));
	return (hash.half[0] ^ hash.half[1]) | 1ULL << 63;
}

/*
 * Returns the file that a loader has mapped there, or NULL. Loaders map privately, so a shared
 * mapping is a JIT compiler's, and its file keeps changing. Huge pages have a file even when they
 * are anonymous.
 */
static __always_inline struct inode *vma_loaded_file(struct vm_area_struct *vma,
						     unsigned long flags)
{
	return flags & (VM_MAYSHARE | VM_HUGETLB) ? NULL : BPF_CORE_READ(vma, vm_file, f_inode);
}

/* Returns whether the mapping is executable. */
__noinline int vma_code(__u64 vma_address, struct unwind_code *ret)
{
	struct vm_area_struct *vma = (void *)vma_address;
	unsigned long flags = BPF_CORE_READ(vma, vm_flags);

	if (!ret || !(flags & VM_EXEC))
		return false;

	struct inode *inode = vma_loaded_file(vma, flags);

	*ret = (struct unwind_code){ .start = BPF_CORE_READ(vma, vm_start),
				     .end = BPF_CORE_READ(vma, vm_end),
				     .is_shared = !!(flags & VM_MAYSHARE) };
	if (inode) {
		ret->key = file_key(inode);
		ret->offset = BPF_CORE_READ(vma, vm_pgoff) << settings.page_shift;
	} else if (ret->start == (__u64)BPF_CORE_READ(vma, vm_mm, context.vdso)) {
		ret->key = VDSO_KEY;
	}
	return true;
}

static long dentry_climb(__u32 i, struct path_builder **ctx)
{
	struct path_builder *path = *ctx;
	struct dentry *dentry = (void *)path->node;
	struct vfsmount *vfsmount = (void *)path->mount;
	struct mount *mount = (void *)(path->mount - bpf_core_field_offset(struct mount, mnt));

	if (path->node == path->root_node && path->mount == path->root_mount)
		return 1;

	if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

		path->node = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		path->mount = (__u64)parent + bpf_core_field_offset(struct mount, mnt);
		return !parent || parent == mount;
	}

	path_push(path, BPF_CORE_READ(dentry, d_name.name));
	path->node = (__u64)BPF_CORE_READ(dentry, d_parent);
	return !path->node || path->node == (__u64)dentry;
}

/*
 * Returns the path at which the process sees the file. On overlayfs a mapping has the underlying
 * layer's file, and in newer kernels `f_path` is the layer's too. The overlay's path then follows
 * the file, in a `struct backing_file`. Linux 6.1 lacks that, and the flag that marks it has
 * changed its value, so we recognise that path by its file system.
 */
static __always_inline struct path *file_user_path(struct file *file)
{
	struct path *behind = (void *)file + bpf_core_type_size(struct file);
	struct super_block *overlay = BPF_CORE_READ(behind, dentry, d_sb);

	if (BPF_CORE_READ(overlay, s_magic) == OVERLAYFS_SUPER_MAGIC &&
	    BPF_CORE_READ(behind, mnt, mnt_sb) == overlay)
		return behind;
	return (void *)file + bpf_core_field_offset(struct file, f_path);
}

/* Fills in what the daemon needs to open the file, even after the process has exited. */
static __always_inline void vma_describe(struct task_struct *task, struct vm_area_struct *vma,
					 enum context context, struct mapping *ret)
{
	struct path_builder *path = map_element(&path_builders, context);
	struct file *file = BPF_CORE_READ(vma, vm_file);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	ret->path[0] = 0;
	if (!path || !file)
		return;

	ret->device = BPF_CORE_READ(inode, i_sb, s_dev);
	ret->inode = BPF_CORE_READ(inode, i_ino);
	ret->size_bytes = BPF_CORE_READ(inode, i_size);
	ret->modified_ns = INODE_TIME_NS(inode, i_mtime);

	struct path *seen = file_user_path(file);

	path->node = (__u64)BPF_CORE_READ(seen, dentry);
	path->mount = (__u64)BPF_CORE_READ(seen, mnt);
	path->root_node = (__u64)BPF_CORE_READ(task, fs, root.dentry);
	path->root_mount = (__u64)BPF_CORE_READ(task, fs, root.mnt);
	path_build(path, dentry_climb, ret->path);
}
