#include "exporter/sources/offcpu/coroutines/site_digest.h"

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/causes/blame.h"
#include "exporter/sources/offcpu/coroutines/lock_holder.h"
#include "exporter/sources/offcpu/coroutines/site_verdict.h"
#include "exporter/sources/types.h"

/*
 * A stall's id is made of its end, its length and its thread. Coroutines have no thread, and those
 * that the same looks have seen have the same times, so each site adds its own few nanoseconds.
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

	return (struct event){
		.type = g_intern_string(offcpu_type.name),
		/* A wait can end just before a cut, and be found to have ended after it. */
		.end_ns = MAX(MIN(end_ns, cut->span.to_ns - NS_PER_MS), cut->span.from_ns),
		.duration_ns = wait->end_ns - wait->start_ns + site->stack->hash % MAX_NUDGE_NS,
		.labels = LABELS_WITH(site->labels,
				      { LABEL_FUNCTION,
					rules_match(process->tools->rules, site->stack).function },
				      { LABEL_PEER, wait->peer },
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

static void add_site(const struct process_digest *process, const struct active_site *site)
{
	struct sample sample = {
		.type = g_intern_string(offcpu_type.name),
		.labels = site->labels,
		.stack = site->stack,
		.count = site->report->n_samples,
		.value = site->report->time_ns,
	};

	if (sample.value) {
		sample = sample_copy(&sample);
		g_array_append_val(process->digest->result->samples, sample);
	}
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
