#include "exporter/sources/offcpu/causes/rivals.h"

#include <inttypes.h>

#include "exporter/base/clock.h"
#include "exporter/base/sorted.h"
#include "exporter/cgroups/scope.h"

/*
 * Most of these waits are too short to have a sample. A hog does the same before and after, so the
 * search widens until it has enough.
 */
#define FIRST_MARGIN_NS (100 * NS_PER_MS)
#define MAX_MARGIN_NS (3200 * NS_PER_MS)
#define ENOUGH_OF_ONE_THREAD 2
#define ENOUGH_TO_RANK 8

/* How many stacks a cause keeps: one for so much of its length, within a range. */
#define NS_PER_STACK (25 * NS_PER_MS)
#define MIN_STACKS 2
#define MAX_STACKS 32

#define MAX_WRITERS 3
/* Less than this delays nobody, and nor does a tenth of what the largest wrote. */
#define MIN_WRITTEN_BYTES (1 << 20)
#define MIN_WRITTEN_DIVISOR 10

/* Which samples of the timeline count. */
struct search {
	bool wants_faults;
	uint32_t pid, tid, except_tid; /* or 0 */
	int cpu;		       /* or -1 */
	const char *cgroup;	       /* with its descendants; or NULL */
	bool (*wants_stack)(const struct inquiry *inquiry, struct stack *stack); /* or NULL */
};

static bool passes_but_for_stack(const struct search *search, const struct timed_sample *sample)
{
	return sample->is_tick != search->wants_faults && sample->tid &&
	       sample->tid != search->except_tid && (!search->tid || sample->tid == search->tid) &&
	       (!search->pid || labels_get_number(sample->labels, LABEL_PID) == search->pid) &&
	       (search->cpu < 0 || sample->cpu == (uint32_t)search->cpu) &&
	       (!search->cgroup ||
		cgroup_path_within(labels_get(sample->labels, LABEL_CGROUP), search->cgroup));
}

static bool search_passes(const struct inquiry *inquiry, const struct search *search,
			  const struct timed_sample *sample)
{
	if (!passes_but_for_stack(search, sample))
		return false;
	if (!search->wants_stack)
		return true;

	AUTO(stack_unref)
	struct stack *stack = inquiry->tools->symbolize(inquiry->tools->context, sample->trace);

	return search->wants_stack(inquiry, stack);
}

/* Looks around `stretch` until it has `enough`, which may be 0 for the stretch alone. */
static GPtrArray *search_run(const struct inquiry *inquiry, const struct search *search,
			     struct stretch stretch, guint enough)
{
	GPtrArray *found = g_ptr_array_new();

	for (uint64_t margin_ns = 0;; margin_ns = MAX(2 * margin_ns, FIRST_MARGIN_NS)) {
		struct timeline_range range = timeline_between(
			inquiry->tools->timeline, stretch.from_ns - MIN(margin_ns, stretch.from_ns),
			stretch.to_ns + margin_ns);

		g_ptr_array_set_size(found, 0);
		for (const struct timed_sample *sample = range.first; sample < range.end; sample++)
			if (search_passes(inquiry, search, sample))
				g_ptr_array_add(found, (gpointer)sample);
		if (found->len >= enough || margin_ns >= MAX_MARGIN_NS)
			return found;
	}
}

/* A sample of the thread that has the most of `found`, which must not be empty. */
static const struct timed_sample *largest_user(const GPtrArray *found)
{
	g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);
	const struct timed_sample *largest = found->pdata[0];
	uint64_t most = 0;

	for (guint i = 0; i < found->len; i++) {
		const struct timed_sample *sample = found->pdata[i];
		gpointer tid = GUINT_TO_POINTER(sample->tid);
		uint64_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, tid)) + sample->value;

		g_hash_table_insert(sums, tid, GSIZE_TO_POINTER(sum));
		if (sum > most) {
			most = sum;
			largest = sample;
		}
	}
	return largest;
}

/* The cause is the thread that has the most of `found`, and its profile is all of them. */
static void add_users(const struct inquiry *inquiry, const GPtrArray *found, const char *relation,
		      struct stretch stretch, GArray *causes)
{
	const struct timed_sample *largest = largest_user(found);
	struct event cause = cause_new(inquiry, stretch);
	g_autoptr(GArray) own = samples_new();

	cause.tid = largest->tid;
	cause.cpu = largest->cpu;
	cause.samples = samples_new();
	for (guint i = 0; i < found->len; i++) {
		const struct timed_sample *sample = found->pdata[i];
		bool is_stand_in =
			sample->time_ns < stretch.from_ns || sample->time_ns > stretch.to_ns;

		samples_add_timed(cause.samples, inquiry, sample, sample->value, is_stand_in);
		if (sample->tid == largest->tid)
			samples_add_timed(own, inquiry, sample, sample->value, is_stand_in);
	}
	samples_fit(cause.samples, CLAMP(stretch.weight_ns / NS_PER_STACK, MIN_STACKS, MAX_STACKS),
		    stretch.weight_ns);

	g_autofree char *function = samples_function(inquiry, own);

	cause.labels = LABELS_WITH(largest->labels, { LABEL_RELATION, relation },
				   { LABEL_REASON, NULL }, { LABEL_FUNCTION, function });
	g_array_append_val(causes, cause);
}

/* Whether the samples on a CPU account for most of a wait, and not just for a moment in it. */
static bool cover_most_of(const GPtrArray *found, struct stretch stretch)
{
	if (found->len < 2)
		return false;
	return found->len * ((const struct timed_sample *)found->pdata[0])->value * 2 >
	       stretch_ns(stretch);
}

void rivals_add_cpu(const struct inquiry *inquiry, uint32_t waiter_tid, struct contest contest,
		    const struct labels *holder, struct stretch stretch, GArray *causes)
{
	struct search on_cpu = { .except_tid = waiter_tid, .cpu = contest.cpu };
	g_autoptr(GPtrArray) found = search_run(inquiry, &on_cpu, stretch, 0);

	if (!cover_most_of(found, stretch)) {
		g_ptr_array_unref(found);
		found = contest.holder_tid ?
				search_run(inquiry,
					   &(struct search){ .tid = contest.holder_tid, .cpu = -1 },
					   stretch, ENOUGH_OF_ONE_THREAD) :
				g_ptr_array_new();
	}
	if (found->len) {
		add_users(inquiry, found, RELATION_HELD_CPU, stretch, causes);
	} else if (holder) {
		/* Only targets have samples, so this may be outside them. */
		struct event cause = cause_new(inquiry, stretch);

		cause.labels = LABELS_WITH(holder, { LABEL_RELATION, RELATION_HELD_CPU });
		g_array_append_val(causes, cause);
	}
}

void rivals_add_quota(const struct inquiry *inquiry, const char *cgroup, struct contest contest,
		      struct stretch stretch, GArray *causes)
{
	g_autofree char *limited = g_strdup(cgroup);

	for (int level = 0; level < contest.quota_levels && limited[0] == '/'; level++) {
		g_autofree char *child = limited;

		limited = g_path_get_dirname(child);
	}

	g_autoptr(GPtrArray) found = search_run(
		inquiry, &(struct search){ .cpu = -1, .cgroup = limited }, stretch, ENOUGH_TO_RANK);

	if (found->len)
		add_users(inquiry, found, RELATION_USED_QUOTA, stretch, causes);
}

void rivals_add_memory(const struct inquiry *inquiry, const char *cgroup, struct stretch stretch,
		       GArray *causes)
{
	struct search faults = { .wants_faults = true, .cpu = -1, .cgroup = cgroup };
	g_autoptr(GPtrArray) found = search_run(inquiry, &faults, stretch, ENOUGH_TO_RANK);

	if (found->len)
		add_users(inquiry, found, RELATION_FAULTED, stretch, causes);
}

static bool collects(const struct inquiry *inquiry, struct stack *stack)
{
	return rules_match(inquiry->rules, stack).rule->collects;
}

void rivals_add_collector(const struct inquiry *inquiry, uint32_t pid, bool surely_ran,
			  struct stretch stretch, GArray *causes)
{
	struct search search = { .pid = pid, .cpu = -1, .wants_stack = collects };
	g_autoptr(GPtrArray) found = search_run(inquiry, &search, stretch, surely_ran);

	if (found->len)
		add_users(inquiry, found, RELATION_COLLECTED, stretch, causes);
}

/* A pause need not wait for a thread in native code. */
static bool must_stop(const struct inquiry *inquiry G_GNUC_UNUSED, struct stack *stack)
{
	static const char *const others[] = { FRAME_KIND_NATIVE, FRAME_KIND_KERNEL,
					      FRAME_KIND_MARKER, NULL };

	return !g_strv_contains(others, stack->frames[0]->kind);
}

void rivals_add_latecomer(const struct inquiry *inquiry, uint32_t pid, struct stretch stretch,
			  GArray *causes)
{
	struct search search = { .pid = pid, .cpu = -1, .wants_stack = must_stop };
	/* At first, punctual threads may be running too. */
	struct stretch late = { stretch.from_ns + stretch_ns(stretch) / 4, stretch.to_ns, 0 };
	g_autoptr(GPtrArray) found = search_run(inquiry, &search, late, 0);

	if (found->len)
		add_users(inquiry, found, RELATION_WAS_LATE, stretch, causes);
}

/* The file of the innermost frame that called into the C library, where the stack's leaf is. */
static const char *calling_file(const struct stack *stack)
{
	const char *library = NULL;

	for (uint32_t i = 0; i < stack->n_frames; i++) {
		const struct frame *frame = stack->frames[i];

		if (!g_str_equal(frame->kind, FRAME_KIND_NATIVE))
			continue;
		if (library && !g_str_equal(frame->mapping, library))
			return frame->mapping;
		library = frame->mapping;
	}
	return NULL;
}

static bool runs_in(const struct inquiry *inquiry, const struct timed_sample *sample,
		    const char *file)
{
	AUTO(stack_unref)
	struct stack *stack = inquiry->tools->symbolize(inquiry->tools->context, sample->trace);

	return g_str_equal(stack->frames[0]->mapping, file);
}

void rivals_add_interpreter(const struct inquiry *inquiry, const struct origin *waiter,
			    struct stack *stack, struct stretch stretch, GArray *causes)
{
	const char *file = calling_file(stack);

	if (!file || !rules_match(inquiry->rules, stack).rule->guards_its_file)
		return;

	struct search search = { .pid = waiter->pid, .except_tid = waiter->tid, .cpu = -1 };
	g_autoptr(GPtrArray) inside = search_run(inquiry, &search, stretch, 0);

	for (guint i = inside->len; i--;)
		if (!runs_in(inquiry, inside->pdata[i], file))
			g_ptr_array_remove_index(inside, i);
	if (inside->len < 2)
		return;
	search.tid = largest_user(inside)->tid;

	g_autoptr(GPtrArray) own = search_run(inquiry, &search, stretch, 0);
	guint n_own_inside = 0;

	for (guint i = 0; i < inside->len; i++)
		n_own_inside += ((const struct timed_sample *)inside->pdata[i])->tid == search.tid;
	if (n_own_inside * 2 > own->len && n_own_inside * 4 > inside->len * 3)
		add_users(inquiry, own, RELATION_HELD_LOCK, stretch, causes);
}

static int compare_bytes(const void *a, const void *b)
{
	return COMPARE(((const struct disk_write *)b)->writer.bytes,
		       ((const struct disk_write *)a)->writer.bytes);
}

static void add_write(GArray *sums, const struct disk_write *write)
{
	for (guint i = 0; i < sums->len; i++) {
		struct disk_write *sum = &g_array_index(sums, struct disk_write, i);

		if (sum->key.cgroup_id != write->key.cgroup_id)
			continue;
		sum->writer.bytes += write->writer.bytes;
		if (sum->writer.pid != write->writer.pid)
			sum->writer.pid = 0;
		return;
	}
	g_array_append_vals(sums, write, 1);
}

/* By cgroup, the largest first. What was queued in the tick before the wait is still in its way. */
static GArray *sum_writes(struct inquiry *inquiry, uint64_t disk, struct stretch stretch)
{
	GArray *sums = g_array_new(false, false, sizeof(struct disk_write));

	if (!inquiry->disk_writes)
		inquiry->disk_writes = inquiry->tools->disk_writes(inquiry->tools->context);
	for (guint i = 0; i < inquiry->disk_writes->len; i++) {
		const struct disk_write *write =
			&g_array_index(inquiry->disk_writes, struct disk_write, i);

		if (write->key.disk == disk && write->writer.first_ns <= stretch.to_ns &&
		    write->key.tick + 1 >= stretch.from_ns >> WRITE_TICK_SHIFT)
			add_write(sums, write);
	}
	g_array_sort(sums, compare_bytes);
	return sums;
}

void rivals_add_writers(struct inquiry *inquiry, const struct disk *disk, struct stretch stretch,
			GArray *causes)
{
	g_autoptr(GArray) sums = sum_writes(inquiry, disk->id, stretch);
	const struct disk_write *writes = (void *)sums->data;

	for (guint i = 0; i < MIN(sums->len, MAX_WRITERS); i++) {
		const struct writer *writer = &writes[i].writer;
		struct origin origin = { .cgroup_id = writes[i].key.cgroup_id, .pid = writer->pid };

		if (writer->bytes <
		    MAX(MIN_WRITTEN_BYTES, writes[0].writer.bytes / MIN_WRITTEN_DIVISOR))
			return;
		if (writer->pid)
			memcpy(origin.comm, writer->comm, sizeof(origin.comm));

		AUTO(labels_unref)
		struct labels *who = inquiry_thread_labels(inquiry, &origin, false);
		g_autofree char *bytes = g_strdup_printf("%" PRIu64, (uint64_t)writer->bytes);
		struct event cause = cause_new(inquiry, stretch);

		cause.labels = LABELS_WITH(who, { LABEL_RELATION, RELATION_WROTE_TO_DISK },
					   { LABEL_DEVICE, disk->name }, { LABEL_BYTES, bytes });
		g_array_append_val(causes, cause);
	}
}
