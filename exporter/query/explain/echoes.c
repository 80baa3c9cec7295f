/*
 * One incident shows in many places: a lock's holder burns CPU, which fills a quota, which keeps a
 * client waiting. Findings have one root if they lead to the same code of the same service.
 */
#include "exporter/query/explain/finding.h"

/* Of the findings with one root, that with the most weighted seconds says the most about it. */
static const double weights[FINDING_KINDS] = {
	[FINDING_GC] = 16,	  [FINDING_LOCK] = 8,	      [FINDING_QUEUE] = 4,
	[FINDING_NEIGHBOUR] = 4,  [FINDING_BUSY] = 4,	      [FINDING_DISK] = 2,
	[FINDING_MEMORY] = 2,	  [FINDING_QUOTA] = 2,	      [FINDING_CPU] = 1,
	[FINDING_LOAD] = 1,	  [FINDING_NEW] = 1,	      [FINDING_IPC] = 1,
	[FINDING_STEAL] = 1,	  [FINDING_DOWNSTREAM] = 0.5, [FINDING_CORE] = 0.25,
	[FINDING_RUNQUEUE] = 0.1, [FINDING_SLEEP] = 0.1,      [FINDING_WAIT] = 0.1,
	[FINDING_PRESSURE] = 0.1, [FINDING_BUILD] = 0.01,
};

static double weighted(const struct finding *finding)
{
	return finding->is_relayed ? 0 : weights[finding->kind] * finding_growth(finding);
}

/* A wait for a CPU is blamed on whatever ran, so its function does not tell two roots apart. */
static bool is_vague(const struct finding *finding)
{
	switch (finding->kind) {
	case FINDING_QUOTA:
	case FINDING_NEIGHBOUR:
	case FINDING_RUNQUEUE:
	case FINDING_CORE:
	case FINDING_BUILD:
		return true;
	default:
		return !finding->function || finding->is_relayed;
	}
}

static bool uses_cpu(const struct finding *finding)
{
	return finding->kind < FINDING_PRESSURE && finding->kind != FINDING_BUILD;
}

static bool is_same(const char *a, const char *b)
{
	return a && b && g_str_equal(a, b);
}

static bool passes_through(const struct finding *finding, const char *function)
{
	return is_same(finding->function, function) ||
	       (finding->path && function &&
		g_ptr_array_find_with_equal_func(finding->path, function, g_str_equal, NULL));
}

/* A chain of causes can end early, at a server that was itself waiting. */
static bool waits_behind(const struct finding *client, const struct finding *server)
{
	return client->kind == FINDING_DOWNSTREAM && client->cause &&
	       client->cause == server->victim && server->kind != FINDING_NEIGHBOUR &&
	       (!client->function || is_same(client->function, server->victim_function));
}

/* Or at a proxy, which has no finding since its waits are idle. Other chains lead through it. */
static bool is_relayed_to(const struct finding *client, const struct finding *other)
{
	return client->kind == FINDING_DOWNSTREAM && client->cause &&
	       client->cause != other->cause && other->relays &&
	       g_ptr_array_find(other->relays, client->cause, NULL);
}

/* Whether `wait` is what the cause of `other` was doing. */
static bool is_the_causes_wait(const struct finding *wait, const struct finding *other)
{
	return !wait->cause && wait->victim_function && wait->victim == other->cause &&
	       passes_through(other, wait->victim_function);
}

/* `b` comes later in the order of joining. */
static bool have_one_root(const struct finding *a, const struct finding *b)
{
	if (a->kind == FINDING_DISK && b->kind == FINDING_DISK && is_same(a->device, b->device))
		return true;
	if (is_same(a->peer, b->peer) || waits_behind(a, b) || waits_behind(b, a))
		return true;
	if (is_relayed_to(b, a) || is_the_causes_wait(b, a))
		return true;
	if (b->kind == FINDING_PRESSURE)
		return a->kind == FINDING_MEMORY;
	if (b->kind == FINDING_RUNQUEUE && !b->cause)
		return uses_cpu(a) || a->kind == FINDING_NEIGHBOUR || a->kind == FINDING_RUNQUEUE;
	if (!a->cause || a->cause != b->cause)
		return false;
	return is_vague(a) || is_vague(b) || passes_through(a, b->function) ||
	       passes_through(b, a->function);
}

static int compare_numbers(double a, double b)
{
	return (a > b) - (a < b);
}

/* A vague finding joins just one group, so those come last, and those with no cause after them. */
static gint in_joining_order(gconstpointer a, gconstpointer b)
{
	const struct finding *x = *(struct finding **)a, *y = *(struct finding **)b;

	return is_vague(x) - is_vague(y)     ?:
		       !x->cause - !y->cause ?:
					       compare_numbers(weighted(y), weighted(x));
}

static gint larger_first(gconstpointer a, gconstpointer b)
{
	return compare_numbers((*(struct finding **)b)->lost_seconds,
			       (*(struct finding **)a)->lost_seconds);
}

static GPtrArray *find_group(const GPtrArray *groups, const struct finding *finding)
{
	for (guint i = 0; i < groups->len; i++) {
		GPtrArray *group = groups->pdata[i];

		for (guint j = 0; j < group->len; j++)
			if (have_one_root(group->pdata[j], finding))
				return group;
	}
	return NULL;
}

/* Takes the lead out of the group, and gives it the rest as its echoes. */
static struct finding *choose_lead(GPtrArray *group)
{
	bool is_throttled = false;
	double most = -1;
	guint best = 0;

	g_ptr_array_sort(group, larger_first);
	for (guint i = 0; i < group->len; i++)
		is_throttled |= ((struct finding *)group->pdata[i])->kind == FINDING_QUOTA;
	for (guint i = 0; i < group->len; i++) {
		const struct finding *finding = group->pdata[i];

		/* Under a quota, any turn is slow. */
		if (weighted(finding) > most && !(is_throttled && finding->kind == FINDING_BUSY)) {
			most = weighted(finding);
			best = i;
		}
	}

	struct finding *lead = group->pdata[best];

	lead->lost_seconds = ((struct finding *)group->pdata[0])->lost_seconds;
	g_ptr_array_remove_index(group, best);
	lead->echoes = group;
	/* Slow turns can differ in their functions, while the CPU time shows what they share. */
	for (guint i = 0; lead->kind == FINDING_BUSY && !lead->function && i < group->len; i++) {
		const struct finding *echo = group->pdata[i];

		if (echo->kind == FINDING_CPU) {
			lead->function = echo->function;
			lead->caller = echo->caller;
		}
	}
	return lead;
}

void findings_fold_echoes(GPtrArray *findings)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();

	for (guint i = 0; i < findings->len; i++) {
		struct finding *finding = findings->pdata[i];

		for (guint j = 0; j < findings->len; j++)
			finding->is_relayed |= is_relayed_to(finding, findings->pdata[j]);
	}
	g_ptr_array_sort(findings, in_joining_order);
	for (guint i = 0; i < findings->len; i++) {
		struct finding *finding = findings->pdata[i];
		GPtrArray *group = find_group(groups, finding);

		if (!group) {
			group = g_ptr_array_new();
			g_ptr_array_add(groups, group);
		}
		finding->lost_seconds = finding_growth(finding);
		g_ptr_array_add(group, finding);
	}
	g_ptr_array_set_size(findings, 0);
	for (guint i = 0; i < groups->len; i++)
		g_ptr_array_add(findings, choose_lead(groups->pdata[i]));
	g_ptr_array_sort(findings, larger_first);
}
