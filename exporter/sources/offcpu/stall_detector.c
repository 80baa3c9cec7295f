#include "exporter/sources/offcpu/stall_detector.h"

#include "exporter/base/clock.h"
#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/verdicts/behaviour.h"
#include "exporter/sources/offcpu/verdicts/pause.h"
#include "exporter/sources/offcpu/verdicts/turn_profile.h"
#include "exporter/sources/offcpu/wakeups.h"

/* A wait under STALL_MIN_NS counts if waits like it took much time, as between busy threads. */
#define FREQUENT_SHARE 0.02

struct stall_detector {
	struct rules *rules;
	struct corrections *corrections;
	struct tracer *tracer;
	struct detector_probes probes;
	struct behaviour *behaviour;
	struct stack *unsampled;
	GHashTable *site_times;	 /* the nanoseconds at each site, in this slice */
	struct wakeups *wakeups; /* likewise */
};

/* One of the slice's counts, on its way to a verdict. */
struct wait {
	const struct raw_sample *raw;
	struct wait_place place;
	struct stack *stack; /* its own, or a reference to one that stands for it */
	GArray *during;
	struct wait_verdict verdict;
	bool is_decided;
};

struct stall_detector *stall_detector_new(struct rules *rules, struct corrections *corrections,
					  struct tracer *tracer, struct detector_probes probes)
{
	struct stall_detector *detector = g_new(struct stall_detector, 1);

	*detector = (struct stall_detector){ rules,
					     corrections,
					     tracer,
					     probes,
					     behaviour_new(),
					     unsampled_stack_new(),
					     g_hash_table_new(NULL, NULL),
					     wakeups_new() };
	return detector;
}

void stall_detector_free(struct stall_detector *detector)
{
	if (!detector)
		return;
	behaviour_free(detector->behaviour);
	stack_unref(detector->unsampled);
	g_hash_table_unref(detector->site_times);
	wakeups_free(detector->wakeups);
	g_free(detector);
}

static bool is_slow_turn(const struct raw_sample *raw)
{
	return raw->origin.reason == REASON_SLOW_TURN;
}

static struct wait_place place_of(const struct raw_sample *raw)
{
	const struct origin *origin = &raw->origin;

	return (struct wait_place){
		.pid = origin->pid,
		.tid = origin->tid,
		.program =
			hash_mix(origin->cgroup_id, text_hash(labels_get(raw->labels, LABEL_COMM))),
		.site = origin->site,
		.reason = origin->reason,
	};
}

static uint64_t site_time_ns(const struct stall_detector *detector, uint32_t site)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(detector->site_times, GUINT_TO_POINTER(site)));
}

static void learn(struct stall_detector *detector, struct wait *wait, bool is_final)
{
	const struct count *count = &wait->raw->count;
	struct visits visits = {
		.time_ns = count->value,
		.count = count->visits,
		.woken = count->woken,
		.slow_turns = is_slow_turn(wait->raw),
		.slow_ns = is_slow_turn(wait->raw) ? count->longest.length_ns : 0,
	};

	/* A sweep cannot tell what a wait that goes on is for. */
	if (count->samples && !count->longest.end_ns)
		wait->place.site = behaviour_likely_site(detector->behaviour, wait->place.site);
	g_hash_table_insert(
		detector->site_times, GUINT_TO_POINTER(wait->place.site),
		GSIZE_TO_POINTER(site_time_ns(detector, wait->place.site) + count->value));
	if (is_final)
		behaviour_add_visits(detector->behaviour, &wait->place, visits);
	if (wait->stack)
		behaviour_add_stack(detector->behaviour, &wait->place, wait->stack, count->value);
}

static bool may_receive_work(const struct wait *wait)
{
	enum wait_reason reason = wait->verdict.reason;

	return wait->verdict.rule->role != ROLE_WORK && !(wait->place.site & SITE_AWAITS_REPLY) &&
	       (reason == REASON_PARK || reason == REASON_IO || reason == REASON_POLL);
}

static void decide_by_stack(struct stall_detector *detector, struct wait *wait)
{
	static const struct wait_rule none;
	enum wait_reason reason = behaviour_first_reason(detector->behaviour, &wait->place);

	if (!wait->stack)
		wait->stack = stack_ref(behaviour_stack(detector->behaviour, &wait->place) ?:
						detector->unsampled);

	/* An earlier verdict stands only for want of a stack, or it would confirm itself for ever.
	 */
	if (!stack_is_whole(wait->stack))
		reason = wait->place.reason;

	struct stack_meaning meaning = rules_apply(reason) ?
					       rules_match(detector->rules, wait->stack) :
					       (struct stack_meaning){ .rule = &none };
	const struct wait_rule *rule = meaning.rule;

	reason = rule_reason(rule, reason);
	if (reason == REASON_LOCK && (rule->role == ROLE_IDLE || rule->role == ROLE_NOT_LOCK))
		reason = REASON_PARK;
	wait->verdict =
		(struct wait_verdict){ reason, rule->role == ROLE_IDLE, rule,
				       !stack_is_whole(wait->stack) && rule->role == ROLE_UNKNOWN };
	wait->is_decided = rule->role == ROLE_IDLE || rule->role == ROLE_WORK ||
			   (STALL_REASONS >> reason & 1 && !rule->may_guard_queue);
	wait->place.function = meaning.function ? text_hash(meaning.function) : 0;
	if (meaning.function && may_receive_work(wait))
		behaviour_add_receiver(detector->behaviour, &wait->place);
}

static void decide_by_behaviour(struct stall_detector *detector, struct wait *wait)
{
	struct wait_place place = wait->place;

	place.reason = wait->verdict.reason;
	if (place.reason != REASON_LOCK)
		wait->verdict.is_idle = behaviour_is_idle(detector->behaviour, &place);
	else if (place.function && behaviour_is_follower(detector->behaviour, &place))
		wait->verdict =
			(struct wait_verdict){ REASON_PARK, true, .rule = wait->verdict.rule };
}

/* Whether the pause stands for this wait. One that has no count has only the thread that asked. */
static bool is_covered_by_pause(const struct stall_detector *detector, const struct wait *wait)
{
	const struct wait_rule *rule = wait->verdict.rule;

	if (!rule->asks_for_pause)
		return rule->is_in_pause;
	return !raw_is_ongoing(wait->raw) &&
	       detector->probes.times_pauses(detector->probes.context, wait->place.pid);
}

/* Tells the counters and the probes, so that they agree with the profile. */
static void publish(struct stall_detector *detector, const struct cut *cut, const struct wait *wait)
{
	const struct raw_sample *raw = wait->raw;
	enum wait_reason reason = wait->verdict.reason;
	/* The probes have put the pause itself in the histogram. */
	struct count only_time = { .value = raw->count.value };

	if (!wait->verdict.is_idle && raw->count.value)
		corrections_add_active(detector->corrections, raw->origin.cgroup_id, reason,
				       raw->count.value);
	if (reason != wait->place.reason)
		corrections_move(detector->corrections, raw->origin.cgroup_id, wait->place.reason,
				 reason,
				 is_covered_by_pause(detector, wait) ? &only_time : &raw->count,
				 cut_start_ns(cut));
	/* A verdict without a stack would stop the probes from taking one. */
	if (rules_apply(reason) && wait->stack != detector->unsampled)
		detector->probes.set_verdict(
			detector->probes.context, wait->place.site,
			behaviour_add_verdict(detector->behaviour, &wait->place, &wait->verdict));
}

static struct labels *final_labels(const struct wait *wait)
{
	const struct wait_verdict *verdict = &wait->verdict;

	if (is_slow_turn(wait->raw) && verdict->reason != REASON_GC)
		return LABELS_WITH(wait->raw->labels, { LABEL_REASON, REASON_NAME_BUSY });
	return LABELS_WITH(
		wait->raw->labels, { LABEL_REASON, reason_name(verdict->reason) },
		{ LABEL_IDLE, verdict->is_idle ? LABEL_TRUE : NULL },
		{ LABEL_DETAIL, wait_detail(verdict->reason, verdict->rule, wait->stack) });
}

static void add_sample(struct stall_detector *detector, const struct digest *digest,
		       const struct wait *wait)
{
	const struct raw_sample *raw = wait->raw;
	/* A sweep may have booked all of a wait, whose blame is still to come. */
	bool is_lost = !wait->verdict.is_idle && (raw->count.value || raw->count.longest.length_ns);

	if (!raw->count.value && !is_lost)
		return;

	AUTO(labels_unref) struct labels *labels = final_labels(wait);
	struct sample sample = {
		.type = raw->type,
		.labels = labels,
		.stack = wait->stack,
		.count = raw->trace ? raw->count.samples : 0,
		.value = raw->count.value,
		.cpu = raw->origin.cpu,
	};

	if (is_lost)
		tracer_add_lost_time(detector->tracer,
				     &(struct lost_time){ raw, labels, wait->verdict.reason });
	if (sample.value) {
		sample = sample_copy(&sample);
		g_array_append_val(digest->result->samples, sample);
	}
}

static bool is_stall(struct stall_detector *detector, const struct cut *cut,
		     const struct wait *wait)
{
	const struct count *count = &wait->raw->count;
	int64_t length_ns = count->longest.length_ns;

	if (wait->verdict.is_idle || is_covered_by_pause(detector, wait) ||
	    length_ns < (raw_is_ongoing(wait->raw) ? ONGOING_MIN_NS : CAUSE_MIN_NS))
		return false;
	if (length_ns >= STALL_MIN_NS)
		return wait->is_decided ||
		       behaviour_is_late(detector->behaviour, &wait->place, length_ns);
	return STALL_REASONS >> wait->verdict.reason & 1 &&
	       site_time_ns(detector, wait->place.site) >=
		       MAX(FREQUENT_SHARE * (cut->span.to_ns - cut->span.from_ns),
			   2 * STALL_MIN_NS);
}

static void add_stall(struct stall_detector *detector, const struct digest *digest,
		      const struct wait *wait)
{
	const struct raw_sample *raw = wait->raw;
	const struct span *span = &digest->cut->span;
	int64_t end_ns = span->to_ns - (digest->cut->monotonic_ns - (int64_t)raw_end_ns(raw));
	AUTO(labels_unref) struct labels *labels = final_labels(wait);
	struct event stall = {
		.type = raw->type,
		/* A thread can be woken just before a cut, and be counted just after it. */
		.end_ns = MAX(MIN(end_ns, span->to_ns - NS_PER_MS), span->from_ns),
		.duration_ns = raw->count.longest.length_ns,
		.tid = raw->origin.tid,
		.cpu = raw->origin.cpu,
		.count = MAX(raw->count.notable, 1),
		.labels = LABELS_WITH(
			labels,
			{ LABEL_FUNCTION, rules_match(detector->rules, wait->stack).function },
			{ LABEL_ONGOING, raw_is_ongoing(raw) ? LABEL_TRUE : NULL }),
		.stack = stack_ref(wait->stack),
		.samples = wait->during ? g_array_ref(wait->during) : NULL,
	};

	if (!is_slow_turn(raw))
		tracer_explain(detector->tracer, raw, wait->verdict.reason, &stall);
	g_array_append_val(digest->result->events, stall);
}

static void add_slow_turn(struct stall_detector *detector, const struct digest *digest,
			  struct wait *turn)
{
	struct stack *home = behaviour_stack(detector->behaviour, &turn->place);

	if (!behaviour_is_unusual_turn(detector->behaviour, &turn->place,
				       turn->raw->count.longest.length_ns) ||
	    (home && rules_match(detector->rules, home).rule->is_background))
		return;
	turn->stack = turn_common_stack(turn->during);

	const struct wait_rule *rule = rules_match(detector->rules, turn->stack).rule;

	if (rule->is_pause_on_cpu)
		turn->verdict = (struct wait_verdict){ REASON_GC, .rule = rule };
	if (rule->is_background)
		return;

	struct trace_ids ids = turn_common_ids(turn->during);
	AUTO(labels_unref) struct labels *labels = labels_with_ids(turn->raw->labels, &ids);
	struct raw_sample shown = *turn->raw;
	struct wait stall = *turn;

	shown.labels = labels;
	stall.raw = &shown;
	add_stall(detector, digest, &stall);
}

/* Shows it in the thread that asked for it or one that it stopped, if such a stack was taken. */
static void add_pause(struct stall_detector *detector, const struct digest *digest,
		      const struct raw_sample *raw)
{
	const struct digest_input *witness =
		pause_find_witness(detector->rules, digest->inputs, raw);
	AUTO(labels_unref) struct labels *labels = pause_labels(raw, witness ? witness->raw : raw);
	struct raw_sample shown = *raw;
	struct wait_rule rule = { .detail = pause_kind(raw) };

	shown.labels = labels;
	shown.origin.tid = (witness ? witness->raw : raw)->origin.tid;
	add_stall(detector, digest,
		  &(struct wait){ &shown, .stack = witness ? witness->stack : detector->unsampled,
				  .verdict = { REASON_GC, .rule = &rule } });
}

static void finish(struct stall_detector *detector, const struct digest *digest, struct wait *wait)
{
	if (is_slow_turn(wait->raw)) {
		add_slow_turn(detector, digest, wait);
		return;
	}
	if (!wait->is_decided) {
		decide_by_behaviour(detector, wait);
		if (digest->is_final)
			publish(detector, digest->cut, wait);
	}
	if (wait->verdict.is_idle && wait->raw->count.woken)
		wakeups_add(detector->wakeups, wait->place.program, wait->raw->labels,
			    wait->raw->count.woken);
	add_sample(detector, digest, wait);
	if (!is_stall(detector, digest->cut, wait))
		return;
	/* If its own stack was lost, another wait's may stand in a profile, but not in a stall. */
	if (!wait->raw->trace) {
		stack_unref(wait->stack);
		wait->stack = stack_ref(detector->unsampled);
	}
	add_stall(detector, digest, wait);
}

/* Each pass needs what the one before has found out about all of a thread's waits. */
void stall_detector_digest(struct stall_detector *detector, const struct digest *digest)
{
	g_autofree struct wait *waits = g_new(struct wait, digest->inputs->len);
	g_autoptr(GPtrArray) pauses = g_ptr_array_new();
	guint n_waits = 0;

	wakeups_clear(detector->wakeups);
	behaviour_advance(detector->behaviour, digest->cut->monotonic_ns);
	for (guint i = 0; i < digest->inputs->len; i++) {
		const struct digest_input *input =
			&g_array_index(digest->inputs, struct digest_input, i);

		if (raw_is_pause(input->raw)) {
			g_ptr_array_add(pauses, (gpointer)input->raw);
			continue;
		}
		waits[n_waits] =
			(struct wait){ input->raw, place_of(input->raw),
				       .stack = input->stack ? stack_ref(input->stack) : NULL,
				       .during = input->during };
		learn(detector, &waits[n_waits++], digest->is_final);
	}
	for (guint i = 0; i < n_waits; i++) {
		if (is_slow_turn(waits[i].raw))
			continue;
		decide_by_stack(detector, &waits[i]);
		if (waits[i].is_decided && digest->is_final)
			publish(detector, digest->cut, &waits[i]);
	}
	tracer_begin(detector->tracer, digest, detector->behaviour);
	for (guint i = 0; i < n_waits; i++) {
		finish(detector, digest, &waits[i]);
		stack_unref(waits[i].stack);
	}
	for (guint i = 0; i < pauses->len; i++)
		add_pause(detector, digest, pauses->pdata[i]);
	tracer_end(detector->tracer);
	g_hash_table_remove_all(detector->site_times);
}

void stall_detector_list_wakeups(const struct stall_detector *detector, GArray *ret)
{
	wakeups_list(detector->wakeups, ret);
}
