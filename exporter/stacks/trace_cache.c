#include "exporter/stacks/trace_cache.h"

#include "exporter/base/clock.h"

/* A trace is charged for its frames plus this overhead, so the limit comes to about 32 MB. */
#define TRACE_OVERHEAD_FRAMES 24
#define MERGED_FRAMES 8
#define MAX_TOTAL_FRAMES (4 << 20)
/* Above this, a sweep keeps only the traces that are in use. */
#define KEEP_TOTAL_FRAMES (512 << 10)
#define IDLE_NS (120 * NS_PER_SECOND)
/* The id of a stack with JIT code includes the time, in steps of about 1 s, so it soon expires. */
#define JIT_ID_NS (2 * NS_PER_SECOND)

struct entry {
	struct stack_id id;
	struct trace *trace;
	int64_t used_ns; /* for a JIT stack, when it arrived */
	uint32_t charged_frames;
	bool withdrawn; /* the probes have been told to send it again */
};

struct trace_cache {
	struct control *control;
	GHashTable *entries;
	size_t total_frames;
	size_t jit_frames;	/* the part of that which JIT stacks take */
	GQueue jit;		/* JIT stacks' entries, the oldest first */
	GQueue unmerged;	/* those of them that are not yet symbolized */
	GHashTable *symbolized; /* the set of traces that JIT stacks share */
	int64_t sweep_ns;
};

static guint id_hash(gconstpointer id)
{
	return ((const struct stack_id *)id)->half[0];
}

static gboolean id_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct stack_id)) == 0;
}

static guint symbolized_hash(gconstpointer trace)
{
	return stack_hash(((const struct trace *)trace)->stack);
}

static gboolean symbolized_equal(gconstpointer a, gconstpointer b)
{
	const struct trace *x = a, *y = b;

	return x->type == y->type && x->status == y->status && stack_equal(x->stack, y->stack);
}

static void entry_free(gpointer data)
{
	trace_unref(((struct entry *)data)->trace);
	g_free(data);
}

struct trace_cache *trace_cache_new(struct control *control)
{
	struct trace_cache *cache = g_new0(struct trace_cache, 1);

	cache->control = control;
	cache->entries = g_hash_table_new_full(id_hash, id_equal, entry_free, NULL);
	cache->symbolized = g_hash_table_new_full(symbolized_hash, symbolized_equal,
						  (GDestroyNotify)trace_unref, NULL);
	return cache;
}

void trace_cache_free(struct trace_cache *cache)
{
	if (!cache)
		return;
	g_queue_clear(&cache->jit);
	g_queue_clear(&cache->unmerged);
	g_hash_table_unref(cache->symbolized);
	g_hash_table_unref(cache->entries);
	g_free(cache);
}

static void touch(struct entry *entry, int64_t now_ns)
{
	if (!stack_id_has_jit_code(&entry->id))
		entry->used_ns = now_ns;
	entry->withdrawn = false;
}

static void charge(struct trace_cache *cache, struct entry *entry, uint32_t frames)
{
	ssize_t change = (ssize_t)frames - entry->charged_frames;

	entry->charged_frames = frames;
	cache->total_frames += change;
	if (stack_id_has_jit_code(&entry->id))
		cache->jit_frames += change;
}

struct trace *trace_cache_add(struct trace_cache *cache, const struct record_stack *record,
			      int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(cache->entries, &record->id);

	if (entry) {
		touch(entry, now_ns);
		return NULL;
	}
	if (cache->total_frames >= MAX_TOTAL_FRAMES)
		return NULL;

	entry = g_new(struct entry, 1);
	*entry = (struct entry){ record->id, trace_new(record->header.type), now_ns, 0, false };
	trace_fill(entry->trace, record->frames, record->n_frames, record->status,
		   &record->process);
	charge(cache, entry, record->n_frames + TRACE_OVERHEAD_FRAMES);
	if (stack_id_has_jit_code(&entry->id)) {
		g_queue_push_tail(&cache->jit, entry);
		g_queue_push_tail(&cache->unmerged, entry);
	}
	g_hash_table_add(cache->entries, entry);
	return entry->trace;
}

static void withdraw(struct trace_cache *cache, const struct stack_id *id)
{
	__sync_bool_compare_and_swap(sent_place(cache->control, id), id->half[0], 0);
}

struct trace *trace_cache_use(struct trace_cache *cache, const struct stack_id *id, int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(cache->entries, id);

	if (!entry) {
		/*
		 * There was no room for it. The probes must send it again, as there may be later.
		 */
		withdraw(cache, id);
		return NULL;
	}

	touch(entry, now_ns);
	return entry->trace;
}

static void merge(struct trace_cache *cache, struct entry *entry)
{
	struct trace *shared = g_hash_table_lookup(cache->symbolized, entry->trace);

	if (!shared) {
		g_hash_table_add(cache->symbolized, trace_ref(entry->trace));
		return;
	}
	trace_unref(entry->trace);
	entry->trace = trace_ref(shared);
	charge(cache, entry, MERGED_FRAMES);
}

void trace_cache_merge(struct trace_cache *cache)
{
	for (guint n = cache->unmerged.length; n--;) {
		struct entry *entry = g_queue_pop_head(&cache->unmerged);

		if (entry->trace->stack)
			merge(cache, entry);
		else
			g_queue_push_tail(&cache->unmerged, entry);
	}
}

static void expire_jit(struct trace_cache *cache, int64_t swapped_ns)
{
	struct entry *entry;

	while ((entry = g_queue_peek_head(&cache->jit)) &&
	       swapped_ns - entry->used_ns > JIT_ID_NS) {
		/* Both queues are in order of age. */
		if (g_queue_peek_head(&cache->unmerged) == entry)
			g_queue_pop_head(&cache->unmerged);
		g_queue_pop_head(&cache->jit);
		charge(cache, entry, 0);
		g_hash_table_remove(cache->entries, entry);
	}
	g_hash_table_remove_all(cache->symbolized);
}

static bool is_crowded(const struct trace_cache *cache)
{
	return cache->total_frames - cache->jit_frames > KEEP_TOTAL_FRAMES;
}

/* A probe may count a stack just as it is withdrawn, so it is kept for one more sweep. */
static gboolean expire(gpointer key, gpointer value G_GNUC_UNUSED, gpointer data)
{
	struct trace_cache *cache = data;
	struct entry *entry = key;

	if (stack_id_has_jit_code(&entry->id))
		return false;
	if (entry->withdrawn) {
		charge(cache, entry, 0);
		return true;
	}
	if (cache->sweep_ns - entry->used_ns > (is_crowded(cache) ? 0 : IDLE_NS)) {
		withdraw(cache, &entry->id);
		entry->withdrawn = true;
	}
	return false;
}

void trace_cache_sweep(struct trace_cache *cache, int64_t swapped_ns, int64_t now_ns)
{
	expire_jit(cache, swapped_ns);
	if (now_ns - cache->sweep_ns < IDLE_NS / 4 && !is_crowded(cache))
		return;
	cache->sweep_ns = now_ns;
	g_hash_table_foreach_remove(cache->entries, expire, cache);
}
