#include "exporter/sources/offcpu/coroutines/lock_holder.h"

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/causes/inquiry.h"
#include "exporter/sources/offcpu/verdicts/turn_profile.h"
#include "exporter/sources/types.h"

#define MAX_STACKS 16
/* The holder's CPU samples must cover this part of the wait. It may have waited for a CPU too. */
#define MIN_COVER_DIVISOR 3

static struct stack *stack_of(const struct process_digest *process, struct wait_site *site)
{
	const struct site_data *data = *wait_site_data(site);

	return data ? stacks_symbolize(process->tools->stacks, data->trace) : NULL;
}

/* The real function of a frame, and not one that is inlined in it. */
static const char *function_of(const struct frame *frame)
{
	return frame->lines[frame->n_lines - 1].function;
}

static bool defers(const struct process_digest *process, const struct stack *stack,
		   const char *closure)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (process->runtime->is_deferred_by(closure, function_of(stack->frames[i])))
			return true;
	return false;
}

static bool find_waiting(const struct process_digest *process, struct wait_site *site,
			 const char *closure, struct event *cause)
{
	AUTO(stack_unref) struct stack *stack = stack_of(process, site);

	if (!stack || !defers(process, stack, closure))
		return false;

	struct coroutine_meaning meaning = process->runtime->explain(stack);
	AUTO(labels_unref)
	struct labels *own = stacks_labels(process->tools->stacks, &process->origin);
	AUTO(labels_unref)
	struct labels *labels = LABELS_WITH(own, { LABEL_REASON, reason_name(meaning.reason) },
					    { LABEL_DETAIL, meaning.detail });

	samples_add(cause->samples, &(struct sample){ g_intern_string(offcpu_type.name), labels,
						      stack, 1, .value = cause->duration_ns });
	cause->labels = labels_ref(labels);
	return true;
}

/* A coroutine can move between threads, so the cause has a thread only if all samples agree. */
static bool find_running(const struct process_digest *process, const struct timed_wait *wait,
			 const char *closure, struct event *cause)
{
	struct stacks *stacks = process->tools->stacks;
	struct timeline_range range =
		timeline_between(stacks_timeline(stacks), wait->start_ns, wait->end_ns);
	uint64_t n_samples = 0, time_ns = 0;

	for (const struct timed_sample *timed = range.first; timed < range.end; timed++) {
		if (!timed->is_tick ||
		    labels_get_number(timed->labels, LABEL_PID) != process->origin.pid)
			continue;

		AUTO(stack_unref) struct stack *stack = stacks_symbolize(stacks, timed->trace);

		if (!defers(process, stack, closure))
			continue;
		samples_add(cause->samples, &(struct sample){ timed->type, timed->labels, stack, 1,
							      timed->value, .cpu = timed->cpu });
		cause->tid = !n_samples++ || cause->tid == timed->tid ? timed->tid : 0;
		time_ns += timed->value;
	}
	if (n_samples < 2 || time_ns * MIN_COVER_DIVISOR < (uint64_t)cause->duration_ns)
		return false;

	AUTO(labels_unref) struct labels *own = stacks_labels(stacks, &process->origin);

	samples_fit(cause->samples, MAX_STACKS, cause->duration_ns);
	cause->labels = LABELS_WITH(own, { LABEL_REASON, NULL });
	return true;
}

static bool find_cause(const struct process_digest *process, const struct timed_wait *wait,
		       const struct suspect *suspect, struct event *cause)
{
	AUTO(stack_unref) struct stack *closure = stack_of(process, suspect->closure);
	const char *name = closure ? function_of(closure->frames[0]) : NULL;

	if (!name || !(suspect->site ? find_waiting(process, suspect->site, name, cause) :
				       find_running(process, wait, name, cause)))
		return false;

	AUTO(stack_unref) struct stack *common = turn_common_stack(cause->samples);
	AUTO(labels_unref) struct labels *labels = cause->labels;

	cause->labels = LABELS_WITH(
		labels, { LABEL_RELATION, RELATION_HELD_LOCK },
		{ LABEL_FUNCTION, rules_match(process->tools->rules, common).function });
	return true;
}

void lock_holder_add(const struct process_digest *process, const struct timed_wait *wait,
		     struct event *stall)
{
	g_autoptr(GArray) causes = events_new();

	for (unsigned int i = 0; i < wait->n_suspects; i++) {
		struct event cause = { .end_ns = stall->end_ns,
				       .duration_ns = stall->duration_ns,
				       .samples = samples_new() };

		if (find_cause(process, wait, &wait->suspects[i], &cause))
			g_array_append_val(causes, cause);
		else
			event_clear(&cause);
	}
	for (guint i = 1; i < causes->len; i++)
		if (!labels_equal(g_array_index(causes, struct event, i).labels,
				  g_array_index(causes, struct event, 0).labels))
			return;
	if (causes->len)
		stall->causes = g_array_ref(g_array_set_size(causes, 1));
}
