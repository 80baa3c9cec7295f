#include "exporter/sources/alloc/go_heaps.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>

#include "exporter/symbolize/symbolize.h"

#define MAX_PROCESSES 32
#define MAX_SAMPLED_BUCKETS 20000
#define MAX_BYTES 0x1p50

/* The shortest limit that the runtime has had on a stack. */
#define GO_STACK_FRAMES 32

struct process {
	uint32_t pid;
	struct go_heap heap;
	struct worker_file file;
	GHashTable *first; /* the buckets of the first reading, by address */
	GArray *first_buckets;
};

struct go_heaps {
	char *procfs;
	GPtrArray *processes;
	unsigned int n_without, n_unknown, n_too_large;
};

/* What one bucket adds to the profile. */
struct part {
	struct go_bucket bucket;
	uint64_t n_older, n_new;
	guint first_frame, n_frames;
};

static void process_free(struct process *process)
{
	if (!process)
		return;
	fd_clear(&process->heap.memory_fd);
	fd_clear(&process->file.fd);
	g_free((char *)process->file.path);
	g_hash_table_unref(process->first);
	g_array_unref(process->first_buckets);
	g_free(process);
}
DEFINE_AUTO(struct process, process_free)

struct go_heaps *go_heaps_new(const char *procfs)
{
	struct go_heaps *heaps = g_new0(struct go_heaps, 1);

	heaps->procfs = g_strdup(procfs);
	heaps->processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free);
	return heaps;
}

void go_heaps_free(struct go_heaps *heaps)
{
	g_ptr_array_unref(heaps->processes);
	g_free(heaps->procfs);
	g_free(heaps);
}

static bool read_buckets(struct go_heaps *heaps, const struct process *process, GArray *buckets)
{
	int r = process->heap.layout.buckets ? go_heap_read(&process->heap, buckets) : -EPROTO;

	heaps->n_without += r == -ENODATA;
	heaps->n_unknown += r == -EPROTO;
	heaps->n_too_large += r == -E2BIG;
	return r == 0;
}

int go_heaps_add(struct go_heaps *heaps, uint32_t pid, const struct worker_file *file,
		 const struct go_heap_layout *layout, uint64_t base, struct error *err)
{
	if (heaps->processes->len == MAX_PROCESSES)
		return error_set(
			err, -EINVAL,
			"over %d of the processes keep Go's memory profile, which is the limit: choose fewer with pid= or comm=",
			MAX_PROCESSES);

	g_autofree char *path = g_strdup_printf("%s/%u/mem", heaps->procfs, pid);
	int memory_fd = open(path, O_RDONLY | O_CLOEXEC);

	if (memory_fd < 0)
		return errno == EACCES || errno == EPERM ? -EACCES : 0;

	AUTO(process_free) struct process *process = g_new(struct process, 1);

	*process = (struct process){
		pid,
		{ *layout, base + layout->text_offset - layout->text.start, memory_fd },
		{ file->key, fcntl(file->fd, F_DUPFD_CLOEXEC, 0), -1, g_strdup(file->path) },
		g_hash_table_new(g_int64_hash, g_int64_equal),
		g_array_new(false, false, sizeof(struct go_bucket)),
	};
	if (!read_buckets(heaps, process, process->first_buckets))
		return 0;
	for (guint i = 0; i < process->first_buckets->len; i++)
		g_hash_table_add(process->first,
				 &g_array_index(process->first_buckets, struct go_bucket, i));
	g_ptr_array_add(heaps->processes, g_steal_pointer(&process));
	return 0;
}

unsigned int go_heaps_count(const struct go_heaps *heaps)
{
	return heaps->processes->len;
}

void go_heaps_describe(const struct go_heaps *heaps, bool is_inuse, GString *out)
{
	if (heaps->processes->len)
		g_string_append_printf(
			out, " Read Go's own memory profile of %u%s.", heaps->processes->len,
			is_inuse ?
				": it has the whole heap as of the last collection, and group_by=age shows what is new" :
				"");
	if (heaps->n_without)
		g_string_append_printf(
			out,
			" Go's heap is not seen in %u, which keep no memory profile: Go's linker leaves that out unless the program uses it, as by importing net/http/pprof. Use type=faults.",
			heaps->n_without);
	if (heaps->n_unknown)
		g_string_append_printf(
			out,
			" Go's heap is not seen in %u: it is read only for Go 1.18 to 1.26 on x86-64.",
			heaps->n_unknown);
	if (heaps->n_too_large)
		g_string_append_printf(out,
				       " Go's heap is not seen in %u, which have too many stacks.",
				       heaps->n_too_large);
}

static struct part part_of(const struct process *process, const struct go_bucket *bucket,
			   bool is_inuse)
{
	const struct go_bucket *first =
		g_hash_table_lookup(process->first, bucket) ?: &(struct go_bucket){};
	uint64_t now = is_inuse ? bucket->n_held : bucket->n_allocated;
	uint64_t before = MIN(now, is_inuse ? first->n_held : first->n_allocated);

	return (struct part){ *bucket, .n_older = is_inuse ? before : 0, .n_new = now - before };
}

static bool is_the_runtimes(const struct frame *frame)
{
	return g_str_has_prefix(frame->lines[0].function, "runtime.") ||
	       g_str_has_prefix(frame->lines[0].function, "internal/runtime/");
}

/*
 * The runtime lists each inlined call as a frame of its own. As in Go's own profile, the
 * allocator's frames are left out.
 */
static struct stack *stack_of(struct frame *const *symbolized, size_t count)
{
	struct frame *frames[GO_HEAP_MAX_FRAMES + 1];
	size_t first = 0, n_frames = 0;

	while (first < count && is_the_runtimes(symbolized[first]))
		first++;
	for (size_t i = first < count ? first : 0; i < count; i++) {
		const struct frame *frame = symbolized[i];

		frames[n_frames++] = frame_new(frame->kind, frame->mapping, frame->build_id,
					       frame->offset, frame->lines, 1);
	}
	if (!count)
		frames[n_frames++] = frame_new_marker(FRAME_BROKEN);
	else if (count >= GO_STACK_FRAMES &&
		 !g_str_equal(symbolized[count - 1]->lines[0].function, "runtime.goexit"))
		frames[n_frames++] = frame_new_marker(FRAME_TRUNCATED);
	return stack_new(frames, n_frames);
}

static void append_sample(GArray *samples, uint32_t pid, const struct go_bucket *bucket,
			  struct stack *stack, uint64_t count, const char *age)
{
	struct label_number number = label_number(pid);
	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW({ LABEL_PID, number.text }, { LABEL_AGE, age });
	double objects = MIN(count * bucket->scale, MAX_BYTES);

	if (count)
		samples_append(samples,
			       &(struct sample){
				       .labels = labels,
				       .stack = stack,
				       .count = count,
				       .value = MIN(objects * bucket->size_bytes, MAX_BYTES),
				       .objects = objects,
			       });
}

/* Returns a frame for each offset, and symbolizes each distinct one once. */
static GPtrArray *symbolize(struct worker *worker, const struct worker_file *file,
			    const GArray *offsets)
{
	static const struct debug_sources none = { "", "" };
	g_autoptr(GHashTable) indexes = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GArray) distinct = g_array_new(false, false, sizeof(uint64_t));
	GPtrArray *frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
	uint64_t *all = (uint64_t *)offsets->data;
	struct error ignored;

	for (guint i = 0; i < offsets->len; i++) {
		if (g_hash_table_contains(indexes, &all[i]))
			continue;
		g_hash_table_insert(indexes, &all[i], GUINT_TO_POINTER(distinct->len));
		g_array_append_val(distinct, all[i]);
	}

	g_autofree struct frame **found = g_new0(struct frame *, distinct->len + 1);
	bool is_named =
		distinct->len && symbolize_request(worker, &none, file, (uint64_t *)distinct->data,
						   distinct->len, found, &ignored) == 0;

	for (guint i = 0; !is_named && i < distinct->len; i++)
		found[i] = unsymbolized_frame_new(FRAME_KIND_NATIVE, file->path,
						  g_array_index(distinct, uint64_t, i));
	for (guint i = 0; i < offsets->len; i++)
		g_ptr_array_add(
			frames,
			frame_ref(found[GPOINTER_TO_UINT(g_hash_table_lookup(indexes, &all[i]))]));
	for (guint i = 0; i < distinct->len; i++)
		frame_unref(found[i]);
	return frames;
}

static void sample_process(struct go_heaps *heaps, const struct process *process,
			   struct worker *worker, bool is_inuse, GArray *samples)
{
	g_autoptr(GArray) buckets = g_array_new(false, false, sizeof(struct go_bucket));
	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct part));
	g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
	uint64_t stack[GO_HEAP_MAX_FRAMES];

	if (!read_buckets(heaps, process, buckets))
		return;
	for (guint i = 0; i < buckets->len; i++) {
		struct part part =
			part_of(process, &g_array_index(buckets, struct go_bucket, i), is_inuse);

		if (!part.n_older && !part.n_new)
			continue;
		if (samples->len / 2 + parts->len >= MAX_SAMPLED_BUCKETS) {
			heaps->n_too_large++;
			return;
		}
		part.first_frame = offsets->len;
		part.n_frames = go_heap_read_stack(&process->heap, &part.bucket, stack);
		g_array_append_vals(offsets, stack, part.n_frames);
		g_array_append_val(parts, part);
	}

	g_autoptr(GPtrArray) frames = symbolize(worker, &process->file, offsets);

	for (guint i = 0; i < parts->len; i++) {
		const struct part *part = &g_array_index(parts, struct part, i);
		AUTO(stack_unref)
		struct stack *named = stack_of(
			part->n_frames ? (struct frame **)frames->pdata + part->first_frame : NULL,
			part->n_frames);

		append_sample(samples, process->pid, &part->bucket, named, part->n_older, "older");
		append_sample(samples, process->pid, &part->bucket, named, part->n_new,
			      is_inuse ? "new" : NULL);
	}
}

void go_heaps_sample(struct go_heaps *heaps, struct worker *worker, bool is_inuse, GArray *samples)
{
	for (guint i = 0; i < heaps->processes->len; i++)
		sample_process(heaps, heaps->processes->pdata[i], worker, is_inuse, samples);
}
