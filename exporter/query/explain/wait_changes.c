/* Why a service waits more, or has more slow turns and pauses. */
#include <string.h>

#include "exporter/model/event_facts.h"
#include "exporter/model/reason.h"
#include "exporter/query/explain/inquest.h"
#include "exporter/query/filter.h"
#include "exporter/sources/types.h"

/* A service is the cause if it has this share of the growth in type=blame. */
#define BLAMED_SHARE 0.3
/* A stall speaks for its finding if it has this share, or the function of stalls with `MOST`. */
#define TELLING_SHARE 0.1
#define MOST 0.6

struct evidence_of_waits {
	struct comparison *waits, *blame;
};

static const char *keep_label(struct inquest *inquest, const struct event *event, const char *key)
{
	return event ? measures_keep(inquest->measures, labels_get(event->labels, key)) : NULL;
}

static bool is_stall_of(struct inquest *inquest, const struct event *stall,
			const struct finding *finding)
{
	return g_str_equal(labels_get(stall->labels, LABEL_REASON), finding->reason) &&
	       measures_service_of(inquest->measures, stall->labels) == finding->victim;
}

/* The longest, or NULL. */
static const struct event *find_stall(struct inquest *inquest, const struct finding *finding)
{
	for (guint i = 0; i < inquest->stalls->len; i++) {
		const struct event *stall = &g_array_index(inquest->stalls, struct event, i);

		if (is_stall_of(inquest, stall, finding))
			return stall;
	}
	return NULL;
}

/* The function of the longest stall, if most of the stalls' time has it too. */
static const char *common_function(struct inquest *inquest, const struct finding *finding)
{
	const char *function = keep_label(inquest, find_stall(inquest, finding), LABEL_FUNCTION);
	double all_ns = 0, its_ns = 0;

	for (guint i = 0; function && i < inquest->stalls->len; i++) {
		const struct event *stall = &g_array_index(inquest->stalls, struct event, i);

		if (!is_stall_of(inquest, stall, finding))
			continue;
		all_ns += stall->duration_ns;
		if (g_str_equal(labels_get(stall->labels, LABEL_FUNCTION), function))
			its_ns += stall->duration_ns;
	}
	/* Those of the base would have come anyway, in whatever function. */
	return its_ns >= MOST * (all_ns - finding->base_seconds * NS_PER_SECOND) ? function : NULL;
}

static void name_blamed(struct inquest *inquest, struct comparison *blame, struct finding *finding)
{
	struct subject subject = { inquest->measures, finding->victim, .reason = finding->reason };
	double seconds;

	subject.cause = inquest_find_service(blame, &subject, cause_of, &seconds);
	if (seconds < BLAMED_SHARE * finding_growth(finding))
		return;
	finding->cause = subject.cause;
	finding->is_blamed = true;
	inquest_name_code(inquest, finding,
			  comparison_find_growth(blame, subject_test(&subject), 1));
}

/* A wait that has not ended is not blamed yet, but its stall can have a cause. */
static void name_root(struct inquest *inquest, const struct event *stall, struct finding *finding)
{
	unsigned int n_causes = stall ? event_n_causes(stall) : 0;
	const struct event *root = n_causes ? event_cause(stall, n_causes - 1) : NULL;

	if (!root)
		return;
	finding->peer = keep_label(inquest, root, LABEL_PEER);
	if (root->duration_ns < TELLING_SHARE * finding_growth(finding) * NS_PER_SECOND)
		return;
	finding->cause = measures_service_of(inquest->measures, root->labels);
	finding->function = keep_label(inquest, root, LABEL_FUNCTION);
}

static GPtrArray *list_relays(struct inquest *inquest, const struct event *stall)
{
	GPtrArray *relays = g_ptr_array_new();

	for (unsigned int i = 0; stall && i + 1 < event_n_causes(stall); i++)
		g_ptr_array_add(relays, measures_service_of(inquest->measures,
							    event_cause(stall, i)->labels));
	return relays;
}

/* The service in a cgroup that wrote much, and the code of it that waits or runs more. */
static void name_writer(struct inquest *inquest, struct comparison *waits, const char *cgroup,
			struct finding *finding)
{
	double most = 0;

	for (guint i = 0; i < inquest->measures->all->len; i++) {
		const struct measure *measure = inquest->measures->all->pdata[i];
		bool is_cpu = measure->kind == MEASURE_CPU;
		double seconds = measure_sum(measure, inquest->range);

		if (!measure->service || !g_str_equal(measure->service->cgroup, cgroup) ||
		    (!is_cpu && !g_str_equal(measure->reason, finding->reason)) ||
		    seconds <= most ||
		    !measure_has_grown(inquest->measures, measure, inquest->base, inquest->range))
			continue;

		struct subject subject = { inquest->measures, measure->service,
					   .reason = is_cpu ? NULL : finding->reason };

		most = seconds;
		finding->cause = measure->service;
		inquest_name_code(inquest, finding,
				  comparison_find_growth(is_cpu ? inquest->cpu : waits,
							 subject_test(&subject), 1));
	}
}

static enum finding_kind kind_of(enum wait_reason reason, const struct finding *finding)
{
	bool is_own = finding->cause == finding->victim;

	switch (reason) {
	case REASON_RUNQUEUE:
		return finding->cause && !is_own ? FINDING_NEIGHBOUR : FINDING_RUNQUEUE;
	case REASON_THROTTLED:
		return FINDING_QUOTA;
	case REASON_LOCK:
		return FINDING_LOCK;
	case REASON_GC:
		return FINDING_GC;
	case REASON_DISK:
		return FINDING_DISK;
	case REASON_MEMORY:
		return FINDING_MEMORY;
	case REASON_SLEEP:
		return FINDING_SLEEP;
	default:
		if (is_own)
			return FINDING_QUEUE;
		return finding->cause || finding->peer || reason == REASON_IO ? FINDING_DOWNSTREAM :
										FINDING_WAIT;
	}
}

static void add_waits(struct inquest *inquest, const struct evidence_of_waits *evidence,
		      const struct measure *measure, enum wait_reason reason)
{
	struct finding *finding = inquest_add(inquest, FINDING_WAIT, measure);
	struct subject victim = { inquest->measures, measure->service, .reason = measure->reason };
	struct growth own = comparison_find_growth(evidence->waits, subject_test(&victim), 1);
	const struct event *stall = find_stall(inquest, finding);
	const struct labels *writer =
		stall ? event_find_cause(stall, RELATION_WROTE_TO_DISK) : NULL;

	finding->detail = keep_label(inquest, stall, LABEL_DETAIL);
	finding->relays = list_relays(inquest, stall);
	finding->device = keep_label(inquest, stall, LABEL_DEVICE);
	/* A thread can be stopped anywhere for these. */
	if (reason != REASON_RUNQUEUE && reason != REASON_THROTTLED && reason != REASON_GC)
		finding->victim_function = measures_keep(inquest->measures, own.function);

	if (reason == REASON_GC)
		finding->function = common_function(inquest, finding);
	else if (writer && !g_str_equal(labels_get(writer, LABEL_CGROUP), measure->service->cgroup))
		name_writer(inquest, evidence->waits, labels_get(writer, LABEL_CGROUP), finding);
	else if (reason != REASON_DISK && reason != REASON_SLEEP)
		name_blamed(inquest, evidence->blame, finding);
	if (!finding->cause && !writer && reason != REASON_GC)
		name_root(inquest, stall, finding);
	finding->kind = kind_of(reason, finding);

	bool is_self_made = !finding->cause && (reason == REASON_DISK || reason == REASON_SLEEP ||
						reason == REASON_MEMORY);

	if (is_self_made)
		inquest_name_code(inquest, finding, own);
	else
		g_ptr_array_unref(own.path);
	/* Whoever holds an unknown lock or uses a quota is most likely in the same service. */
	if (is_self_made || (!finding->cause && (reason == REASON_LOCK || reason == REASON_GC ||
						 reason == REASON_THROTTLED)))
		finding->cause = finding->victim;
}

static void add_stalls(struct inquest *inquest, const struct measure *measure)
{
	bool is_busy = g_str_equal(measure->reason, REASON_NAME_BUSY);

	/* Where a pause stops threads, their waits have told of it already. */
	for (guint i = 0; !is_busy && i < inquest->findings->len; i++) {
		const struct finding *other = inquest->findings->pdata[i];

		if (other->kind == FINDING_GC && other->victim == measure->service)
			return;
	}

	struct finding *finding =
		inquest_add(inquest, is_busy ? FINDING_BUSY : FINDING_GC, measure);

	finding->is_on_cpu = true;
	finding->cause = finding->victim;
	finding->function = common_function(inquest, finding);
	finding->detail = keep_label(inquest, find_stall(inquest, finding), LABEL_DETAIL);
}

static bool is_among(const char *list, const char *value)
{
	g_autofree char *line = g_strconcat("\n", value, "\n", NULL);

	return strstr(list, line);
}

/* Leaves out other programs and reasons, whose stalls could crowd the suspects' out. */
static int list_suspects_stalls(const struct inquest *inquest, const GPtrArray *waiting,
				const GPtrArray *stalling, GArray **ret)
{
	g_autoptr(GString) comms = g_string_new("\n"), reasons = g_string_new("\n");
	struct selection selection = *inquest->selection;

	for (guint i = 0; i < waiting->len + stalling->len; i++) {
		const struct measure *measure =
			i < waiting->len ? waiting->pdata[i] : stalling->pdata[i - waiting->len];

		g_string_append_printf(comms, "%s\n", measure->service->comm);
		g_string_append_printf(reasons, "%s\n", measure->reason);
	}
	selection_add_filter(&selection, (struct label_filter){ LABEL_COMM, LABEL_COMM, is_among,
								.wanted = comms->str });
	selection_add_filter(&selection, (struct label_filter){ LABEL_REASON, LABEL_REASON,
								is_among, .wanted = reasons->str });
	return list_stalls(inquest->comparing.query, selection, inquest->comparing.range, ret);
}

int find_wait_changes(struct inquest *inquest)
{
	g_autoptr(GPtrArray) suspects = inquest_suspects(inquest, MEASURE_WAITS, false);
	g_autoptr(GPtrArray) stalling = inquest_suspects(inquest, MEASURE_STALLS, false);
	AUTO(comparison_free) struct comparison *waits = NULL;
	AUTO(comparison_free) struct comparison *blame = NULL;
	const struct filter *idle = filter_find(LABEL_IDLE);
	struct selection at_work = *inquest->selection;
	g_autoptr(GArray) stalls = NULL;

	if (!suspects->len && !stalling->len)
		return 0;

	int r = list_suspects_stalls(inquest, suspects, stalling, &stalls);

	inquest->stalls = stalls;
	selection_add_filter(&at_work, (struct label_filter){ idle->name, idle->key, idle->passes,
							      .wanted = IDLE_EXCLUDE });
	if (r == 0 && suspects->len)
		r = inquest_compare(inquest, at_work, offcpu_type.name, DETAIL_STACKS, &waits) ?:
			    inquest_compare(inquest, at_work, blame_type.name, DETAIL_STACKS,
					    &blame);
	for (guint i = 0; r == 0 && i < suspects->len; i++) {
		const struct measure *measure = suspects->pdata[i];
		int reason = reason_parse(measure->reason);

		add_waits(inquest, &(struct evidence_of_waits){ waits, blame }, measure,
			  reason < 0 ? REASON_OTHER : reason);
	}
	for (guint i = 0; r == 0 && i < stalling->len; i++)
		add_stalls(inquest, stalling->pdata[i]);
	inquest->stalls = NULL;
	return r;
}
