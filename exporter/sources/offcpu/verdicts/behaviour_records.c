#include "exporter/sources/offcpu/verdicts/behaviour_records.h"

#include <math.h>

#define HALF_LIFE_NS (300 * NS_PER_SECOND)
/* A live thread has time to report in every window, unless it never leaves its CPU. */
#define FORGET_NS (120 * NS_PER_SECOND)
#define MAX_THREADS 131072
#define MAX_SITES 65536

static void thread_clear(struct thread *thread)
{
	for (int i = 0; i < SITES_PER_THREAD; i++)
		stack_unref(thread->usages[i].example.stack);
	*thread = (struct thread){};
}

static void thread_free(gpointer thread)
{
	thread_clear(thread);
	g_free(thread);
}

static void site_clear(struct site *site)
{
	stack_unref(site->example.stack);
	*site = (struct site){};
}

static void site_free(gpointer site)
{
	site_clear(site);
	g_free(site);
}

struct behaviour *behaviour_new(void)
{
	struct behaviour *behaviour = g_new0(struct behaviour, 1);

	behaviour->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
	behaviour->sites = g_hash_table_new_full(NULL, NULL, NULL, site_free);
	behaviour->random = g_rand_new_with_seed(1);
	return behaviour;
}

void behaviour_free(struct behaviour *behaviour)
{
	if (!behaviour)
		return;
	g_hash_table_unref(behaviour->threads);
	g_hash_table_unref(behaviour->sites);
	g_rand_free(behaviour->random);
	thread_clear(&behaviour->spare_thread);
	site_clear(&behaviour->spare_site);
	g_free(behaviour);
}

static gboolean thread_is_old(gpointer tid G_GNUC_UNUSED, gpointer thread, gpointer now_ns)
{
	return *(int64_t *)now_ns - ((struct thread *)thread)->seen_ns > FORGET_NS;
}

/* A site where threads seldom wait keeps its stack for as long as the probes may rely on it. */
static gboolean site_is_old(gpointer key G_GNUC_UNUSED, gpointer site, gpointer now_ns)
{
	return *(int64_t *)now_ns - ((struct site *)site)->seen_ns > SUSPICION_NS;
}

void behaviour_advance(struct behaviour *behaviour, int64_t now_ns)
{
	behaviour->now_ns = now_ns;
	if (now_ns - behaviour->pruned_ns < FORGET_NS / 4)
		return;
	behaviour->pruned_ns = now_ns;
	g_hash_table_foreach_remove(behaviour->threads, thread_is_old, &now_ns);
	g_hash_table_foreach_remove(behaviour->sites, site_is_old, &now_ns);
}

/* What is left by now of something that was last updated at `*seen_ns`, which becomes now. */
static double fade(const struct behaviour *behaviour, int64_t *seen_ns)
{
	int64_t age_ns = behaviour->now_ns - *seen_ns;

	*seen_ns = behaviour->now_ns;
	return age_ns ? exp2(-(double)age_ns / HALF_LIFE_NS) : 1;
}

struct site *site_find(const struct behaviour *behaviour, uint64_t key)
{
	return g_hash_table_lookup(behaviour->sites, GSIZE_TO_POINTER(key));
}

struct site *site_use(struct behaviour *behaviour, uint64_t key)
{
	struct site *site = site_find(behaviour, key);

	if (!site && g_hash_table_size(behaviour->sites) >= MAX_SITES)
		site_clear(site = &behaviour->spare_site);
	if (!site)
		g_hash_table_insert(behaviour->sites, GSIZE_TO_POINTER(key),
				    site = g_new0(struct site, 1));

	double left = fade(behaviour, &site->seen_ns);

	site->time_ns *= left;
	site->visits *= left;
	site->woken *= left;
	site->slow_turns *= left;
	site->slow_ns *= left;
	site->threads *= left;
	return site;
}

struct thread *thread_use(struct behaviour *behaviour, const struct wait_place *place)
{
	struct thread *thread =
		g_hash_table_lookup(behaviour->threads, GUINT_TO_POINTER(place->tid));

	if (!thread && g_hash_table_size(behaviour->threads) >= MAX_THREADS)
		thread_clear(thread = &behaviour->spare_thread);
	if (!thread)
		g_hash_table_insert(behaviour->threads, GUINT_TO_POINTER(place->tid),
				    thread = g_new0(struct thread, 1));
	/* The id has been reused, or the thread now runs another program. */
	if (thread->pid != place->pid || thread->program != place->program) {
		thread_clear(thread);
		thread->pid = place->pid;
		thread->program = place->program;
	}

	double left = fade(behaviour, &thread->seen_ns);

	for (int i = 0; left < 1 && i < SITES_PER_THREAD; i++)
		thread->usages[i].time_ns *= left;
	return thread;
}

/* A new site takes the entry that has gone unused for longest, or else that has the least time. */
struct usage *usage_use(struct thread *thread, const struct wait_place *place)
{
	struct usage *found = thread->usages;

	for (struct usage *usage = found; usage < thread->usages + SITES_PER_THREAD; usage++) {
		if (usage->site == place->site) {
			found = usage;
			break;
		}
		if (usage->seen_ns < found->seen_ns ||
		    (usage->seen_ns == found->seen_ns && usage->time_ns < found->time_ns))
			found = usage;
	}
	if (found->site != place->site) {
		stack_unref(found->example.stack);
		*found = (struct usage){ .site = place->site, .is_idle = true };
	}
	found->reason = place->reason;
	found->function = place->function ?: found->function;
	found->seen_ns = thread->seen_ns;
	return found;
}

uint32_t behaviour_likely_site(const struct behaviour *behaviour, uint32_t site)
{
	const struct site *plain = site_find(behaviour, site);
	const struct site *reply = site_find(behaviour, site | SITE_AWAITS_REPLY);

	return reply && reply->visits > (plain ? 4 * plain->visits : 0) ? site | SITE_AWAITS_REPLY :
									  site;
}

enum wait_reason behaviour_first_reason(struct behaviour *behaviour, const struct wait_place *place)
{
	struct site *site = site_use(behaviour, place->site);

	if (!site->has_reason)
		site->reason = place->reason;
	site->has_reason = true;
	return site->reason;
}

void behaviour_add_visits(struct behaviour *behaviour, const struct wait_place *place,
			  struct visits visits)
{
	struct site *site = site_use(behaviour, place->site);

	site->time_ns += visits.time_ns;
	site->visits += visits.count;
	site->woken += visits.woken;
	site->slow_turns += visits.slow_turns;
	site->slow_ns += visits.slow_ns;
	site->is_poll |= place->reason == REASON_POLL;
	if (!visits.time_ns)
		return;

	struct usage *usage = usage_use(thread_use(behaviour, place), place);

	site->threads += !usage->time_ns;
	usage->time_ns += visits.time_ns;
}
