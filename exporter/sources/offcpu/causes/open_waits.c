#include "exporter/sources/offcpu/causes/open_waits.h"

#include <bpf/bpf.h>
#include <linux/futex.h>

#include "exporter/probes/iterator_reading.h"

#define MAX_OPEN_THREADS 1024

/* A lock that some threads wait for. Each costs one read of its process's memory. */
struct lock {
	uint32_t pid;
	uint64_t owner_address;
	bool owner_is_sibling;
	struct inner_id owner;
	uint32_t owner_tid;
	uint32_t asked_owner; /* what the runtime said, in place of `owner_address`; or 0 */
};

static GArray *list_pasts(const struct owner_probes *probes, bool lists_owners,
			  struct probes *limits)
{
	*probes->lists_owners = lists_owners;

	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(probes->list_pasts));
	struct iterator_reading reading = { .fd = fd };
	GArray *pasts = g_array_new(false, false, sizeof(struct open_past));
	struct open_past seen;

	while (iterator_read(&reading, &seen, sizeof(seen)) > 0) {
		if (pasts->len < MAX_OPEN_THREADS)
			g_array_append_val(pasts, seen);
		else
			probes_count_limit(limits, LIMIT_CAUSES);
	}
	return pasts;
}

static struct lock *find_lock(GArray *locks, const struct open_past *waiter, uint32_t asked_owner)
{
	for (guint i = 0; i < locks->len; i++) {
		struct lock *lock = &g_array_index(locks, struct lock, i);

		if (lock->pid == waiter->past.origin.pid && lock->asked_owner == asked_owner &&
		    (asked_owner || lock->owner_address == waiter->owner_address))
			return lock;
	}
	return NULL;
}

static void read_lock(GArray *locks, const struct open_past *waiter, uint32_t asked_owner,
		      struct stacks *stacks)
{
	struct lock lock = { waiter->past.origin.pid,
			     waiter->owner_address,
			     waiter->owner_is_sibling || asked_owner,
			     { waiter->id.pid_namespace, asked_owner },
			     .asked_owner = asked_owner };
	uint32_t word;

	if ((!waiter->owner_address && !asked_owner) || !waiter->past.is_target ||
	    find_lock(locks, waiter, asked_owner))
		return;
	if (locks->len == MAX_OWNERS) {
		probes_count_limit(stacks_probes(stacks), LIMIT_CAUSES);
		return;
	}
	if (!asked_owner &&
	    stacks_read_word(stacks, &waiter->past.origin, waiter->owner_address, &word))
		lock.owner.tid = word & FUTEX_TID_MASK;
	g_array_append_val(locks, lock);
}

static void add_thread(GHashTable *threads, const struct open_past *seen, const struct lock *lock)
{
	struct open_thread thread = { *seen, lock ? lock->owner_tid : 0,
				      lock && lock->asked_owner };

	g_hash_table_insert(threads, GUINT_TO_POINTER(seen->past.origin.tid),
			    g_memdup2(&thread, sizeof(thread)));
}

static void match_owner(GArray *locks, const struct open_past *owner)
{
	for (guint i = 0; i < locks->len; i++) {
		struct lock *lock = &g_array_index(locks, struct lock, i);

		if (memcmp(&lock->owner, &owner->id, sizeof(owner->id)) == 0 &&
		    (!lock->owner_is_sibling || lock->pid == owner->past.origin.pid))
			lock->owner_tid = owner->past.origin.tid;
	}
}

static void find_owners(const struct owner_probes *probes, struct stacks *stacks, GArray *locks,
			GHashTable *threads)
{
	int fd = bpf_map__fd(probes->wanted_owners);
	const struct lock *first = (void *)locks->data, *end = first + locks->len;

	for (const struct lock *lock = first; lock < end; lock++)
		bpf_map_update_elem(fd, &lock->owner, &(bool){ true }, 0);

	g_autoptr(GArray) owners = list_pasts(probes, true, stacks_probes(stacks));

	for (const struct lock *lock = first; lock < end; lock++)
		bpf_map_delete_elem(fd, &lock->owner);
	for (guint i = 0; i < owners->len; i++) {
		match_owner(locks, &g_array_index(owners, struct open_past, i));
		add_thread(threads, &g_array_index(owners, struct open_past, i), NULL);
	}
}

void open_waits_read(const struct owner_probes *probes, struct stacks *stacks, GHashTable *threads)
{
	g_autoptr(GArray) waiters = list_pasts(probes, false, stacks_probes(stacks));
	g_autoptr(GArray) locks = g_array_new(false, false, sizeof(struct lock));
	g_autofree uint32_t *asked_owners = g_new(uint32_t, waiters->len);

	for (guint i = 0; i < waiters->len; i++) {
		const struct open_past *waiter = &g_array_index(waiters, struct open_past, i);

		asked_owners[i] =
			waiter->wait.object ? stacks_lock_owner(stacks, &waiter->past.origin) : 0;
		read_lock(locks, waiter, asked_owners[i], stacks);
	}
	if (locks->len)
		find_owners(probes, stacks, locks, threads);
	for (guint i = 0; i < waiters->len; i++) {
		const struct open_past *waiter = &g_array_index(waiters, struct open_past, i);

		add_thread(threads, waiter, find_lock(locks, waiter, asked_owners[i]));
	}
}
