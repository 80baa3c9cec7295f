/*
 * Who ends a wait. This runs at the wakeup, in the waker, and only for waits that will be reviewed.
 *
 * The current thread is the waker only if it is in a system call, on its own stack. A timer, a disk
 * or a network card interrupts a bystander: on the interrupt stack, or from user space. Local TCP
 * is delivered on the interrupt stack too, so there the evidence is that the current thread is
 * using the other end of the connection.
 */
#pragma once

#include "bpf/offcpu/wait_disk.bpf.h"
#include "bpf/offcpu/wait_holds.bpf.h"

/* A thread that wakes an event loop after so much work may bring a reply that it has awaited. */
#define SLOW_WAKER_NS 20000000
/* A wait that ended longer ago than this is no part of the work that a thread has just done. */
#define FRESH_SPELL_NS 10000000

#define SOFTIRQ_OFFSET 0x100

/* How many descriptors are searched for the socket that woke a poll() of several. */
#define SEARCHED_FDS 64 /* one word of the kernel's bitmap */

static __always_inline __u32 microseconds(__u64 ns)
{
	return ns < 1000ULL * ~0U ? ns / 1000 : ~0U;
}

/* A tracepoint's arguments lie on the stack that the kernel is using. */
static __always_inline bool is_in_own_context(void *ctx, struct task_struct *current)
{
	__u64 bottom = (__u64)BPF_CORE_READ(current, stack);

	/* Under PREEMPT_RT a thread runs other threads' softirqs on its own stack. */
	if (bpf_core_field_exists(current->softirq_disable_cnt) &&
	    current->softirq_disable_cnt & SOFTIRQ_OFFSET)
		return false;
	return address_of(ctx) - bottom < address_of(task_regs(current)) - bottom &&
	       (current->flags & (PF_KTHREAD | PF_EXITING) ||
		syscall_number(task_regs(current)) >= 0);
}

struct socket_search {
	__u64 files, sender; /* addresses */
	__u64 open_fds;	     /* a bit for each that is still to be searched */
	bool is_found;
};

/* Global, so that the verifier checks it once. */
__noinline int search_socket(struct socket_search *search, __u32 fd)
{
	__u64 file = 0;

	if (!search)
		return 1;
	bpf_probe_read_kernel(&file, sizeof(file), (__u64 *)search->files + fd);
	search->is_found = sockets_are_connected(search->sender, socket_of(file));
	return search->is_found;
}

static long search_step(__u32 fd, struct socket_search *search)
{
	bool is_open = search->open_fds & 1;

	search->open_fds >>= 1;
	return (is_open && loop_verdict(search_socket(search, fd))) || !search->open_fds;
}

static __noinline bool has_connection_from(struct task_struct *task, __u64 sender)
{
	if (!sender || !socket_is_tcp(sender))
		return false;

	struct fdtable *table = BPF_CORE_READ((struct task_struct___files *)task, files, fdt);
	struct socket_search search = { .files = (__u64)BPF_CORE_READ(table, fd),
					.sender = sender };

	bpf_probe_read_kernel(&search.open_fds, sizeof(__u64), BPF_CORE_READ(table, open_fds));
	bpf_loop(SEARCHED_FDS, search_step, &search, 0);
	return search.is_found;
}

/* Sets `kind` and `flags`, and for a peer `by`. */
static __noinline void ender_find(void *ctx, struct spell *spell, struct task_struct *task,
				  __u32 polled_fd)
{
	struct task_struct *current = bpf_get_current_task_btf();
	__u8 class = syscall_class_of(task);
	__u64 socket = class == SYSCALL_EPOLL ?
			       socket_of(epoll_ready_file(file_of(
				       address_of(task), FIRST_ARGUMENT(task_regs(task))))) :
			       socket_in_use(task, polled_fd);

	/* Inside that system call it has met one of the kernel's locks. */
	if (task->__state & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT))
		socket = 0;
	spell->flags |= socket ? SPELL_ON_SOCKET : 0;
	if (socket && socket_find_peer(socket, &spell->by.peer)) {
		spell->flags |= socket_has_news(socket) ? 0 : SPELL_TIMED_OUT;
		if (!(spell->flags & SPELL_TIMED_OUT) &&
		    sockets_are_connected(socket, socket_in_use(current, -1)))
			spell->kind = ENDER_THREAD;
		else if (spell->by.peer.port)
			spell->kind = ENDER_PEER;
	} else if (is_in_own_context(ctx, current)) {
		/* Other than as a lock's holder, a kernel thread only delivers what others did. */
		if (current->pid &&
		    (!(current->flags & PF_KTHREAD) || spell->reason == REASON_LOCK))
			spell->kind = ENDER_THREAD;
	} else if (spell->reason == REASON_POLL && class != SYSCALL_EPOLL && !socket &&
		   has_connection_from(task, socket_in_use(current, -1))) {
		spell->kind = ENDER_THREAD;
		spell->flags |= SPELL_ON_SOCKET;
	}
}

/* When the thread began the work that it is finishing: its turn, or a wait that it has just left.
 */
__noinline __u64 waker_busy_since(const struct task_wait *waker, __u64 now_ns)
{
	if (!waker || waker->turn_start_ns == TURN_AT_HOME)
		return now_ns;

	const struct spell *last = &waker->ended;
	__u64 since_ns = waker->turn_start_ns == TURN_UNKNOWN ?
				 bpf_get_current_task_btf()->start_time :
				 waker->turn_start_ns;

	if (now_ns - last->end_ns > FRESH_SPELL_NS)
		return since_ns;
	if (!(last->flags & SPELL_AT_HOME))
		return last->start_ns < since_ns || waker->turn_start_ns == TURN_UNKNOWN ?
			       last->start_ns :
			       since_ns;
	return last->kind == ENDER_THREAD && spell_asked_ns(last) < since_ns ?
		       spell_asked_ns(last) :
		       since_ns;
}

/*
 * In a convoy the waker is only the previous victim, or a newcomer. If an earlier wait in the same
 * queue was for most of this one, it passes its cause on. So the fiftieth waiter costs what the
 * second does.
 */
__noinline int waker_pass_on(struct spell *spell, const struct spell *own)
{
	if (!spell || !own || !spells_share_queue(spell, own))
		return false;
	/* An idle wait can have a lock's site by chance. */
	if (own->flags & SPELL_AT_HOME && own->object && own->object != spell->object)
		return false;

	__u64 woken_ns = own->kind == ENDER_THREAD ? spell_woken_ns(own) : own->end_ns;
	__u64 held_ns = own->kind == ENDER_THREAD && spell_has_hold(own) ? spell_asked_ns(own) : 0;

	if (2 * time_within(held_ns, woken_ns, spell->start_ns, spell->end_ns) <=
	    spell->end_ns - spell->start_ns)
		return false;
	spell->kind = own->kind == ENDER_THREAD ? ENDER_THREAD : ENDER_UNKNOWN;
	spell->flags = (spell->flags & ~SPELL_BY_EXIT) | (own->flags & SPELL_BY_EXIT);
	spell->by = own->by;
	spell->by.thread.lead_us = microseconds(spell->end_ns - woken_ns);
	return true;
}

/* The index is one cache line, and the spells are six. */
static __always_inline bool past_has_site(const struct past_index *index, __u32 site)
{
	__u64 is_found = 0;

	for (int i = 0; i < PAST_SPELLS; i++)
		is_found |= (__u64)(index->sites[i] ^ site) - 1;
	return is_found >> 63;
}

static __noinline void waker_fill(struct spell *spell)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct task_wait *waker = wait_of(current);
	__u64 now_ns = spell->end_ns;

	if (!waker) {
		spell->kind = ENDER_UNKNOWN;
		return;
	}
	spell->flags |= current->flags & PF_EXITING ? SPELL_BY_EXIT : 0;
	spell->by.thread = (struct waker){
		.state = address_of(waker),
		.tid = task_tid(current),
		.turn_us = waker->turn_start_ns > TURN_UNKNOWN ?
				   microseconds(now_ns - waker->turn_start_ns) | 1 :
				   0,
		.busy_us = microseconds(now_ns - waker_busy_since(waker, now_ns)),
	};

	struct hold *hold = hold_of(spell->object);

	if (spell_has_hold(spell))
		spell->by.thread.busy_us = microseconds(now_ns - hold->earliest_ns);

	int is_passed_on = spell_has_hold(spell) && hold->handed.object == spell->object &&
			   waker_pass_on(spell, &hold->handed);

	if (!spell->object && !past_has_site(&waker->past_index, spell->site))
		return;
	for (int i = 0; i < PAST_SPELLS && !is_passed_on; i++)
		is_passed_on = waker_pass_on(spell, &waker->past[i]);
	if (spell_has_hold(spell) && spell->kind == ENDER_THREAD &&
	    now_ns - spell->start_ns >= STALL_MIN_NS)
		hold->handed = *spell;
}

/* Describes the thread's wait, up to now, without its ender. */
static __always_inline void spell_begin(struct spell *spell, const struct task_wait *wait,
					struct task_struct *task, __u64 now_ns)
{
	bool is_retry = (wait->retry.site & ~SITE_AWAITS_REPLY) == wait->site;

	*spell = (struct spell){
		.start_ns = is_retry ? wait->retry.start_ns : wait->start_ns,
		.end_ns = now_ns,
		.site = wait->site,
		.reason = wait->reason,
	};
	if (syscall_class_of(task) == SYSCALL_FUTEX) {
		spell->object = futex_object(task);
		spell->flags = wait->syscall_reason == REASON_LOCK ? SPELL_ON_MUTEX : 0;
	}
}

/* Fills in `wait->ended`. */
static __noinline void wake_examine(void *ctx, struct task_wait *wait, struct task_struct *task)
{
	struct spell *spell = &wait->ended;

	spell_begin(spell, wait, task, wait->runnable_ns);
	if (wait->reason == REASON_DISK)
		disk_find(spell, wait, task);
	if (wait->reason == REASON_DISK || wait->reason == REASON_MEMORY)
		return;
	ender_find(ctx, spell, task, wait->polled_fd);
	if (spell->kind == ENDER_THREAD)
		waker_fill(spell);
}

/*
 * An event loop's other traffic cuts its wait for one slow reply into short ones. So its wakeup is
 * examined if the waker has been long at work, once for each such piece of work.
 */
static __noinline bool waker_is_slow(struct task_wait *wait, __u64 now_ns)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct task_wait *waker = current->pid ? wait_of(current) : NULL;

	if (!waker || !waker->targeted)
		return false;

	__u64 since_ns = waker_busy_since(waker, now_ns);

	if (now_ns - since_ns < SLOW_WAKER_NS || wait->slow_waker_ns == since_ns)
		return false;
	wait->slow_waker_ns = since_ns;
	return true;
}
