/*
 * What waits that have not ended are for. They have no waker yet, but a socket has its peer, and
 * many locks record their owner. The daemon lists the waits, reads their locks, and lists the
 * owners.
 */
#pragma once

#include "bpf/offcpu/wait_past.bpf.h"
#include "bpf/offcpu/wait_sites.bpf.h"

/* In glibc's mutex the owner is 8 bytes after the futex. */
#define MUTEX_OWNER 8
/* Its read-write lock has two futexes from byte 8 on, and its writer at 24. */
#define RWLOCK_WRITER 16
#define RWLOCK_WRITE_HELD 3

/* The daemon fills this, and sets `lists_owners`. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_OWNERS);
	__type(key, struct inner_id);
	__type(value, bool);
} wanted_owners SEC(".maps");

bool lists_owners;

static struct open_past open_past;

static __always_inline bool wait_is_suspect(const struct task_wait *wait, struct task_struct *task,
					    __u64 now_ns)
{
	__u64 start_ns = wait->retry.site ? wait->retry.start_ns : wait->start_ns;

	if (!wait->start_ns || wait->runnable_ns || (__s64)(now_ns - start_ns) < ONGOING_MIN_NS)
		return false;
	if (wait->reason == REASON_LOCK || wait->reason == REASON_DISK)
		return true;
	/* Only its stack shows a read-write lock, and the wait may be older than that verdict. */
	if (wait->reason == REASON_PARK) {
		__u8 verdict = site_verdict(wait->site);

		return verdict ? verdict & SITE_LOCK :
				 FUTEX_VALUE(task_regs(task)) == RWLOCK_WRITE_HELD;
	}
	if (wait->reason != REASON_IO && wait->reason != REASON_POLL)
		return false;
	return !(site_verdict(wait->site) & SITE_HOME) ||
	       (site_verdict(wait->site | SITE_AWAITS_REPLY) & (SITE_KNOWN | SITE_HOME)) ==
		       SITE_KNOWN;
}

static __always_inline __u64 owner_address(struct task_struct *task, struct pt_regs *regs)
{
	__u32 operation = FUTEX_OPERATION(regs) & FUTEX_CMD_MASK, value = FUTEX_VALUE(regs);
	__u64 address = FUTEX_ADDRESS(regs);

	if (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 || is_flagged_owner(value))
		return address;
	if (is_musl_thread(task))
		return 0;
	if (value == RWLOCK_WRITE_HELD)
		return (address & ~7ULL) + RWLOCK_WRITER;
	return value == FUTEX_CONTENDED ? address + MUTEX_OWNER : 0;
}

static __always_inline void inner_id_fill(struct inner_id *ret, struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u64 level = BPF_CORE_READ(pid, level);

	pid = pid_at_level(pid, level);
	ret->pid_namespace = (__u64)BPF_CORE_READ(pid, numbers[0].ns);
	ret->tid = BPF_CORE_READ(pid, numbers[0].nr);
}

static __always_inline void open_wait_fill(struct open_past *ret, const struct task_wait *wait,
					   struct task_struct *task, __u64 now_ns)
{
	struct spell *spell = &ret->wait;
	struct pt_regs *regs = task_regs(task);

	spell_begin(spell, wait, task, now_ns);
	spell->flags |= SPELL_ONGOING | (site_verdict(wait->site) & SITE_HOME ? SPELL_AT_HOME : 0);
	if (wait->reason == REASON_DISK) {
		disk_find(spell, wait, task);
	} else if (spell->object) {
		ret->owner_address = owner_address(task, regs);
		ret->owner_is_sibling = FUTEX_OPERATION(regs) & FUTEX_PRIVATE_FLAG;
	} else if (wait_was_for_reply(wait, task, now_ns - spell->start_ns) &&
		   socket_find_peer(socket_in_use(task, wait->polled_fd), &spell->by.peer)) {
		spell->kind = ENDER_PEER;
		spell->site |= SITE_AWAITS_REPLY;
		spell->flags &= ~SPELL_AT_HOME;
	}
}

SEC("iter/task")
int list_pasts(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_wait *wait = task ? wait_of(task) : NULL;
	struct open_past *out = &open_past;
	__u64 now_ns = bpf_ktime_get_ns();

	if (!wait || (!lists_owners && !wait_is_suspect(wait, task, now_ns)))
		return 0;
	inner_id_fill(&out->id, task);
	if ((lists_owners && !bpf_map_lookup_elem(&wanted_owners, &out->id)) ||
	    !past_read(address_of(wait), task_tid(task), &out->past))
		return 0;
	out->wait = (struct spell){};
	out->owner_address = 0;
	if (wait->start_ns && !wait->runnable_ns)
		open_wait_fill(out, wait, task, now_ns);
	bpf_seq_write(ctx->meta->seq, out, sizeof(*out));
	return 0;
}
