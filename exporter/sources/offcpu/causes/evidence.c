#include "exporter/sources/offcpu/causes/evidence.h"

#include "exporter/base/clock.h"

#define MAX_CHAIN_BYTES (4 << 20)
#define MAX_CREDITED_SITES 1024
#define MAX_THREADS_WITH_STACKS 8192
#define STACKS_PER_THREAD 8
#define KEPT_NS (30 * NS_PER_SECOND)

struct wait_stack {
	uint64_t time_ns;
	uint32_t site;
	struct stack *stack;
};

struct thread_stacks {
	struct wait_stack waits[STACKS_PER_THREAD];
};

struct evidence {
	GHashTable *chains; /* a set of struct note_chain, by thread and end */
	size_t chain_bytes;
	GHashTable *credits; /* arrays of struct note_credit, by site */
	GHashTable *open_threads;
	GHashTable *stacks; /* struct thread_stacks, by tid */
};

static guint chain_hash(gconstpointer data)
{
	const struct note_chain *chain = data;

	return hash_mix(chain->tid, chain->wait.end_ns);
}

static gboolean chain_equal(gconstpointer a, gconstpointer b)
{
	const struct note_chain *x = a, *y = b;

	return x->tid == y->tid && x->wait.end_ns == y->wait.end_ns;
}

static void thread_stacks_free(gpointer data)
{
	for (int i = 0; i < STACKS_PER_THREAD; i++)
		stack_unref(((struct thread_stacks *)data)->waits[i].stack);
	g_free(data);
}

struct evidence *evidence_new(void)
{
	struct evidence *evidence = g_new(struct evidence, 1);

	*evidence = (struct evidence){
		.chains = g_hash_table_new_full(chain_hash, chain_equal, g_free, NULL),
		.credits = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.open_threads = g_hash_table_new(NULL, NULL),
		.stacks = g_hash_table_new_full(NULL, NULL, NULL, thread_stacks_free),
	};
	return evidence;
}

void evidence_free(struct evidence *evidence)
{
	if (!evidence)
		return;
	g_hash_table_unref(evidence->chains);
	g_hash_table_unref(evidence->credits);
	g_hash_table_unref(evidence->open_threads);
	g_hash_table_unref(evidence->stacks);
	g_free(evidence);
}

static size_t chain_bytes(const struct note_chain *chain)
{
	return offsetof(struct note_chain, threads) + chain->n_threads * sizeof(chain->threads[0]);
}

static bool add_chain(struct evidence *evidence, const struct note_chain *chain)
{
	if (evidence->chain_bytes >= MAX_CHAIN_BYTES)
		return false;
	if (g_hash_table_add(evidence->chains, g_memdup2(chain, chain_bytes(chain))))
		evidence->chain_bytes += chain_bytes(chain);
	return true;
}

static bool add_credit(struct evidence *evidence, const struct note_credit *credit)
{
	gpointer site = GUINT_TO_POINTER(plain_site(credit->waiter_site));
	GArray *credits = g_hash_table_lookup(evidence->credits, site);

	if (!credits && g_hash_table_size(evidence->credits) >= MAX_CREDITED_SITES)
		return false;
	if (!credits) {
		credits = g_array_new(false, false, sizeof(*credit));
		g_hash_table_insert(evidence->credits, site, credits);
	}
	if (credits->len >= CREDITS_PER_SITE)
		g_array_remove_range(credits, 0, CREDITS_PER_SITE / 4);
	g_array_append_vals(credits, credit, 1);
	return true;
}

bool evidence_add_note(struct evidence *evidence, const void *note)
{
	return ((const struct note *)note)->kind == NOTE_CHAIN ? add_chain(evidence, note) :
								 add_credit(evidence, note);
}

const struct note_chain *evidence_chain(const struct evidence *evidence, uint32_t tid,
					uint64_t end_ns)
{
	struct note_chain key;

	key.tid = tid;
	key.wait.end_ns = end_ns;
	return g_hash_table_lookup(evidence->chains, &key);
}

const GArray *evidence_credits(const struct evidence *evidence, uint32_t site)
{
	return g_hash_table_lookup(evidence->credits, GUINT_TO_POINTER(plain_site(site)));
}

void evidence_set_open_threads(struct evidence *evidence, GHashTable *threads)
{
	g_hash_table_unref(evidence->open_threads);
	evidence->open_threads = threads;
}

const struct open_thread *evidence_open_thread(const struct evidence *evidence, uint32_t tid)
{
	return g_hash_table_lookup(evidence->open_threads, GUINT_TO_POINTER(tid));
}

void evidence_add_stack(struct evidence *evidence, uint32_t tid, uint32_t site, uint64_t time_ns,
			struct stack *stack)
{
	struct thread_stacks *stacks = g_hash_table_lookup(evidence->stacks, GUINT_TO_POINTER(tid));

	if (!stacks && g_hash_table_size(evidence->stacks) >= MAX_THREADS_WITH_STACKS)
		return;
	if (!stacks) {
		stacks = g_new0(struct thread_stacks, 1);
		g_hash_table_insert(evidence->stacks, GUINT_TO_POINTER(tid), stacks);
	}

	struct wait_stack *oldest = stacks->waits;

	for (int i = 1; i < STACKS_PER_THREAD; i++)
		if (stacks->waits[i].time_ns < oldest->time_ns)
			oldest = &stacks->waits[i];
	stack_ref(stack);
	stack_unref(oldest->stack);
	*oldest = (struct wait_stack){ time_ns, plain_site(site), stack };
}

struct stack *evidence_stack(const struct evidence *evidence, uint32_t tid,
			     const struct spell *spell)
{
	const struct thread_stacks *stacks =
		g_hash_table_lookup(evidence->stacks, GUINT_TO_POINTER(tid));
	/* A wait for a CPU is known by the time at which the thread ran. */
	uint64_t until_ns = spell->end_ns + (spell->queued_us + 1) * NS_PER_US;
	struct stack *found = NULL;

	for (int i = 0; stacks && i < STACKS_PER_THREAD; i++) {
		const struct wait_stack *wait = &stacks->waits[i];

		if (wait->site == plain_site(spell->site) && wait->time_ns >= spell->start_ns &&
		    wait->time_ns <= until_ns && (!found || stack_is_whole(wait->stack)))
			found = wait->stack;
	}
	return found;
}

static gboolean credits_are_old(gpointer site G_GNUC_UNUSED, gpointer value, gpointer until_ns)
{
	GArray *credits = value;
	guint n_old = 0;

	while (n_old < credits->len &&
	       g_array_index(credits, struct note_credit, n_old).note.time_ns + KEPT_NS <
		       *(uint64_t *)until_ns)
		n_old++;
	g_array_remove_range(credits, 0, n_old);
	return !credits->len;
}

static gboolean stacks_are_old(gpointer tid G_GNUC_UNUSED, gpointer stacks, gpointer until_ns)
{
	for (int i = 0; i < STACKS_PER_THREAD; i++)
		if (((struct thread_stacks *)stacks)->waits[i].time_ns + KEPT_NS >=
		    *(uint64_t *)until_ns)
			return false;
	return true;
}

void evidence_forget(struct evidence *evidence, uint64_t until_ns)
{
	GHashTableIter iterator;
	struct note_chain *chain;

	g_hash_table_iter_init(&iterator, evidence->chains);
	while (g_hash_table_iter_next(&iterator, (gpointer *)&chain, NULL)) {
		if (chain->note.time_ns > until_ns)
			continue;
		evidence->chain_bytes -= chain_bytes(chain);
		g_hash_table_iter_remove(&iterator);
	}
	g_hash_table_foreach_remove(evidence->credits, credits_are_old, &until_ns);
	g_hash_table_foreach_remove(evidence->stacks, stacks_are_old, &until_ns);
}
