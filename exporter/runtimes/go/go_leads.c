/*
 * These are the leads:
 *
 * - runtime.semtable has every goroutine that waits for a lock.
 * - Each P has a list of dead goroutines, whose first becomes the next new one.
 * - Each P has a cache of sudogs. A goroutine takes one from there to wait on a channel.
 * - The ring of a P's run queue keeps the goroutines that have passed through it.
 * - From Go 1.21 a goroutine knows its parent, and net/http starts one for each request.
 */
#include "exporter/runtimes/go/go_leads.h"

#include "exporter/runtimes/go/goroutine_table.h"
#include "exporter/runtimes/go/goroutine_waits.h"

/* An element of semtable: a lock, a tree of sudogs, and the number of waiters in it. */
#define ROOT_BYTES 64
#define ROOT_TREE 8
#define ROOT_WAITERS 16

/* For one look. Waiters that we do not track, as for a WaitGroup, can be many. */
#define MAX_WAITERS 2048
#define MAX_UNTRACKED_WAITERS 48
#define COUNT_SLACK 2
#define VAIN_REST_NS NS_PER_SECOND
#define SURPRISE_NS (10 * NS_PER_SECOND)

#define MIN_WASTED_LEADS 4 /* the sudogs of goroutines that the look had read anyway */

#define MAX_PARENTS 64
#define MIN_PARENTS 4

#define MAX_PS 1024
#define LOOKS_PER_LISTING 32
#define MIN_ACTIVE_PS 4
#define N_PS_IN_TURN 2
#define ACTIVE_P_NS (2 * NS_PER_SECOND)

/* For one P in one look. */
#define MAX_REUSED 8
#define MAX_QUEUED 4
#define TOP_SUDOGS 8
#define MIN_SPARE_FOR_QUEUES 16

struct root {
	uint64_t tree;
	uint32_t n_waiters;
	int64_t vain_ns; /* when we walked that tree, if that found nothing new; or 0 */
};

/* What we last read of a P. */
struct processor {
	uint64_t address;
	int64_t read_ns, changed_ns;
	uint64_t first_free;
	uint32_t queue_tail;
	uint64_t sudogs[TOP_SUDOGS]; /* those that it will hand out first, or 0 */
};

struct go_leads {
	struct root roots[SEMAPHORE_ROOTS];
	bool owes_semaphores;
	int64_t surprised_ns; /* when semtable last led to a new wait */
	uint64_t parents[MAX_PARENTS];
	unsigned int n_parents;
	GArray *processors;
	guint next_in_turn;
	unsigned int n_waiters, n_untracked, n_wasted; /* in this look */
};

struct go_leads *go_leads_new(void)
{
	struct go_leads *leads = g_new0(struct go_leads, 1);

	leads->processors = g_array_new(false, true, sizeof(struct processor));
	return leads;
}

void go_leads_free(struct go_leads *leads)
{
	g_array_unref(leads->processors);
	g_free(leads);
}

static void push_sudog(GArray *pending, uint64_t address)
{
	if (address)
		g_array_append_val(pending, address);
}

/*
 * Each node of the tree is one semaphore, with a list of its other waiters. Returns whether it has
 * led to a wait that we would have missed.
 */
static bool walk_root(struct go_process *process, uint64_t tree)
{
	const struct goroutine_layout *layout = &process->layout;
	struct go_leads *leads = process->leads;
	g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));
	uint8_t sudog[SUDOG_MAX_BYTES] = {};
	bool has_news = false;

	push_sudog(pending, tree);
	for (guint i = 0; i < pending->len && leads->n_untracked < MAX_UNTRACKED_WAITERS &&
			  leads->n_waiters++ < MAX_WAITERS;
	     i++) {
		if (!go_read(process, g_array_index(pending, uint64_t, i), sudog,
			     layout->sudog.waitlink + sizeof(uint64_t)))
			continue;

		unsigned int n_pages = process->look->n_pages;
		struct goroutine *waiter =
			goroutine_table_read(process, go_word(sudog, layout->sudog.g));

		if (waiter)
			goroutine_waits_adopt(process, waiter);
		if (waiter && waiter->wait)
			has_news |= process->look->n_pages != n_pages &&
				    waiter->since_ns == process->look->now_ns;
		else
			leads->n_untracked++;
		push_sudog(pending, go_word(sudog, layout->sudog.prev));
		push_sudog(pending, go_word(sudog, layout->sudog.next));
		if (!waiter || !waiter->site || wait_site_verdict(waiter->site) != SITE_IS_IDLE)
			push_sudog(pending, go_word(sudog, layout->sudog.waitlink));
	}
	return has_news;
}

static void examine_root(struct go_process *process, size_t index, const uint8_t *bytes)
{
	struct root *root = &process->leads->roots[index];
	uint64_t tree = go_word(bytes, ROOT_TREE);
	uint32_t n_waiters = go_word(bytes, ROOT_WAITERS), n_tracked = process->n_tracked_at[index];
	int64_t now_ns = process->look->now_ns;

	if (n_waiters <= n_tracked) {
		root->tree = 0;
		return;
	}
	if (root->vain_ns && root->tree == tree && root->n_waiters == n_waiters)
		return;
	/* A hot lock's waiters come and go while we look, so our count is often a little low. */
	if (n_tracked && n_waiters <= n_tracked + COUNT_SLACK &&
	    root->vain_ns > now_ns - VAIN_REST_NS)
		return;
	*root = (struct root){ tree, n_waiters, walk_root(process, tree) ? 0 : now_ns };
	if (!root->vain_ns)
		process->leads->surprised_ns = now_ns;
}

static void read_semaphores(struct go_process *process)
{
	struct go_leads *leads = process->leads;
	uint8_t table[SEMAPHORE_ROOTS * ROOT_BYTES];

	leads->owes_semaphores = false;
	if (!go_read(process, process->bias + process->layout.semtable, table, sizeof(table)))
		return;
	leads->n_waiters = leads->n_untracked = 0;
	for (size_t n = 0; n < SEMAPHORE_ROOTS; n++) {
		/* The limits must not always fall on the same roots. */
		size_t index = (n + process->n_looks * 97) % SEMAPHORE_ROOTS;

		if (go_word(table, index * ROOT_BYTES + ROOT_TREE))
			examine_root(process, index, table + index * ROOT_BYTES);
	}
}

static void follow_free_list(struct go_process *process, uint64_t address, uint64_t first_now)
{
	for (int i = 0; i < MAX_REUSED && address != first_now; i++) {
		struct goroutine *goroutine = goroutine_table_find(process, address);

		if (!goroutine)
			break;

		uint64_t next = goroutine->next_free;

		goroutine_table_read(process, address);
		if (goroutine->since_ns != process->look->now_ns)
			break;
		address = next;
	}
	/* We need its link before it is taken. */
	goroutine_table_read(process, first_now);
}

static void follow_sudog(struct go_process *process, uint64_t sudog)
{
	struct go_leads *leads = process->leads;
	uint64_t waiter;

	if (leads->n_wasted >= MIN_WASTED_LEADS + process->look->spare_pages / 16 ||
	    !go_read(process, sudog + process->layout.sudog.g, &waiter, sizeof(waiter)))
		return;

	unsigned int n_pages = process->look->n_pages;

	goroutine_table_read(process, waiter);
	leads->n_wasted += process->look->n_pages == n_pages;
}

/* The runtime clears a slot of the cache when it takes a sudog. Returns whether any was taken. */
static bool follow_sudogs(struct go_process *process, struct processor *p, const uint8_t *cache)
{
	size_t n_cached = 0;
	bool has_changed = false;

	while (n_cached < SUDOG_CACHE_SLOTS && go_word(cache, n_cached * sizeof(uint64_t)))
		n_cached++;
	for (size_t i = 0; i < TOP_SUDOGS; i++) {
		uint64_t sudog = p->sudogs[i];
		size_t slot = n_cached;

		while (slot && go_word(cache, (slot - 1) * sizeof(uint64_t)) != sudog)
			slot--;
		if (sudog && !slot)
			follow_sudog(process, sudog);
		p->sudogs[i] =
			i < n_cached ? go_word(cache, (n_cached - 1 - i) * sizeof(uint64_t)) : 0;
		has_changed |= p->sudogs[i] != sudog;
	}
	return has_changed;
}

/* Only a busy process has the pages to spare for this, and an idle one hardly uses the ring. */
static void follow_queue(struct go_process *process, struct processor *p)
{
	const struct goroutine_layout *layout = &process->layout;
	size_t ring = layout->p.runq - layout->p.runqtail;
	uint8_t bytes[P_MAX_BYTES];

	if (process->look->spare_pages < MIN_SPARE_FOR_QUEUES ||
	    !go_read(process, p->address + layout->p.runqtail, bytes,
		     ring + RUNQ_SLOTS * sizeof(uint64_t)))
		return;

	uint32_t tail = go_word(bytes, 0);

	for (uint32_t n = MIN(tail - p->queue_tail, MAX_QUEUED); n; n--)
		goroutine_table_read(
			process, go_word(bytes, ring + (tail - n) % RUNQ_SLOTS * sizeof(uint64_t)));
	p->queue_tail = tail;
}

static void read_processor(struct go_process *process, struct processor *p)
{
	const struct goroutine_layout *layout = &process->layout;
	size_t cache = layout->p.sudogbuf - layout->p.gfree;
	uint8_t bytes[P_MAX_BYTES];

	if (p->read_ns == process->look->now_ns ||
	    !go_read(process, p->address + layout->p.gfree, bytes,
		     cache + SUDOG_CACHE_SLOTS * sizeof(uint64_t)))
		return;

	uint64_t first_free = go_word(bytes, 0);

	if (follow_sudogs(process, p, bytes + cache) || first_free != p->first_free)
		p->changed_ns = process->look->now_ns;
	if (first_free != p->first_free)
		follow_free_list(process, p->first_free, first_free);
	follow_queue(process, p);
	p->read_ns = process->look->now_ns;
	p->first_free = first_free;
}

/* GOMAXPROCS can change. */
static void list_processors(struct go_process *process)
{
	GArray *processors = process->leads->processors;
	uint64_t slice[2], addresses[MAX_PS];

	if (!go_read(process, process->bias + process->layout.allp, slice, sizeof(slice)) ||
	    slice[1] > MAX_PS ||
	    !go_read(process, slice[0], addresses, slice[1] * sizeof(uint64_t)))
		return;
	g_array_set_size(processors, slice[1]);
	for (guint i = 0; i < processors->len; i++)
		g_array_index(processors, struct processor, i).address = addresses[i];
}

/* The runtime wakes the P that went idle last, so a program with little to do uses few. */
static void read_processors(struct go_process *process)
{
	struct go_leads *leads = process->leads;
	struct processor *all = (void *)leads->processors->data;
	guint count = leads->processors->len;
	unsigned int n_left = MIN_ACTIVE_PS + process->look->spare_pages / 32;

	for (guint i = 0; i < count && n_left; i++) {
		struct processor *p = &all[(leads->next_in_turn + i) % count];

		if (p->changed_ns > process->look->now_ns - ACTIVE_P_NS) {
			read_processor(process, p);
			n_left--;
		}
	}
	for (guint i = 0; i < MIN(N_PS_IN_TURN, count); i++) {
		leads->next_in_turn = (leads->next_in_turn + 1) % count;
		read_processor(process, &all[leads->next_in_turn]);
	}
}

void go_leads_add_parent(struct go_leads *leads, uint64_t address)
{
	if (leads->n_parents < MAX_PARENTS)
		leads->parents[leads->n_parents++] = address;
}

static void read_parents(struct go_process *process)
{
	struct go_leads *leads = process->leads;
	unsigned int n_left = MIN_PARENTS + process->look->spare_pages / 8;

	for (unsigned int i = 0; i < leads->n_parents && n_left; i++) {
		unsigned int n_pages = process->look->n_pages;

		goroutine_table_read(process, leads->parents[i]);
		n_left -= process->look->n_pages != n_pages;
	}
	leads->n_parents = 0;
}

void go_leads_follow(struct go_process *process)
{
	struct go_leads *leads = process->leads;

	if (process->n_looks % LOOKS_PER_LISTING == 0)
		list_processors(process);
	leads->n_wasted = 0;
	read_processors(process);
	read_parents(process);
	/* The table is four pages, so we skip it every other time while it tells us nothing new. */
	if (leads->owes_semaphores || leads->surprised_ns > process->look->now_ns - SURPRISE_NS)
		read_semaphores(process);
	else
		leads->owes_semaphores = true;
}

void go_leads_catch_up(struct go_process *process)
{
	if (process->leads->owes_semaphores)
		read_semaphores(process);
}
