#include "exporter/stacks/trace_cache.h"

#include "exporter/base/clock.h"

/* Counting a trace as its frames plus this much, the limit comes to about 32 MB. */
#define TRACE_OVERHEAD_FRAMES 24
#define MERGED_FRAMES 8
#define MAX_TOTAL_FRAMES (4 << 20)
/* Above this, a sweep keeps only the traces that are in use. */
#define KEEP_TOTAL_FRAMES (512 << 10)
#define IDLE_NS (120 * NS_PER_SECOND)
/* The id of a stack with JIT code holds the time, in steps of about a second, and never returns. */
#define JIT_ID_NS (2 * NS_PER_SECOND)

struct entry {
	struct stack_id id;
	struct trace *trace;
	int64_t used_ns; /* for a JIT stack, when it came */
	uint32_t charged_frames;
	bool withdrawn; /* the probes no longer take it as sent */
};

struct trace_cache {
	struct control *control;
	GHashTable *entries;
	size_t total_frames;
	size_t jit_frames; /* their part of that */
	GQueue jit;	   /* their entries, the oldest first */
	GQueue unmerged;   /* those that have yet to get their names */
	GHashTable *named; /* a set of the traces that they share */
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

static guint named_hash(gconstpointer trace)
{
	return stack_hash(((const struct trace *)trace)->stack);
}

static gboolean named_equal(gconstpointer a, gconstpointer b)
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
	struct trace_cache *traces = g_new0(struct trace_cache, 1);

	traces->control = control;
	traces->entries = g_hash_table_new_full(id_hash, id_equal, entry_free, NULL);
	traces->named =
		g_hash_table_new_full(named_hash, named_equal, (GDestroyNotify)trace_unref, NULL);
	return traces;
}

void trace_cache_free(struct trace_cache *traces)
{
	if (!traces)
		return;
	g_queue_clear(&traces->jit);
	g_queue_clear(&traces->unmerged);
	g_hash_table_unref(traces->named);
	g_hash_table_unref(traces->entries);
	g_free(traces);
}

static void touch(struct entry *entry, int64_t now_ns)
{
	if (!stack_id_has_jit_code(&entry->id))
		entry->used_ns = now_ns;
	entry->withdrawn = false;
}

static void charge(struct trace_cache *traces, struct entry *entry, uint32_t frames)
{
	ssize_t change = (ssize_t)frames - entry->charged_frames;

	entry->charged_frames = frames;
	traces->total_frames += change;
	if (stack_id_has_jit_code(&entry->id))
		traces->jit_frames += change;
}

struct trace *trace_cache_add(struct trace_cache *traces, const struct record_stack *record,
			      int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(traces->entries, &record->id);

	if (entry) {
		touch(entry, now_ns);
		return NULL;
	}
	if (traces->total_frames >= MAX_TOTAL_FRAMES)
		return NULL;

	entry = g_new(struct entry, 1);
	*entry = (struct entry){ record->id, trace_new(record->header.type), now_ns, 0, false };
	trace_fill(entry->trace, record->frames, record->n_frames, record->status,
		   &record->process);
	charge(traces, entry, record->n_frames + TRACE_OVERHEAD_FRAMES);
	if (stack_id_has_jit_code(&entry->id)) {
		g_queue_push_tail(&traces->jit, entry);
		g_queue_push_tail(&traces->unmerged, entry);
	}
	g_hash_table_add(traces->entries, entry);
	return entry->trace;
}

static void withdraw(struct trace_cache *traces, const struct stack_id *id)
{
	__sync_bool_compare_and_swap(sent_place(traces->control, id), id->half[0], 0);
}

struct trace *trace_cache_use(struct trace_cache *traces, const struct stack_id *id, int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(traces->entries, id);

	if (!entry) {
		/* There was no room for it. Have it sent again, for when there is. */
		withdraw(traces, id);
		return NULL;
	}

	touch(entry, now_ns);
	return entry->trace;
}

static void merge(struct trace_cache *traces, struct entry *entry)
{
	struct trace *shared = g_hash_table_lookup(traces->named, entry->trace);

	if (!shared) {
		g_hash_table_add(traces->named, trace_ref(entry->trace));
		return;
	}
	trace_unref(entry->trace);
	entry->trace = trace_ref(shared);
	charge(traces, entry, MERGED_FRAMES);
}

void trace_cache_merge(struct trace_cache *traces)
{
	for (guint n = traces->unmerged.length; n--;) {
		struct entry *entry = g_queue_pop_head(&traces->unmerged);

		if (entry->trace->stack)
			merge(traces, entry);
		else
			g_queue_push_tail(&traces->unmerged, entry);
	}
}

static void expire_jit(struct trace_cache *traces, int64_t swapped_ns)
{
	struct entry *entry;

	while ((entry = g_queue_peek_head(&traces->jit)) &&
	       swapped_ns - entry->used_ns > JIT_ID_NS) {
		/* Both queues are in order of age. */
		if (g_queue_peek_head(&traces->unmerged) == entry)
			g_queue_pop_head(&traces->unmerged);
		g_queue_pop_head(&traces->jit);
		charge(traces, entry, 0);
		g_hash_table_remove(traces->entries, entry);
	}
	g_hash_table_remove_all(traces->named);
}

static bool is_crowded(const struct trace_cache *traces)
{
	return traces->total_frames - traces->jit_frames > KEEP_TOTAL_FRAMES;
}

/* A probe may count a stack just as it is withdrawn, so it is kept for one more sweep. */
static gboolean expire(gpointer key, gpointer value G_GNUC_UNUSED, gpointer data)
{
	struct trace_cache *traces = data;
	struct entry *entry = key;

	if (stack_id_has_jit_code(&entry->id))
		return false;
	if (entry->withdrawn) {
		charge(traces, entry, 0);
		return true;
	}
	if (traces->sweep_ns - entry->used_ns > (is_crowded(traces) ? 0 : IDLE_NS)) {
		withdraw(traces, &entry->id);
		entry->withdrawn = true;
	}
	return false;
}

void trace_cache_sweep(struct trace_cache *traces, int64_t swapped_ns, int64_t now_ns)
{
	expire_jit(traces, swapped_ns);
	if (now_ns - traces->sweep_ns < IDLE_NS / 4 && !is_crowded(traces))
		return;
	traces->sweep_ns = now_ns;
	g_hash_table_foreach_remove(traces->entries, expire, traces);
}
