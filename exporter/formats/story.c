#include "exporter/formats/story.h"

#include <inttypes.h>

#include "exporter/base/clock.h"
#include "exporter/formats/notes.h"
#include "exporter/model/event_facts.h"

/* With fewer samples, one standard error of a share of a half is above 15 points. */
#define FEW_SAMPLES 10

/* A smaller part of a stall needs no remark on where its stacks are from. */
#define NOTABLE_SHARE 0.02

struct wording {
	const char *name, *words;
};

/* Each stands between "waited" and the name of the cause. */
static const struct wording relations[] = {
	{ RELATION_HELD_LOCK, "for a lock held by" },
	{ RELATION_REPLIED, "for a reply from" },
	{ RELATION_WOKE, "to be woken by" },
	{ RELATION_SIGNALLED, "for a signal from" },
	{ RELATION_EXITED, "for the exit of" },
	{ RELATION_HELD_CPU, "for a CPU held by" },
	{ RELATION_USED_QUOTA, "for a CPU quota used up by" },
	{ RELATION_FAULTED, "for memory during the page faults of" },
	{ RELATION_COLLECTED, "for a garbage collection by" },
	{ RELATION_WAS_LATE, "for a pause to stop" },
	{ NULL, "for" },
};

static const struct wording reasons[] = {
	{ "", "running" },
	{ "runqueue", "waiting for a CPU" },
	{ "throttled", "throttled" },
	{ "lock", "waiting for a lock" },
	{ "park", "parked" },
	{ "disk", "waiting for the disk" },
	{ "io", "waiting on a socket or a pipe" },
	{ "memory", "waiting for memory" },
	{ "gc", "stopped by the collector" },
	{ "poll", "waiting for events" },
	{ "sleep", "asleep" },
	{ NULL, "waiting" },
};

/* A wait with one of these reasons is for another thread, unless it times out. */
static const char *const reasons_with_wakers[] = { "lock", "park", "io", "poll", NULL };

static const char *words_for(const struct wording *wording, const char *name)
{
	while (wording->name && !g_str_equal(wording->name, name))
		wording++;
	return wording->words;
}

static const char *label(const struct event *event, const char *key)
{
	return labels_get(event->labels, key);
}

/* `format` has one %s. Nothing is appended if the event lacks the label. */
#define append_known(out, format, event, key)                                   \
	do {                                                                    \
		if (event_has(event, key))                                      \
			g_string_append_printf(out, format, label(event, key)); \
	} while (0)

/* Its pod and container if it has any, or else its cgroup. The caller frees it. */
static char *place_of(const struct event *event)
{
	GString *place = g_string_new(NULL);

	append_known(place, "container %s", event, LABEL_CONTAINER);
	if (event_has(event, LABEL_POD))
		g_string_append_printf(place, "%spod %s/%s", place->len ? " of " : "",
				       label(event, LABEL_NAMESPACE), label(event, LABEL_POD));
	if (!place->len)
		g_string_append(place, label(event, LABEL_CGROUP));
	return g_string_free(place, false);
}

static const char *short_name(const struct event *event)
{
	static const char *const keys[] = { LABEL_THREAD, LABEL_COMM, LABEL_PEER, LABEL_CGROUP };

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (event_has(event, keys[i]))
			return label(event, keys[i]);
	return "[unknown]";
}

/* With its id, if another thread of the story has the same name. The caller frees it. */
static char *distinct_name(const struct event *stall, const struct event *event)
{
	for (unsigned int i = 0; event->tid && i <= event_n_causes(stall); i++) {
		const struct event *other = i ? event_cause(stall, i - 1) : stall;

		if (other->tid != event->tid && g_str_equal(short_name(other), short_name(event)))
			return g_strdup_printf("%s (%u)", short_name(event), event->tid);
	}
	return g_strdup(short_name(event));
}

static bool is_main_thread(const struct event *event)
{
	return event->tid == labels_get_number(event->labels, LABEL_PID) &&
	       g_str_equal(label(event, LABEL_THREAD), label(event, LABEL_COMM));
}

char *story_name(const struct event *event)
{
	g_autofree char *place = place_of(event);
	GString *name = g_string_new(NULL);

	if (event_has(event, LABEL_PEER) && !event_has(event, LABEL_PID)) {
		append_known(name, "the remote peer %s", event, LABEL_PEER);
		return g_string_free(name, false);
	}
	if (event->tid && !is_main_thread(event))
		g_string_append_printf(name, "thread %s (%u) of ", short_name(event), event->tid);
	else if (!event->tid)
		append_known(name, "a %s of ", event, LABEL_THREAD);
	g_string_append(name,
			event_has(event, LABEL_COMM) ? label(event, LABEL_COMM) : "a process");
	append_known(name, " (pid %s)", event, LABEL_PID);
	if (place[0])
		g_string_append_printf(name, " in %s", place);
	return g_string_free(name, false);
}

static void tell_stall(GStrvBuilder *notes, const struct event *stall)
{
	bool is_busy = event_is_busy(stall), is_ongoing = event_has(stall, LABEL_ONGOING);
	g_autofree char *length = nanoseconds_text(stall->duration_ns);
	g_autofree char *end = clock_format(stall->end_ns), *place = place_of(stall);
	g_autoptr(GString) reason = g_string_new(label(stall, LABEL_REASON));
	/* A coroutine has a name, but no thread. */
	g_autofree char *who =
		stall->tid ?
			g_strdup_printf("Thread %s (%u)", label(stall, LABEL_THREAD), stall->tid) :
			g_strdup_printf("A %s", label(stall, LABEL_THREAD));

	append_known(reason, " (%s)", stall, LABEL_DETAIL);
	append_known(reason, ", on %s", stall, LABEL_DEVICE);
	append_known(reason, ", with the peer %s", stall, LABEL_PEER);
	add_note(notes, "%s of %s (pid %u) in %s %s %s, %s %s. Reason: %s.", who,
		 label(stall, LABEL_COMM), labels_get_number(stall->labels, LABEL_PID), place,
		 is_busy ? "ran one turn for" : "waited", length,
		 is_ongoing ? "and was still waiting at" : "until", end, reason->str);
	if (event_has(stall, LABEL_FUNCTION))
		add_note(notes, "Function: %s.", label(stall, LABEL_FUNCTION));
	if (event_has(stall, LABEL_TRACE_ID))
		add_note(notes, "Trace: %s.", label(stall, LABEL_TRACE_ID));
	if (event_has(stall, LABEL_THREADS))
		add_note(notes, "The pause stopped all %s threads of the program.",
			 label(stall, LABEL_THREADS));
	if (stall->count > 1)
		add_note(notes, "It is one of %u like %s in its window.", stall->count,
			 is_busy ? "turns" : "waits");
}

static void append_activity(GString *out, const struct event *cause)
{
	g_autofree char *length = nanoseconds_text(cause->duration_ns);

	/* The first release kept only the name of who had the CPU. */
	if (!cause->duration_ns && event_has_relation(cause, RELATION_HELD_CPU))
		return;
	if (!cause->tid && !event_has(cause, LABEL_THREAD)) {
		if (cause->duration_ns)
			g_string_append_printf(out, ", for %s", length);
		if (event_has(cause, LABEL_PID))
			g_string_append(out, event_has_relation(cause, RELATION_HELD_CPU) ?
						     ". No sample of that process was taken" :
						     ". That process is outside the targets, "
						     "so its stacks are not taken");
		return;
	}
	/* Without samples, time that it did not wait may be time that it has forgotten. */
	if (!event_has(cause, LABEL_REASON) &&
	    event_sum_samples(cause).unsampled_value * 2 > (uint64_t)cause->duration_ns) {
		g_string_append_printf(out, ", for %s", length);
		return;
	}
	g_string_append_printf(out, ", which spent %s %s",
			       cause->duration_ns ? length : "that time",
			       words_for(reasons, label(cause, LABEL_REASON)));
	append_known(out, g_str_equal(label(cause, LABEL_REASON), "disk") ? " %s" : " on %s", cause,
		     LABEL_DEVICE);
	append_known(out, " (%s)", cause, LABEL_DETAIL);
	append_known(out, " in %s", cause, LABEL_FUNCTION);
}

static void tell_link(GStrvBuilder *notes, const struct event *stall, const struct event *waiter,
		      const struct event *cause, bool closes_cycle)
{
	bool is_itself = cause->tid == waiter->tid && cause->tid;
	g_autofree char *name = is_itself ? g_strdup("that same thread") : story_name(cause);
	g_autofree char *waiter_name = distinct_name(stall, waiter);
	g_autoptr(GString) line = g_string_new(NULL);

	if (waiter == stall && event_has_relation(cause, RELATION_HELD_CPU))
		g_string_printf(line, "CPU %u was held by %s", stall->cpu, name);
	else
		g_string_printf(line, "%s waited %s %s", waiter_name,
				words_for(relations, label(cause, LABEL_RELATION)), name);
	if (!closes_cycle)
		append_activity(line, cause);
	add_note(notes, "%s.", line->str);
}

static void tell_writer(GStrvBuilder *notes, const struct event *writer)
{
	g_autofree char *size = g_format_size_full(
		g_ascii_strtoull(label(writer, LABEL_BYTES), NULL, 10), G_FORMAT_SIZE_IEC_UNITS);

	g_autofree char *place = place_of(writer);

	add_note(notes, "Meanwhile %s wrote %s to %s.", place,
		 event_has(writer, LABEL_BYTES) ? size : "data",
		 event_has(writer, LABEL_DEVICE) ? label(writer, LABEL_DEVICE) : "that disk");
}

/* The cycle starts at the first thread that is the last one too, which need not be the stall's. */
static void tell_cycle(GStrvBuilder *notes, const struct event *stall)
{
	unsigned int n_causes = event_n_causes(stall);
	uint32_t last_tid = event_cause(stall, n_causes - 1)->tid;
	g_autoptr(GString) cycle = g_string_new(NULL);
	unsigned int length = 0;

	for (unsigned int i = 0; i <= n_causes; i++) {
		const struct event *side = i ? event_cause(stall, i - 1) : stall;

		if (length || side->tid == last_tid)
			g_string_append_printf(cycle, "%s%s (%u)", length++ ? " -> " : "",
					       short_name(side), side->tid);
	}
	if (length > 1)
		add_note(notes, "This is a deadlock, in which each waits for the next: %s.",
			 cycle->str);
	else
		add_note(notes, "This is a deadlock.");
}

/* Several threads can have had one CPU or used one quota. None of those waited for another. */
static bool is_beside(const struct event *cause, const struct event *before)
{
	return !event_has(before, LABEL_REASON) &&
	       event_has_relation(cause, label(before, LABEL_RELATION)) &&
	       (event_has_relation(cause, RELATION_HELD_CPU) ||
		event_has_relation(cause, RELATION_USED_QUOTA) ||
		event_has_relation(cause, RELATION_FAULTED));
}

static void tell_causes(GStrvBuilder *notes, const struct event *stall)
{
	unsigned int n_causes = event_n_causes(stall);
	bool is_deadlock = n_causes && event_has(stall, LABEL_DEADLOCK);
	const struct event *waiter = stall, *last = stall;

	for (unsigned int i = 0; i < n_causes; i++) {
		const struct event *cause = event_cause(stall, i);

		if (event_has_relation(cause, RELATION_WROTE_TO_DISK)) {
			tell_writer(notes, cause);
			continue;
		}
		if (!is_beside(cause, last))
			waiter = last;
		tell_link(notes, stall, waiter, cause, is_deadlock && i == n_causes - 1);
		last = cause;
	}
	if (is_deadlock)
		tell_cycle(notes, stall);
	else if (last != stall && g_strv_contains(reasons_with_wakers, label(last, LABEL_REASON)))
		add_note(notes, "The cause of that last wait is not known.");
}

/* A wait's length is measured, but what a thread ran is only sampled. */
static void tell_evidence(GStrvBuilder *notes, const struct event *stall, const struct event *cause)
{
	struct event_totals totals = event_sum_samples(cause);
	double notable_ns = NOTABLE_SHARE * stall->duration_ns;
	g_autofree char *name = distinct_name(stall, cause);
	g_autofree char *stood_in = nanoseconds_text(totals.stand_in_value);
	g_autofree char *unsampled = nanoseconds_text(totals.unsampled_value);

	if (totals.cpu_count && totals.cpu_count < FEW_SAMPLES && !event_has(cause, LABEL_REASON))
		add_note(notes, "What %s ran rests on only %" PRIu64 " %s, so it is rough.", name,
			 totals.cpu_count, totals.cpu_count == 1 ? "sample" : "samples");
	if (totals.stand_in_value > notable_ns)
		add_note(notes, "For %s, the stack of %s is one that it had at another time.",
			 stood_in, name);
	if (totals.unsampled_value > notable_ns)
		add_note(notes, "For %s, the stack of %s is not known.", unsampled, name);
}

static void tell_turn_samples(GStrvBuilder *notes, uint64_t count)
{
	if (!count)
		add_note(notes, "No sample fell in this turn, so what it ran is not known.");
	else if (count < FEW_SAMPLES)
		add_note(notes,
			 "This profile rests on only %" PRIu64 " %s, so its shares are rough.",
			 count, count == 1 ? "sample" : "samples");
	else
		add_note(notes, "This profile is the turn's %" PRIu64 " samples.", count);
}

static bool has_cause_with_samples(const struct event *stall)
{
	for (unsigned int i = 0; i < event_n_causes(stall); i++)
		if (event_has_samples(event_cause(stall, i)))
			return true;
	return false;
}

/* Says what the profile below the story is. */
static void tell_profile(GStrvBuilder *notes, const struct profile_answer *answer)
{
	const struct event *stall = &answer->stall;

	if (!answer->causes.are_shown) {
		if (event_is_busy(stall))
			tell_turn_samples(notes, answer->profile->count);
		if (has_cause_with_samples(stall))
			add_note(notes, "Add view=cause for the stacks of its causes.");
	} else if (!event_n_causes(stall) && event_is_busy(stall)) {
		add_note(notes, "It waited for nobody, so this profile is empty. Drop view=cause.");
	} else if (!event_n_causes(stall)) {
		add_note(notes, "The cause of this stall is not known, so this profile is empty.");
	} else if (!answer->profile->value) {
		add_note(notes, "No sample of the cause was taken, so this profile is empty.");
	} else if (answer->causes.only) {
		add_note(notes, "This profile is what %s did in that time.",
			 short_name(answer->causes.only));
	} else {
		add_note(notes, "This profile is what its causes did in that time.");
	}
}

void story_add_notes(GStrvBuilder *notes, const struct profile_answer *answer)
{
	const struct event *stall = &answer->stall, *only = answer->causes.only;

	tell_stall(notes, stall);
	tell_causes(notes, stall);
	for (unsigned int i = 0; i < event_n_causes(stall); i++)
		if (!only || only == event_cause(stall, i))
			tell_evidence(notes, stall, event_cause(stall, i));
	tell_profile(notes, answer);
}
