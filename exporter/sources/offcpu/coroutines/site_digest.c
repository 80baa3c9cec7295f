#include "exporter/sources/offcpu/coroutines/site_digest.h"

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/causes/blame.h"
#include "exporter/sources/offcpu/coroutines/lock_holder.h"
#include "exporter/sources/offcpu/coroutines/site_verdict.h"
#include "exporter/sources/types.h"

/*
 * A stall's id is made of its end, its length and its thread. Coroutines have no thread, and those
 * that the same looks have seen have the same times, so each site and span adds a few nanoseconds.
 */
#define MAX_NUDGE_NS 16384

/* A site whose waits are in the middle of work. */
struct active_site {
	const struct site_report *report;
	struct stack *stack;
	enum wait_reason reason;
	struct labels *labels;
};

void site_data_free(gpointer data)
{
	trace_unref(((struct site_data *)data)->trace);
	g_free(data);
}

static struct event make_stall(const struct process_digest *process, const struct active_site *site,
			       const struct timed_wait *wait, bool is_ongoing)
{
	const struct cut *cut = process->digest->cut;
	int64_t end_ns = cut->span.to_ns - (cut->monotonic_ns - wait->end_ns);
	uint64_t nudge_ns = site->stack->hash + g_str_hash(wait->ids.span);

	return (struct event){
		.type = g_intern_string(offcpu_type.name),
		/* A wait can end just before a cut, and be found to have ended after it. */
		.end_ns = MAX(MIN(end_ns, cut->span.to_ns - NS_PER_MS), cut->span.from_ns),
		.duration_ns = wait->end_ns - wait->start_ns + nudge_ns % MAX_NUDGE_NS,
		.labels =
			LABELS_WITH(site->labels,
				    { LABEL_FUNCTION,
				      rules_match(process->tools->rules, site->stack).function },
				    { LABEL_PEER, wait->peer }, { LABEL_TRACE_ID, wait->ids.trace },
				    { LABEL_SPAN_ID, wait->ids.span },
				    { LABEL_ONGOING, is_ongoing ? LABEL_TRUE : NULL }),
		.stack = stack_ref(site->stack),
	};
}

/* Takes over the reference to `stack`. */
static void add_blame(const struct process_digest *process, const struct active_site *site,
		      struct stack *stack, bool is_known, uint64_t time_ns)
{
	const struct labels *own = site->labels;
	struct sample sample = {
		.type = process->tools->blame_type,
		.labels = LABELS_WITH(
			own,
			{ LABEL_CAUSE_CGROUP, is_known ? labels_get(own, LABEL_CGROUP) : NULL },
			{ LABEL_CAUSE_COMM, is_known ? labels_get(own, LABEL_COMM) : NULL }),
		.stack = stack,
		.count = 1,
		.value = time_ns,
	};

	g_array_append_val(process->blame, sample);
}

/* The longest wait's cause stands for that wait alone. Nothing is known of the rest of the time. */
static void blame_lock(const struct process_digest *process, const struct active_site *site,
		       const struct event *cause)
{
	uint64_t left_ns = site->report->time_ns;
	double scale = cause ? MIN((double)left_ns / cause->duration_ns, 1) : 0;

	for (guint i = 0; cause && i < cause->samples->len; i++) {
		const struct sample *sample = &g_array_index(cause->samples, struct sample, i);
		uint64_t time_ns = MIN(sample->value * scale, left_ns);

		if (time_ns)
			add_blame(process, site, stack_ref(sample->stack), true, time_ns);
		left_ns -= time_ns;
	}
	if (left_ns > NS_PER_US) {
		struct frame *marker = frame_new_marker(FRAME_UNKNOWN_CAUSE);

		add_blame(process, site, stack_new(&marker, 1), false, left_ns);
	}
}

/* Returns how many stalls it has added. */
static unsigned int add_traced_stalls(const struct process_digest *process,
				      const struct active_site *site)
{
	const GArray *traced = site->report->traced;
	unsigned int n = 0;

	for (; traced && n < traced->len; n++) {
		const struct timed_wait *wait = &g_array_index(traced, struct timed_wait, n);

		if (wait->end_ns - wait->start_ns < STALL_MIN_NS)
			break;

		struct event stall = make_stall(process, site, wait, false);

		stall.count = 1;
		if (site->reason == REASON_LOCK)
			lock_holder_add(process, wait, &stall);
		g_array_append_val(process->digest->result->events, stall);
	}
	return n;
}

static void add_stalls(const struct process_digest *process, const struct active_site *site)
{
	const struct site_report *report = site->report;
	GArray *events = process->digest->result->events;
	struct event stall = {};

	if (report->longest.end_ns - report->longest.start_ns >= STALL_MIN_NS) {
		stall = make_stall(process, site, &report->longest, false);
		for (guint i = 0; i < report->lengths_ns->len; i++)
			stall.count +=
				g_array_index(report->lengths_ns, int64_t, i) >= STALL_MIN_NS;
		stall.count -= MIN(add_traced_stalls(process, site), stall.count - 1);
		if (site->reason == REASON_LOCK)
			lock_holder_add(process, &report->longest, &stall);
		g_array_append_val(events, stall);
	}
	if (site->reason == REASON_LOCK)
		blame_lock(process, site, stall.causes ? (struct event *)stall.causes->data : NULL);
	if (report->n_ongoing) {
		stall = make_stall(process, site, &report->oldest, true);
		stall.count = report->n_ongoing;
		g_array_append_val(events, stall);
	}
}

/* Moves the part of a wait that lies in this slice from the site's sample to its span's. */
static void add_span_time(const struct process_digest *process, const struct timed_wait *wait,
			  struct sample *rest)
{
	const struct cut *cut = process->digest->cut;
	int64_t time_ns = wait->end_ns - MAX(wait->start_ns, (int64_t)cut_start_ns(cut));
	AUTO(labels_unref) struct labels *labels = labels_with_ids(rest->labels, &wait->ids);
	struct sample sample = *rest;

	if (labels == rest->labels || time_ns <= 0 || !rest->value)
		return;
	sample.labels = labels;
	sample.value = MIN((uint64_t)time_ns, rest->value);
	sample.count = (double)rest->count * sample.value / rest->value;
	rest->value -= sample.value;
	rest->count -= sample.count;
	samples_append(process->digest->result->samples, &sample);
}

static void add_spans_time(const struct process_digest *process, const GArray *waits,
			   struct sample *rest)
{
	for (guint i = 0; waits && i < waits->len; i++)
		add_span_time(process, &g_array_index(waits, struct timed_wait, i), rest);
}

static void add_site(const struct process_digest *process, const struct active_site *site)
{
	struct sample sample = {
		.type = g_intern_string(offcpu_type.name),
		.labels = site->labels,
		.stack = site->stack,
		.count = site->report->n_samples,
		.value = site->report->time_ns,
	};

	add_span_time(process, &site->report->longest, &sample);
	add_spans_time(process, site->report->traced, &sample);
	add_spans_time(process, site->report->traced_ongoing, &sample);
	if (sample.value)
		samples_append(process->digest->result->samples, &sample);
	add_stalls(process, site);
	if (process->digest->is_final)
		process->tools->count(process->tools->context, process->origin.cgroup_id,
				      site->reason, site->report->time_ns,
				      site->report->lengths_ns);
}

void site_digest(const struct process_digest *process, const struct site_report *report)
{
	const struct coroutine_tools *tools = process->tools;
	struct site_data *data = *wait_site_data(report->site);

	if (!data)
		return;

	AUTO(stack_unref) struct stack *stack = stacks_symbolize(tools->stacks, data->trace);

	if (!data->is_explained)
		data->meaning = process->runtime->explain(stack);
	data->is_explained = data->trace->stack;

	const struct wait_rule *rule = rules_match(tools->rules, stack).rule;
	enum site_verdict verdict = site_verdict_decide(
		&data->meaning, rule->role, wait_site_stack(report->site)->side, &report->habits);

	/* Without its symbols, any site would look idle. */
	if (data->is_explained)
		wait_site_set_verdict(report->site, verdict);
	if (verdict != SITE_IS_ACTIVE)
		return;

	enum wait_reason reason = rule_reason(rule, data->meaning.reason);
	AUTO(labels_unref) struct labels *own = stacks_labels(tools->stacks, &process->origin);
	AUTO(labels_unref)
	struct labels *labels = LABELS_WITH(own, { LABEL_REASON, reason_name(reason) },
					    { LABEL_DETAIL, rule->detail ?: data->meaning.detail });

	add_site(process, &(struct active_site){ report, stack, reason, labels });
}
