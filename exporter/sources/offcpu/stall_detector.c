#include "exporter/sources/offcpu/stall_detector.h"

#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/generations.h"
#include "exporter/model/reason.h"

/* A wait this long is a stall on its own. */
#define STALL_NS (10 * NS_PER_MS)
/*
 * A shorter one counts if waits like it took this share of the time, as between two busy threads.
 */
#define FREQUENT_STALL_NS NS_PER_MS
#define FREQUENT_SHARE 0.02

#define UNUSUAL_FACTOR 4
#define KNOWN_AFTER_SAMPLES 8
#define HALF_LIFE_NS (600 * NS_PER_SECOND)
/* The limit for each of the cache's two generations. */
#define MAX_PATTERNS 16384

/* The longest recent wait of one stack in one cgroup. */
struct pattern {
	double longest_ns; /* fades, so that one old outlier does not hide every later one */
	int64_t updated_ns;
	uint64_t samples;
};

struct stall_detector {
	struct generations patterns;
};

struct stall_detector *stall_detector_new(void)
{
	struct stall_detector *detector = g_new(struct stall_detector, 1);

	detector->patterns = generations_new(g_free);
	return detector;
}

void stall_detector_free(struct stall_detector *detector)
{
	if (!detector)
		return;
	generations_clear(&detector->patterns);
	g_free(detector);
}

static struct pattern *pattern_of(struct stall_detector *detector, const struct sample *sample)
{
	uint64_t key = sample->stack->hash + g_str_hash(labels_get(sample->labels, LABEL_CGROUP));

	generations_turn(&detector->patterns, MAX_PATTERNS);
	return generations_find(&detector->patterns, key) ?:
		       generations_add(&detector->patterns, key, g_new0(struct pattern, 1));
}

static bool is_unusual(struct pattern *pattern, const struct count *count, int64_t now_ns)
{
	double length_ns = count->longest.length_ns;
	/*
	 * The pattern fades only with time spent awake, since a sleeping thread cannot change how
	 * it behaves.
	 */
	double awake_ns = MAX(now_ns - pattern->updated_ns - length_ns, 0);
	double usual_ns = pattern->longest_ns * exp2(-awake_ns / HALF_LIFE_NS);

	/* Until the stack has enough samples, the wait must also be unusual for its thread. */
	bool unusual = length_ns > UNUSUAL_FACTOR * usual_ns &&
		       (pattern->samples >= KNOWN_AFTER_SAMPLES || count->longest.unusual);

	pattern->longest_ns = MAX(usual_ns, length_ns);
	pattern->updated_ns = now_ns;
	pattern->samples += count->samples;
	return unusual;
}

bool stall_detector_consider(struct stall_detector *detector, const struct sample *sample,
			     const struct count *count, int64_t span_ns, int64_t now_ns)
{
	int64_t length_ns = count->longest.length_ns;

	if (!length_ns)
		return false;
	if (!(STALL_REASONS >> reason_parse(labels_get(sample->labels, LABEL_REASON)) & 1))
		return is_unusual(pattern_of(detector, sample), count, now_ns) &&
		       length_ns >= STALL_NS;
	return length_ns >= STALL_NS ||
	       (length_ns >= FREQUENT_STALL_NS &&
		count->value >= MAX(FREQUENT_SHARE * span_ns, 2 * STALL_NS));
}

struct event stall_event(const struct cut *cut, const struct raw_sample *raw, struct stack *stack)
{
	const struct span *span = &cut->span;
	int64_t end_ns = span->to_ns - (cut->monotonic_ns - (int64_t)raw->count.longest.end_ns);
	struct event stall = {
		.type = raw->type,
		/* A thread can be woken just before a cut, and be counted just after it. */
		.end_ns = MAX(MIN(end_ns, span->to_ns - NS_PER_MS), span->from_ns),
		.duration_ns = raw->count.longest.length_ns,
		.tid = raw->count.longest.tid,
		.cpu = raw->cpu,
		.labels = labels_ref(raw->labels),
		.stack = stack_ref(stack),
	};

	if (raw->holder)
		event_add_cause(&stall, labels_ref(raw->holder));
	return stall;
}
