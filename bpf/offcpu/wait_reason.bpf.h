/*
 * Why a thread blocks, from what the kernel already holds: no probe on any system call is needed.
 */
#pragma once

#include "bpf/offcpu/wait_futex.bpf.h"
#include "bpf/offcpu/wait_timing.bpf.h"

const volatile __u8 syscall_classes[MAX_SYSCALLS];

/* A thread that meets a held kernel lock sleeps well within this time, or does not sleep at all. */
#define CONTENTION_NS 200000

/* Under PREEMPT_RT, the state of a thread that sleeps on what is otherwise a spinlock. */
#define TASK_RTLOCK_WAIT 0x1000

/* Negative if the thread entered the kernel by a fault or an interrupt. */
static __always_inline long syscall_number(struct pt_regs *regs)
{
#ifdef __TARGET_ARCH_arm64
	return regs->syscallno;
#else
	return regs->orig_ax;
#endif
}

#ifdef __TARGET_ARCH_arm64
#define FIRST_ARGUMENT(regs) ((regs)->orig_x0)
#define SECOND_ARGUMENT(regs) ((regs)->regs[1])
#else
#define FIRST_ARGUMENT(regs) ((regs)->di)
#define SECOND_ARGUMENT(regs) ((regs)->si)
#endif

/* The class of the system call that a thread is in. */
static __always_inline __u8 syscall_class_of(struct task_struct *task)
{
	struct pt_regs *regs = task_regs(task);
	__u64 number = syscall_number(regs);

	barrier_var(number);
	if (number >= MAX_SYSCALLS || regs_are_32_bit(regs) || task->flags & PF_KTHREAD)
		return SYSCALL_UNLISTED;
	return syscall_classes[number];
}

/* A client with a timeout polls its one socket. A pollfd begins with its descriptor. */
static __always_inline void note_polled_fd(struct task_struct *task, struct task_wait *wait,
					   struct pt_regs *regs)
{
	if ((__u32)SECOND_ARGUMENT(regs) != 1 || task != bpf_get_current_task_btf() ||
	    !user_read(&wait->polled_fd, sizeof(wait->polled_fd), FIRST_ARGUMENT(regs)))
		wait->polled_fd = -1;
}

static __always_inline enum wait_reason
syscall_reason(struct task_struct *task, struct task_wait *wait, struct pt_regs *regs, __u64 class)
{
	if (class >= SYSCALL_REASON)
		return class - SYSCALL_REASON;
	/* Only a transfer on a file makes a thread wait uninterruptibly. */
	if (class == SYSCALL_TRANSFER)
		return task->__state & TASK_UNINTERRUPTIBLE ? REASON_DISK : REASON_IO;
	if (class == SYSCALL_POLL_ARRAY)
		note_polled_fd(task, wait, regs);
	if (class == SYSCALL_SOCKET || class == SYSCALL_POLL_ARRAY)
		return class == SYSCALL_SOCKET ? REASON_IO : REASON_POLL;
	if (class == SYSCALL_EPOLL || class == SYSCALL_SYNC)
		return class == SYSCALL_EPOLL ? REASON_POLL : REASON_DISK;
	if (class == SYSCALL_FUTEX)
		return futex_is_lock(task, wait, regs) ? REASON_LOCK : REASON_PARK;
	return class == SYSCALL_RESTART ? wait->syscall_reason ?: REASON_SLEEP : REASON_OTHER;
}

/* A bit in a word of 32, or 0 where the kernel lacks it. libbpf's macro takes any size. */
#define TASK_BIT(task, bit)                                                                \
	(bpf_core_field_exists((task)->bit) &&                                             \
	 (__s64)((__u64) * (__u32 *)((char *)(task) + __CORE_RELO(task, bit, BYTE_OFFSET)) \
		 << __CORE_RELO(task, bit, LSHIFT_U64)) < 0)

/* For a task that is not runnable. */
static __always_inline enum wait_reason
blocked_reason(struct task_struct *task, struct task_wait *wait, struct pt_regs *regs, __u64 now_ns)
{
	__u64 class = SYSCALL_UNLISTED;

	if (task->__state & (TASK_STOPPED_OR_TRACED | TASK_RTLOCK_WAIT) || TASK_BIT(task, frozen))
		return task->__state & TASK_RTLOCK_WAIT ? REASON_LOCK : REASON_OTHER;
	if (TASK_BIT(task, in_memstall))
		return REASON_MEMORY;
	if (!(task->flags & (PF_KTHREAD | PF_EXITING))) {
		__u64 number = syscall_number(regs);

		barrier_var(number);
		if (number < MAX_SYSCALLS && !regs_are_32_bit(regs))
			class = syscall_classes[number];
		else if ((long)number < 0)
			return REASON_MEMORY;
	}

	/* io_uring counts its wait for completions as I/O, though it is how an event loop idles. */
	if (TASK_BIT(task, in_iowait) && class != SYSCALL_REASON + REASON_POLL)
		return REASON_DISK;
	if (task->__state & TASK_UNINTERRUPTIBLE && now_ns - wait->contended_ns < CONTENTION_NS)
		return REASON_LOCK;

	wait->syscall_reason = syscall_reason(task, wait, regs, class);
	return wait->syscall_reason;
}

/* These two set every field of a new wait but `start_ns` and its site. */
static __always_inline void wait_begin_runnable(struct task_wait *wait, struct task_struct *task,
						__u64 now_ns)
{
	wait->blocked = false;
	wait_set_runnable(wait, task, now_ns);
}

static __always_inline void wait_begin_blocked(struct task_wait *wait, struct task_struct *task,
					       struct pt_regs *regs, __u64 now_ns)
{
	wait->blocked = true;
	wait->runnable_ns = 0;
	wait->reason = blocked_reason(task, wait, regs, now_ns);
}
