/*
 * Why a thread blocks, from what the kernel already holds: no probe on any system call is needed.
 */
#pragma once

#include <linux/futex.h>

#include "bpf/wait_timing.bpf.h"

const volatile __u8 syscall_classes[MAX_SYSCALLS];

/* A thread that meets a held kernel lock sleeps well within this time, or does not sleep at all. */
#define CONTENTION_NS 200000

/* What glibc, Go and Rust store in a mutex that has waiters. */
#define FUTEX_CONTENDED 2

struct syscall {
	long number; /* negative if the thread entered the kernel by a fault or an interrupt */
	__u64 args[3];
	__u64 sp;
};

static __always_inline struct syscall syscall_of(struct pt_regs *regs)
{
#ifdef __TARGET_ARCH_arm64
	return (struct syscall){ regs->syscallno,
				 { regs->orig_x0, regs->regs[1], regs->regs[2] },
				 regs->sp };
#else
	return (struct syscall){ regs->orig_ax, { regs->di, regs->si, regs->dx }, regs->sp };
#endif
}

/*
 * musl's condition variables wait as a mutex does, but on a word in the waiter's own frame. A mutex
 * can be that near too, and glibc's then has its owner behind it.
 */
static __always_inline bool is_musl_condition(struct task_struct *task, const struct syscall *call)
{
	__u32 owner = 0;

	if (call->args[0] - call->sp > 512)
		return false;
	if (task == bpf_get_current_task_btf())
		bpf_probe_read_user(&owner, sizeof(owner), (void *)(call->args[0] + 8));
	return !owner;
}

static __always_inline enum wait_reason futex_reason(struct task_struct *task,
						     const struct syscall *call)
{
	__u32 operation = call->args[1] & ~FUTEX_PRIVATE_FLAG, value = call->args[2];

	switch (operation) {
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
	case FUTEX_LOCK_PI2 | FUTEX_CLOCK_REALTIME:
		return REASON_LOCK;
	case FUTEX_WAIT:
		/* Robust mutexes, and musl's, flag their waiters. All ones is a parked thread. */
		if (value & FUTEX_WAITERS)
			return value == ~0U ? REASON_PARK : REASON_LOCK;
		return value == FUTEX_CONTENDED && !is_musl_condition(task, call) ? REASON_LOCK :
										    REASON_PARK;
	case FUTEX_WAIT_BITSET:
		return value == FUTEX_CONTENDED ? REASON_LOCK : REASON_PARK;
	default:
		return REASON_PARK;
	}
}

static __always_inline enum wait_reason syscall_reason(struct task_struct *task,
						       const struct task_wait *wait,
						       const struct syscall *call, __u8 class)
{
	switch (class) {
	case SYSCALL_UNLISTED:
		return REASON_OTHER;
	case SYSCALL_FUTEX:
		return futex_reason(task, call);
	case SYSCALL_TRANSFER:
		/* Only a file makes a thread wait where no signal can reach it. */
		return task->__state & TASK_UNINTERRUPTIBLE ? REASON_DISK : REASON_IO;
	case SYSCALL_RESTART:
		return wait->syscall_reason ?: REASON_SLEEP;
	default:
		return class - SYSCALL_REASON;
	}
}

#define TASK_BIT(task, bit) \
	(bpf_core_field_exists((task)->bit) && BPF_CORE_READ_BITFIELD(task, bit))

/* For a task that is not runnable. */
static __always_inline enum wait_reason blocked_reason(struct task_struct *task,
						       struct task_wait *wait, __u64 now_ns)
{
	bool user = !(task->flags & (PF_KTHREAD | PF_EXITING));
	struct pt_regs *regs = task_regs(task);
	struct syscall call = syscall_of(regs);
	__u8 class = SYSCALL_UNLISTED;
	__u64 number = call.number;

	if (task->__state & TASK_STOPPED_OR_TRACED || TASK_BIT(task, frozen))
		return REASON_OTHER;
	if (TASK_BIT(task, in_memstall) || (user && call.number < 0))
		return REASON_MEMORY;

	barrier_var(number);
	if (user && number < MAX_SYSCALLS && !regs_are_32_bit(regs))
		class = syscall_classes[number];

	/* io_uring counts its wait for completions as I/O, though it is how an event loop idles. */
	if (TASK_BIT(task, in_iowait) && class != SYSCALL_REASON + REASON_POLL)
		return REASON_DISK;
	if (task->__state & TASK_UNINTERRUPTIBLE && now_ns - wait->contended_ns < CONTENTION_NS)
		return REASON_LOCK;

	wait->syscall_reason = syscall_reason(task, wait, &call, class);
	return wait->syscall_reason;
}
