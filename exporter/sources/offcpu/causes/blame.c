#include "exporter/sources/offcpu/causes/blame.h"

#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/sorted.h"

/* A site gets a draw for so much lost time, up to a limit. Under the least it may get none. */
#define NS_PER_DRAW (50 * NS_PER_MS)
#define LEAST_DRAW_NS (10 * NS_PER_MS)
#define MAX_DRAWS 32
/* On a crowded host every process waits for a CPU, and for much the same stacks. */
#define MAX_CROWD_DRAWS 4
#define LEAST_CROWD_DRAW_NS (50 * NS_PER_MS)

/* A slice with fewer credits than this uses earlier ones too. */
#define ENOUGH_CREDITS 16
/* With so many, some have been dropped, and their weights say too little. */
#define MANY_CREDITS (CREDITS_PER_SITE * 3 / 4)

#define MAX_DEFERRED 65536
#define MAX_DEFERRAL_NS (30 * NS_PER_SECOND)
#define GOLDEN_RATIO 0.6180339887498949

struct blame {
	const char *type;
	GRand *random;
	struct stack *unknown, *remote;
	/* By site and tid: time of a wait in progress, which is blamed later. */
	GHashTable *deferred;
};

/* One `struct lost_time` of a site. */
struct part {
	const struct lost_time *lost;
	uint64_t time_ns;
	uint64_t own_ns; /* what the causes of its own longest wait stand for */
	struct finding finding;
	bool has_finding;
};

struct division {
	struct blame *blame;
	struct inquiry *inquiry;
	uint64_t since_ns, until_ns;
	struct part *parts, *end;
	uint64_t total_ns, own_ns;
	const struct note_credit *credits;
	guint n_credits;
	uint64_t credited_ns;
	double credit_share; /* of the short waits' time, what the credits account for */
	double long_share; /* of the time that is no part's own, what goes to the long waits' causes
			    */
	double turns[2];   /* sequences that spread evenly, however few draws there are */
};

struct culprit {
	struct labels *labels; /* or NULL */
	struct stack *stack;   /* NULL if there is none */
};

struct blame *blame_new(const char *type)
{
	struct blame *blame = g_new(struct blame, 1);

	*blame = (struct blame){ type, g_rand_new_with_seed(1),
				 stack_new_marker(FRAME_UNKNOWN_CAUSE),
				 stack_new_marker(FRAME_REMOTE_CAUSE),
				 g_hash_table_new(NULL, NULL) };
	return blame;
}

void blame_free(struct blame *blame)
{
	if (!blame)
		return;
	g_rand_free(blame->random);
	stack_unref(blame->unknown);
	stack_unref(blame->remote);
	g_hash_table_unref(blame->deferred);
	g_free(blame);
}

/* Nobody ends these waits, and each has its own rivals. */
static bool is_crowding(enum wait_reason reason)
{
	return reason == REASON_RUNQUEUE || reason == REASON_THROTTLED || reason == REASON_MEMORY ||
	       reason == REASON_GC;
}

static const struct finding *part_finding(struct inquiry *inquiry, struct part *part)
{
	if (!part->has_finding)
		part->finding = finding_make(inquiry, part->lost->raw, part->lost->reason);
	part->has_finding = true;
	return &part->finding;
}

static double next_turn(double *turn, double step)
{
	return *turn = fmod(*turn + step, 1);
}

/* Whom the causes of a wait blame for the moment that lies `fraction` of the way through it. */
static struct culprit culprit_of_wait(struct division *division, struct part *part, double fraction)
{
	const struct finding *finding = part_finding(division->inquiry, part);
	const GArray *causes = finding->causes;
	double left_ns = fraction * part->lost->raw->count.longest.length_ns;

	/* Each side of a deadlock has the whole length. */
	left_ns *= finding->is_deadlock ? causes->len : 1;
	for (guint i = causes ? causes->len : 0; i--;) {
		const struct event *cause = &g_array_index(causes, struct event, i);
		bool is_remote = labels_get(cause->labels, LABEL_PEER)[0];

		if (!cause->samples && (left_ns -= cause->duration_ns) < 0)
			return (struct culprit){ labels_ref(cause->labels),
						 stack_ref(is_remote ?
								   division->blame->remote :
								   division->inquiry->unsampled) };
		for (guint j = 0; cause->samples && j < cause->samples->len; j++) {
			const struct sample *sample =
				&g_array_index(cause->samples, struct sample, j);

			if ((left_ns -= sample->value) < 0)
				return (struct culprit){ labels_ref(sample->labels),
							 stack_ref(sample->stack) };
		}
	}
	return (struct culprit){};
}

static struct culprit culprit_of_credit(const struct inquiry *inquiry,
					const struct note_credit *credit)
{
	const struct cause_tools *tools = inquiry->tools;
	uint64_t time_ns = credit->note.time_ns;
	struct timeline_range range = timeline_between(tools->timeline, time_ns - 1, time_ns);

	if (credit->origin.site) {
		struct spell any_recent = { .end_ns = INT64_MAX, .site = credit->origin.site };

		return (struct culprit){ inquiry_thread_labels(inquiry, &credit->origin, true),
					 inquiry_spell_stack(inquiry, &credit->origin, &any_recent,
							     &(bool){ false }) };
	}
	for (const struct timed_sample *tick = range.first; tick < range.end; tick++)
		if (tick->tid == credit->origin.tid)
			return (struct culprit){ labels_ref(tick->labels),
						 tools->symbolize(tools->context, tick->trace) };
	return (struct culprit){};
}

static struct culprit draw_credit(struct division *division)
{
	double turn = next_turn(&division->turns[0], GOLDEN_RATIO);
	double left_ns = turn / division->credit_share * division->credited_ns;

	for (guint i = 0; i < division->n_credits; i++)
		if ((left_ns -= division->credits[i].weight_ns) < 0)
			return culprit_of_credit(division->inquiry, &division->credits[i]);
	return (struct culprit){};
}

/* For time whose own wait was not examined. */
static struct culprit draw_from_site(struct division *division)
{
	double turn = next_turn(&division->turns[1], M_SQRT2);

	if (turn >= division->long_share)
		return draw_credit(division);

	double left_ns = turn / division->long_share * division->own_ns;

	for (struct part *part = division->parts; part < division->end; part++) {
		if (left_ns < part->own_ns)
			return culprit_of_wait(division, part, left_ns / part->own_ns);
		left_ns -= part->own_ns;
	}
	return (struct culprit){};
}

static void culprit_clear(struct culprit *culprit)
{
	labels_unref(culprit->labels);
	stack_unref(culprit->stack);
}

/* The chain of such a long wait explains only its last hold. */
static bool is_queue_of_short_holds(const struct division *division, const struct part *part)
{
	const struct raw_sample *raw = part->lost->raw;

	if (part->lost->reason != REASON_LOCK)
		return false;
	if (part->finding.causes)
		return g_array_index(part->finding.causes, struct event, 0).duration_ns <
		       STALL_MIN_NS;
	for (guint i = 0; i < division->n_credits; i++)
		if (raw_end_ns(raw) - division->credits[i].note.time_ns <
		    raw->count.longest.length_ns)
			return true;
	return false;
}

static void add_draw(struct division *division, struct part *part, uint64_t offset_ns,
		     uint64_t value_ns, GArray *samples)
{
	struct culprit culprit =
		offset_ns < part->own_ns ?
			culprit_of_wait(division, part, (double)offset_ns / part->own_ns) :
			draw_from_site(division);

	if (!culprit.stack && offset_ns < part->own_ns && is_queue_of_short_holds(division, part))
		culprit = draw_credit(division);
	/* Somebody holds every lock. Other waits may be for a timer or a device. */
	if (!culprit.stack && part->lost->reason != REASON_LOCK)
		return;

	const struct labels *who = culprit.labels;
	struct sample sample = {
		.type = division->blame->type,
		.labels = LABELS_WITH(
			part->lost->labels,
			{ LABEL_CAUSE_CGROUP, who ? labels_get(who, LABEL_CGROUP) : NULL },
			{ LABEL_CAUSE_COMM, who ? labels_get(who, LABEL_COMM) : NULL }),
		.stack = stack_ref(culprit.stack ?: division->blame->unknown),
		.count = 1,
		.value = value_ns,
		.cpu = part->lost->raw->origin.cpu,
	};

	g_array_append_val(samples, sample);
	culprit_clear(&culprit);
}

/*
 * A lock is held whenever it is waited for, so its credits share all the time. Other waits are
 * partly for timers and devices, so there a credit stands only for its own weight.
 */
static void take_credits(struct division *division)
{
	const struct lost_time *lost = division->parts->lost;
	const GArray *all =
		evidence_credits(division->inquiry->tools->evidence, lost->raw->origin.site);
	bool is_lock = lost->reason == REASON_LOCK;
	guint end = all ? all->len : 0;

	while (end &&
	       g_array_index(all, struct note_credit, end - 1).note.time_ns > division->until_ns)
		end--;
	for (guint i = end; i--; division->n_credits++) {
		const struct note_credit *credit = &g_array_index(all, struct note_credit, i);

		if (credit->note.time_ns < division->since_ns &&
		    (!is_lock || division->n_credits >= ENOUGH_CREDITS))
			break;
		division->credits = credit;
		division->credited_ns += credit->weight_ns;
	}
	division->credit_share =
		is_lock || division->n_credits >= MANY_CREDITS ?
			1 :
			MIN(1, (division->credited_ns + 1.0) /
				       (division->total_ns - division->own_ns + 1));
}

/* The long waits that were not sampled are in the weights of those that were. */
static double find_long_share(struct division *division)
{
	uint64_t unsampled_ns = 0;

	if (is_crowding(division->parts->lost->reason) || division->own_ns == division->total_ns)
		return 1;
	for (struct part *part = division->parts; part < division->end; part++) {
		const struct count *count = &part->lost->raw->count;
		const struct note_chain *note =
			part->own_ns ?
				evidence_chain(division->inquiry->tools->evidence,
					       part->lost->raw->origin.tid, count->longest.end_ns) :
				NULL;

		if (note)
			unsampled_ns +=
				(note->weight_ns - MIN(note->weight_ns, count->longest.length_ns)) *
				MAX(count->notable, 1);
	}
	if (!division->n_credits)
		return 4 * (division->own_ns + unsampled_ns) >= division->total_ns;
	return MIN(1, (double)unsampled_ns / (division->total_ns - division->own_ns));
}

static void divide_site(struct division *division, GArray *samples)
{
	GRand *random = division->blame->random;
	bool is_crowd = is_crowding(division->parts->lost->reason);
	uint64_t least_ns = is_crowd ? LEAST_CROWD_DRAW_NS : LEAST_DRAW_NS;

	for (struct part *part = division->parts; part < division->end; part++) {
		division->total_ns += part->time_ns;
		division->own_ns += part->own_ns;
	}
	if (division->total_ns <= g_rand_double(random) * least_ns)
		return;

	uint64_t n_draws =
		MIN(division->total_ns / NS_PER_DRAW + 1, is_crowd ? MAX_CROWD_DRAWS : MAX_DRAWS);
	uint64_t step_ns = (division->total_ns + n_draws - 1) / n_draws;
	uint64_t offset_ns = g_rand_double(random) * step_ns;
	uint64_t value_ns = (MAX(step_ns, least_ns) + NS_PER_MS / 2) / NS_PER_MS * NS_PER_MS;

	take_credits(division);
	division->long_share = find_long_share(division);
	division->turns[0] = g_rand_double(random);
	division->turns[1] = g_rand_double(random);
	for (struct part *part = division->parts; part < division->end; part++) {
		for (; offset_ns < part->time_ns; offset_ns += step_ns)
			add_draw(division, part, offset_ns, value_ns, samples);
		offset_ns -= part->time_ns;
	}
}

static gpointer deferred_key(const struct raw_sample *raw)
{
	return GSIZE_TO_POINTER((uint64_t)plain_site(raw->origin.site) << 32 | raw->origin.tid);
}

/* The time of waits in progress, as it passes from one slice to the next. */
struct deferral {
	GHashTable *earlier, *now;
	const struct cut *cut;
};

static uint64_t take_from(GHashTable *table, const struct raw_sample *raw)
{
	gpointer time_ns = NULL;

	g_hash_table_steal_extended(table, deferred_key(raw), NULL, &time_ns);
	return GPOINTER_TO_SIZE(time_ns);
}

/* A wait may have ended without a stack, or between the sweep and the cut. */
static uint64_t take_deferred_ns(struct deferral *deferral, const struct raw_sample *raw)
{
	uint64_t length_ns = raw->count.longest.length_ns, time_ns = 0;

	if (!length_ns || (int64_t)(raw_end_ns(raw) - length_ns) < cut_start_ns(deferral->cut))
		time_ns += take_from(deferral->earlier, raw);
	if ((int64_t)raw->count.longest.end_ns >= deferral->cut->monotonic_ns)
		time_ns += take_from(deferral->now, raw);
	return time_ns;
}

/* Its chain is likely to be longer once it has ended, but it may never end. */
static bool should_defer(struct inquiry *inquiry, struct part *part)
{
	const struct raw_sample *raw = part->lost->raw;

	if (!raw_is_ongoing(raw))
		return false;
	if (raw->count.longest.length_ns < ONGOING_MIN_NS)
		return true;
	return !part_finding(inquiry, part)->is_deadlock &&
	       raw->count.longest.length_ns < MAX_DEFERRAL_NS;
}

/* Returns false if its time has been deferred instead. */
static bool part_init(struct part *part, struct inquiry *inquiry, struct deferral *deferral)
{
	const struct raw_sample *raw = part->lost->raw;
	const struct count *count = &raw->count;

	part->time_ns = count->value;
	if (is_crowding(part->lost->reason)) {
		part->own_ns = count->samples ? part->time_ns : 0;
		return true;
	}
	part->time_ns += take_deferred_ns(deferral, raw);
	if (g_hash_table_size(deferral->now) < MAX_DEFERRED && should_defer(inquiry, part)) {
		g_hash_table_insert(deferral->now, deferred_key(raw),
				    GSIZE_TO_POINTER(part->time_ns));
		finding_clear(&part->finding);
		return false;
	}
	if (count->longest.length_ns >= STALL_MIN_NS)
		part->own_ns =
			MIN(part->time_ns, count->longest.length_ns * MAX(count->notable, 1));
	return true;
}

/* Deferred time goes to the first that it fits: a wait in progress, one that ended, or any other.
 */
static int turn_of(const struct raw_sample *raw)
{
	return raw_is_ongoing(raw) ? 0 : raw->count.longest.length_ns ? 1 : 2;
}

static int compare_parts(const void *a, const void *b)
{
	const struct lost_time *x = ((const struct part *)a)->lost;
	const struct lost_time *y = ((const struct part *)b)->lost;

	return COMPARE(plain_site(x->raw->origin.site), plain_site(y->raw->origin.site)) ?:
		       COMPARE(x->reason, y->reason);
}

/* In order of site. */
static GArray *make_parts(struct blame *blame, struct inquiry *inquiry, const GArray *lost,
			  const struct digest *digest)
{
	GArray *parts = g_array_sized_new(false, false, sizeof(struct part), lost->len + 1);
	g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) now = g_hash_table_new(NULL, NULL);

	if (digest->is_final) {
		g_hash_table_unref(earlier);
		earlier = blame->deferred;
		blame->deferred = g_hash_table_ref(now);
	}
	for (int turn = 0; turn < 3; turn++) {
		for (guint i = 0; i < lost->len; i++) {
			struct part part = { .lost = &g_array_index(lost, struct lost_time, i) };

			/* No code is to blame for a disk. */
			if (turn_of(part.lost->raw) == turn && part.lost->reason != REASON_DISK &&
			    part_init(&part, inquiry,
				      &(struct deferral){ earlier, now, digest->cut }))
				g_array_append_val(parts, part);
		}
	}
	g_array_sort(parts, compare_parts);
	return parts;
}

void blame_divide(struct blame *blame, struct inquiry *inquiry, const GArray *lost,
		  const struct digest *digest, GArray *samples)
{
	uint64_t since_ns = cut_start_ns(digest->cut), until_ns = digest->cut->monotonic_ns;
	g_autoptr(GArray) all = make_parts(blame, inquiry, lost, digest);
	struct part *parts = (void *)all->data, *end = parts + all->len;

	for (struct part *first = parts, *next = parts; first < end; first = next) {
		while (next < end && compare_parts(first, next) == 0)
			next++;
		divide_site(&(struct division){ blame, inquiry, since_ns, until_ns, first,
						.end = next },
			    samples);
	}
	for (struct part *part = parts; part < end; part++)
		finding_clear(&part->finding);
}
