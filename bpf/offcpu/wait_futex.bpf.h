/*
 * Whether a thread that sleeps on a futex waits for a lock or is parked. Each library has its own
 * operations and values, and where two share them, a word near the futex tells them apart.
 *
 *   operation         value           a lock                    parked
 *   WAIT              2               glibc, Go before 1.24     musl's join and conditions
 *   WAIT              owner, flagged  musl, glibc's robust
 *   WAIT              -1              Go from 1.24              musl's semaphores before 1.2.4
 *   WAIT_BITSET       2               Rust                      Rust's conditions
 *   the same, timed   2, or an owner  pthread_mutex_timedlock   conditions of Rust and glibc 2.41
 *
 * Only the current thread's memory can be read, so there is a second way for a wait that an
 * iterator finds in progress.
 */
#pragma once

#include <linux/futex.h>

#include "bpf/offcpu/wait_state.bpf.h"

#define FUTEX_CONTENDED 2
#define MAX_TID (1 << 22) /* PID_MAX_LIMIT */

#define MUSL_FRAME_BYTES 512
#ifdef __TARGET_ARCH_arm64
#define MUSL_DETACH_STATE 40 /* its offset in struct pthread */
#else
#define MUSL_DETACH_STATE 56
#endif

#define GO_G_M 48	/* the offset of g.m */
#define GO_M_BYTES 4096 /* an m is smaller */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___futex {
	struct list_head___futex *prev;
};

struct signal_struct___futex {
	struct list_head___futex thread_head;
};

struct task_struct___futex {
	int *clear_child_tid;
	struct list_head___futex thread_node;
};

#pragma clang attribute pop

/* The system call's arguments, and the register in which Go keeps its g. */
#ifdef __TARGET_ARCH_arm64
#define FUTEX_ADDRESS(r) ((r)->orig_x0)
#define FUTEX_OPERATION(r) ((__u32)(r)->regs[1])
#define FUTEX_VALUE(r) ((__u32)(r)->regs[2])
#define FUTEX_TIMEOUT(r) ((r)->regs[3])
#define FUTEX_UNUSED(r) ((r)->regs[4] | (r)->regs[5])
#define GO_G(r) ((r)->regs[28])
#else
#define FUTEX_ADDRESS(r) ((r)->di)
#define FUTEX_OPERATION(r) ((__u32)(r)->si)
#define FUTEX_VALUE(r) ((__u32)(r)->dx)
#define FUTEX_TIMEOUT(r) ((r)->r10)
#define FUTEX_UNUSED(r) ((r)->r8 | (r)->r9)
#define GO_G(r) ((r)->r14)
#endif

static __always_inline bool futex_read(struct task_struct *task, __u64 address, void *ret,
				       __u32 size_bytes)
{
	return task == bpf_get_current_task_btf() && user_read(ret, size_bytes, address);
}

/* The word that the kernel clears when the thread ends. Without a libc there is none. */
static __always_inline int *exit_word(const void *task)
{
	return BPF_CORE_READ((struct task_struct___futex *)task, clear_child_tid);
}

/* glibc gives each thread an exit word of its own, and musl has one for them all. */
static __always_inline bool is_musl_thread(struct task_struct *task)
{
	struct signal_struct___futex *signal = (void *)BPF_CORE_READ(task, signal);
	char *last = (char *)BPF_CORE_READ(signal, thread_head.prev) -
		     bpf_core_field_offset(struct task_struct___futex, thread_node);
	int *word = exit_word(last);

	return word && word == exit_word(BPF_CORE_READ(task, group_leader));
}

/*
 * A condition variable waits on a word in its own frame, and a join on a word in a struct that
 * points to itself.
 */
static __noinline bool is_musl_parking(struct task_struct *task, struct pt_regs *regs)
{
	__u64 address = FUTEX_ADDRESS(regs), self;

	if (!is_musl_thread(task))
		return false;
	return address - regs->sp <= MUSL_FRAME_BYTES ||
	       !futex_read(task, address - MUSL_DETACH_STATE, &self, sizeof(self)) ||
	       self == address - MUSL_DETACH_STATE;
}

/* The word is the `waitsema` in the thread's own m, on which only the runtime's locks sleep. */
static __noinline bool is_go_lock(struct task_struct *task, struct pt_regs *regs)
{
	__u64 m, g0, m_of_g0;

	if (!futex_read(task, GO_G(regs) + GO_G_M, &m, sizeof(m)))
		return !exit_word(task);
	/* An m begins with its g0, which points back to it. */
	return FUTEX_ADDRESS(regs) - m < GO_M_BYTES && futex_read(task, m, &g0, sizeof(g0)) &&
	       futex_read(task, g0 + GO_G_M, &m_of_g0, sizeof(m_of_g0)) && m_of_g0 == m;
}

/*
 * A held mutex of glibc has its owner's id and a count of its users behind the word. If we cannot
 * read those, a plain 2 is far more likely a condition, and the daemon knows a mutex by its stack.
 */
static __noinline bool is_glibc_mutex(struct task_struct *task, struct pt_regs *regs)
{
	struct {
		__u32 owner, users;
	} mutex;

	if (!futex_read(task, FUTEX_ADDRESS(regs) + 8, &mutex, sizeof(mutex)))
		return FUTEX_VALUE(regs) != FUTEX_CONTENDED;
	return mutex.owner - 1 < MAX_TID && mutex.users - 1 < MAX_TID;
}

/* With no owner, the flag is that of a semaphore of musl from 1.2.4. Its stdio sets the other. */
static __always_inline bool is_flagged_owner(__u32 value)
{
	return value > FUTEX_TID_MASK && (value & FUTEX_TID_MASK) - 1 < MAX_TID;
}

/*
 * Nobody sleeps on a mutex that holds 0 or 1. So such a word is a counter, as in a condition or a
 * barrier, and the thread remembers it for when it reaches 2.
 */
static __always_inline bool is_contended(struct task_wait *wait, struct pt_regs *regs, __u32 value)
{
	__u16 word = FUTEX_ADDRESS(regs) >> 1 | 1;

	if (value < FUTEX_CONTENDED)
		wait->futex_counter = word;
	return value == FUTEX_CONTENDED && wait->futex_counter != word;
}

static __noinline bool futex_is_lock(struct task_struct *task, struct task_wait *wait,
				     struct pt_regs *regs)
{
	__u32 operation = FUTEX_OPERATION(regs) & ~FUTEX_PRIVATE_FLAG, value = FUTEX_VALUE(regs);
	bool contended = is_contended(wait, regs, value);

	switch (operation & ~FUTEX_CLOCK_REALTIME) {
	case FUTEX_WAIT:
		/*
		 * musl's cancellation points clear the unused arguments, so most calls need no
		 * further check.
		 */
		if (contended)
			return FUTEX_UNUSED(regs) || !is_musl_parking(task, regs);
		return value == ~0U ? is_go_lock(task, regs) : is_flagged_owner(value);
	case FUTEX_WAIT_BITSET:
		if (!FUTEX_TIMEOUT(regs))
			return contended && !(operation & FUTEX_CLOCK_REALTIME);
		return (contended || is_flagged_owner(value)) && is_glibc_mutex(task, regs);
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return true;
	default:
		return false;
	}
}
