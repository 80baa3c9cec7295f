#include "exporter/stacks/traces.h"

#include "exporter/base/clock.h"

/* Counting a trace as its frames plus this much, the limit comes to about 32 MB. */
#define TRACE_OVERHEAD_FRAMES 24
#define MAX_TOTAL_FRAMES (4 << 20)
/* Above this, a sweep keeps only the traces that are in use. */
#define KEEP_TOTAL_FRAMES (512 << 10)
#define IDLE_NS (120 * NS_PER_SECOND)

struct entry {
	struct stack_id id;
	struct trace *trace;
	int64_t used_ns;
	bool withdrawn; /* the probes no longer take it as sent */
};

struct traces {
	struct files *files;
	struct control *control;
	GHashTable *entries;
	size_t total_frames;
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

static void entry_free(gpointer data)
{
	trace_unref(((struct entry *)data)->trace);
	g_free(data);
}

struct traces *traces_new(struct probes *probes, struct files *files)
{
	struct traces *traces = g_new0(struct traces, 1);

	traces->files = files;
	traces->control = probes_control(probes);
	traces->entries = g_hash_table_new_full(id_hash, id_equal, entry_free, NULL);
	return traces;
}

void traces_free(struct traces *traces)
{
	if (!traces)
		return;
	g_hash_table_unref(traces->entries);
	g_free(traces);
}

struct trace *traces_add(struct traces *traces, const struct record_stack *record, int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(traces->entries, &record->id);

	if (entry) {
		entry->used_ns = now_ns;
		entry->withdrawn = false;
		return NULL;
	}
	if (traces->total_frames >= MAX_TOTAL_FRAMES)
		return NULL;

	entry = g_new(struct entry, 1);
	*entry = (struct entry){ record->id, trace_new(record->header.type), now_ns, false };
	trace_fill(entry->trace, record->frames, record->n_frames, record->status,
		   &record->process);
	traces->total_frames += record->n_frames + TRACE_OVERHEAD_FRAMES;
	g_hash_table_add(traces->entries, entry);
	return entry->trace;
}

static void withdraw(struct traces *traces, const struct stack_id *id)
{
	__sync_bool_compare_and_swap(sent_place(traces->control, id), id->half[0], 0);
}

struct trace *traces_use(struct traces *traces, const struct stack_id *id, int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(traces->entries, id);

	if (!entry) {
		/* There was no room for it. Have it sent again, for when there is. */
		withdraw(traces, id);
		return NULL;
	}

	entry->used_ns = now_ns;
	entry->withdrawn = false;
	for (uint32_t i = 0; i < entry->trace->n_file_ids; i++) {
		struct file *file = files_by_id(traces->files, entry->trace->file_ids[i]);

		if (file)
			file->used_ns = now_ns;
	}
	return entry->trace;
}

/* A probe may count a stack just as it is withdrawn, so it is kept for one more sweep. */
static gboolean expire(gpointer key, gpointer value G_GNUC_UNUSED, gpointer data)
{
	struct traces *traces = data;
	struct entry *entry = key;
	int64_t idle_ns = traces->total_frames > KEEP_TOTAL_FRAMES ? 0 : IDLE_NS;

	if (entry->withdrawn) {
		traces->total_frames -= entry->trace->n_frames + TRACE_OVERHEAD_FRAMES;
		return true;
	}
	if (traces->sweep_ns - entry->used_ns > idle_ns) {
		withdraw(traces, &entry->id);
		entry->withdrawn = true;
	}
	return false;
}

void traces_sweep(struct traces *traces, int64_t now_ns)
{
	if (now_ns - traces->sweep_ns < IDLE_NS / 4 && traces->total_frames <= KEEP_TOTAL_FRAMES)
		return;
	traces->sweep_ns = now_ns;
	g_hash_table_foreach_remove(traces->entries, expire, traces);
}
