#include "exporter/query/stall_profile.h"

#include "bpf/shared/shared.h"
#include "exporter/model/event_facts.h"
#include "exporter/sources/types.h"

/* A little under the age from which such a wait is listed. */
#define MIN_ONGOING_AGE_NS (900 * NS_PER_MS)

/* Adds that much waiting on the event's own stack, if it has one. */
static void add_wait(struct window *window, const struct event *event, int64_t length_ns)
{
	if (!event->stack || length_ns <= 0)
		return;

	struct label_number tid = label_number(event->tid);
	struct sample sample = {
		.type = offcpu_type.name,
		.labels = LABELS_WITH(event->labels, { LABEL_TID, tid.text }),
		.stack = stack_ref(event->stack),
		.count = 1,
		.value = length_ns,
		.cpu = event->cpu,
	};

	g_array_append_val(window->samples, sample);
}

static void add_samples(struct window *window, const struct event *event)
{
	for (guint i = 0; event->samples && i < event->samples->len; i++) {
		struct sample sample =
			sample_copy(&g_array_index(event->samples, struct sample, i));

		g_array_append_val(window->samples, sample);
	}
}

/* The selection has no filter: a stall is never idle, but its causes may be. */
static void add_window(struct profile_answer *answer, struct window *window,
		       const struct profile_type *type)
{
	uint64_t period = 0;

	for (guint i = 0; type->is_periodic && i < window->samples->len; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);

		period = MAX(period, sample->value / MAX(sample->count, 1));
	}
	for (size_t i = 0; i < profile_type_n_parts(type); i++) {
		struct window_type part = { .name = profile_type_part(type, i), .period = period };

		g_array_append_val(window->types, part);
	}
	answer->stall_selection.type = *type;
	answer->profile->options.selection = &answer->stall_selection;
	profile_add_window(answer->profile, window);
}

static void fill(struct profile_answer *answer)
{
	const struct event *stall = &answer->stall, *cause = answer->causes.only;
	struct span span = event_span(cause && cause->duration_ns ? cause : stall);
	AUTO(window_unref) struct window *window = window_new(span.from_ns, span.to_ns);

	if (cause) {
		add_samples(window, cause);
		add_wait(window, cause, cause->duration_ns - event_sum_samples(cause).value);
		add_window(answer, window, &wall_type);
	} else if (answer->causes.are_shown) {
		for (unsigned int i = 0; i < event_n_causes(stall); i++)
			add_samples(window, event_cause(stall, i));
		add_window(answer, window, &wall_type);
	} else if (event_is_busy(stall)) {
		add_samples(window, stall);
		add_window(answer, window, &cpu_type);
	} else {
		add_wait(window, stall, stall->duration_ns);
		add_window(answer, window, &offcpu_type);
	}
}

static bool has_id(const struct profile_request *request, const struct event *stall)
{
	struct profile_id id = request->is_cause ? profile_id_of_cause(stall, request->cause) :
						   profile_id_of_stall(stall);

	return g_str_equal(id.text, request->id);
}

/* Within a window, each listing of a wait that has not ended takes the place of the last. */
static bool was_ongoing_then(const struct profile_request *request, const struct event *stall)
{
	return stall->tid % OUTSIDE_IDS == request->stall_tid &&
	       stall->end_ns >= request->span.to_ns &&
	       event_span(stall).from_ns <= request->span.from_ns - MIN_ONGOING_AGE_NS;
}

static const struct event *find_stall(const struct profile_request *request, const GArray *events)
{
	const struct event *later = NULL;

	for (guint i = 0; i < events->len; i++) {
		const struct event *stall = &g_array_index(events, struct event, i);

		if (has_id(request, stall))
			return stall;
		if (was_ongoing_then(request, stall))
			later = stall;
	}
	return later;
}

bool stall_profile_fill(struct profile_answer *answer, const struct profile_request *request,
			const GArray *events)
{
	const struct event *stall = find_stall(request, events);

	if (!stall || (request->is_cause && request->cause >= event_n_causes(stall)))
		return false;
	answer->stall = event_copy(stall);
	answer->causes.are_shown = request->is_cause || request->views_causes;
	answer->causes.only = request->is_cause ? event_cause(stall, request->cause) : NULL;
	fill(answer);
	return true;
}
