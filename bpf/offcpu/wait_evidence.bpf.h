/* Whether a timeout or a signal ended a wait. Only long waits are asked, just after they end. */
#pragma once

#include "bpf/offcpu/wait_reason.bpf.h"

#define MAX_KERNEL_STACK_BYTES (64 << 10)
#define TIMEOUT_MARKS 4096

/* A stop, a debugger or the freezer wants the thread: STOP_PENDING and the three TRAP_ bits. */
#define JOBCTL_INTERRUPTS (1UL << 17 | 1UL << 19 | 1UL << 20 | 1UL << 23)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct___pending {
	struct sigpending shared_pending;
};

struct task_struct___ending {
	struct signal_struct___pending *signal;
	struct sigpending pending;
	sigset_t blocked;
	unsigned long jobctl;
};

struct hrtimer_sleeper {
	struct task_struct *task;
};

#pragma clang attribute pop

/* By a thread's id: that id, above the low bits of the time at which its timeout last expired. */
static __u64 timeout_marks[TIMEOUT_MARKS];

static __always_inline __u32 mark_time(__u64 time_ns)
{
	return time_ns >> 10;
}

/* The timer of a timed wait is the first member of a sleeper, which lies on its thread's stack. */
static __always_inline void timeout_mark(void *timer, __u64 now_ns)
{
	struct hrtimer_sleeper *sleeper = (void *)address_of(timer);
	struct task_struct *task = BPF_CORE_READ(sleeper, task);

	if ((__s64)task >= 0 ||
	    (__u64)sleeper - (__u64)BPF_CORE_READ(task, stack) >= MAX_KERNEL_STACK_BYTES)
		return;

	__u32 tid = BPF_CORE_READ(task, pid);

	timeout_marks[tid % TIMEOUT_MARKS] = (__u64)tid << 32 | mark_time(now_ns);
}

static __always_inline bool wait_timed_out(struct task_struct *task, __u64 start_ns, __u64 end_ns)
{
	__u32 tid = task->pid;
	__u64 mark = timeout_marks[tid % TIMEOUT_MARKS];

	return mark >> 32 == tid &&
	       mark_time(end_ns) - (__u32)mark <= mark_time(end_ns - start_ns) + 1;
}

static __always_inline bool wait_was_signalled(__u64 address)
{
	struct task_struct___ending *task = (void *)address;

	if (BPF_CORE_READ(task, jobctl) & JOBCTL_INTERRUPTS)
		return true;
	return (BPF_CORE_READ(task, pending.signal.sig[0]) |
		BPF_CORE_READ(task, signal, shared_pending.signal.sig[0])) &
	       ~BPF_CORE_READ(task, blocked.sig[0]);
}
