/* Judges waits and turns by what is known of their threads and sites. */
#include <math.h>

#include "exporter/sources/offcpu/verdicts/behaviour_records.h"

/* A home is driven by requests once it has been woken so often. */
#define MIN_ARRIVALS 8
#define MIN_HOME_NS NS_PER_SECOND /* and the thread has spent this long there */
/* A thread that does little but wait for replies is a busy client if they come this fast. */
#define QUICK_REPLY_NS (20 * NS_PER_MS)
#define LONG_POLL_NS NS_PER_SECOND
#define SLOWEST_TICK_NS (2 * NS_PER_SECOND) /* of an event loop that only has timers */
#define LATE_FACTOR 8
#define RARE_TURNS_FACTOR 4
#define LONG_TURN_FACTOR 4
/* An event loop serves nobody else meanwhile, so a turn this long is a stall however common it is.
 */
#define BLOCKED_LOOP_NS (100 * NS_PER_MS)

static bool is_chosen(enum wait_reason reason)
{
	return !(STALL_REASONS >> reason & 1);
}

/* Of all the time that the thread has chosen to wait. */
static double share_of(const struct thread *thread, const struct usage *usage)
{
	double total_ns = 0;

	for (int i = 0; i < SITES_PER_THREAD; i++)
		total_ns += is_chosen(thread->usages[i].reason) ? thread->usages[i].time_ns : 0;
	return total_ns > 0 ? usage->time_ns / total_ns : 1;
}

/* How many threads are at a site on average, going by the clock of one that mostly waits. */
static double threads_at(const struct site *site, const struct thread *thread)
{
	double waited_ns = 0;

	for (int i = 0; i < SITES_PER_THREAD; i++)
		waited_ns += thread->usages[i].time_ns;
	return waited_ns > 0 ? site->time_ns / waited_ns : 0;
}

static double mean_ns(const struct site *site)
{
	return site->visits >= 1 ? site->time_ns / site->visits : INFINITY;
}

static bool may_be_home(const struct usage *usage)
{
	return usage->is_idle && usage->time_ns >= MIN_HOME_NS && is_chosen(usage->reason) &&
	       !(usage->site & SITE_AWAITS_REPLY) && usage->reason != REASON_SLEEP &&
	       usage->reason != REASON_OTHER;
}

/* Whether waits at `site` look like delays of the requests that arrive at `home`. */
static bool is_detour_from(const struct behaviour *behaviour, const struct usage *home,
			   const struct usage *usage, const struct site *site)
{
	const struct site *at_home = site_find(behaviour, home->site);

	if (!at_home || home == usage || !may_be_home(home))
		return false;

	/* An event loop's timers are work too, but far weaker evidence than being woken. */
	bool ticks = home->reason == REASON_POLL && mean_ns(at_home) < SLOWEST_TICK_NS;
	double timeouts = ticks ? at_home->visits - at_home->woken : 0;
	double arrivals = at_home->woken + timeouts / 4;

	if (usage->reason == REASON_SLEEP && at_home->woken >= MAX(MIN_ARRIVALS, site->visits / 4))
		return true;
	return arrivals >= MAX(MIN_ARRIVALS, 2 * site->visits);
}

static bool is_detour(const struct behaviour *behaviour, const struct thread *thread,
		      const struct usage *usage, const struct site *site)
{
	double n_threads = threads_at(site, thread);
	bool has_home = false;

	/* Where a pool's threads take turns to wait for work, one of them is always there. */
	if (usage->reason != REASON_SLEEP && n_threads > 0.7 && n_threads < 1.4)
		return false;
	for (const struct usage *home = thread->usages; home < thread->usages + SITES_PER_THREAD;
	     home++) {
		if (!is_detour_from(behaviour, home, usage, site))
			continue;
		/* It is the same home at another depth, as after a JIT compilation. */
		if (usage->function && home->function == usage->function &&
		    home->reason == usage->reason)
			return false;
		has_home = true;
	}
	return has_home;
}

/*
 * Whether a thread that waits for replies at `site` is a client. A subscriber or a long poll also
 * sends and then waits, but it does little else.
 */
static bool has_other_business(const struct behaviour *behaviour, const struct thread *thread,
			       const struct usage *usage, const struct site *site)
{
	if (mean_ns(site) >= LONG_POLL_NS)
		return share_of(thread, usage) < 0.5;
	for (const struct usage *other = thread->usages; other < thread->usages + SITES_PER_THREAD;
	     other++) {
		const struct site *there =
			other == usage ? NULL : site_find(behaviour, other->site);

		if (there && may_be_home(other) && there->woken >= MIN_ARRIVALS)
			return true;
		/* It paces its requests. */
		if (there && other->reason == REASON_SLEEP &&
		    there->visits >= MAX(MIN_ARRIVALS, site->visits / 2))
			return true;
	}
	return share_of(thread, usage) < 0.5;
}

/* As in a server that starts a thread for each request, where no thread has a home. */
static bool has_passing_threads(const struct site *site)
{
	return site->threads >= MAX(MIN_ARRIVALS, site->visits / 4) && mean_ns(site) < LONG_POLL_NS;
}

bool behaviour_is_idle(struct behaviour *behaviour, const struct wait_place *place)
{
	struct thread *thread = thread_use(behaviour, place);
	struct usage *usage = usage_use(thread, place);
	const struct site *site = site_use(behaviour, place->site);
	double share = share_of(thread, usage);

	if (place->site & SITE_AWAITS_REPLY)
		return mean_ns(site) >= QUICK_REPLY_NS && !has_passing_threads(site) &&
		       !has_other_business(behaviour, thread, usage, site);
	if (place->reason == REASON_POLL || place->reason == REASON_OTHER)
		return true;

	/* A clear detour stays one as it gets worse, until the thread does little else. */
	usage->is_detour &= share < 0.9;
	if (usage->is_detour || share >= 0.5 || !is_detour(behaviour, thread, usage, site))
		return !usage->is_detour;
	usage->is_detour = share < 0.25;
	return false;
}

bool behaviour_is_late(struct behaviour *behaviour, const struct wait_place *place,
		       int64_t length_ns)
{
	if (!(place->site & SITE_AWAITS_REPLY))
		return true;

	struct thread *thread = thread_use(behaviour, place);
	const struct site *site = site_use(behaviour, place->site);

	/* For a consumer of a busy queue, the usual gaps between messages are no stalls. */
	return length_ns >= LATE_FACTOR * mean_ns(site) ||
	       has_other_business(behaviour, thread, usage_use(thread, place), site);
}

bool behaviour_is_unusual_turn(struct behaviour *behaviour, const struct wait_place *home,
			       int64_t length_ns)
{
	const struct site *site = site_use(behaviour, home->site);

	/* The first of a thread that serves requests gets the benefit of the doubt. */
	return (site->is_poll && length_ns >= BLOCKED_LOOP_NS) ||
	       (site->slow_turns - (site->woken > 0)) * RARE_TURNS_FACTOR <= site->visits ||
	       length_ns * site->slow_turns >= LONG_TURN_FACTOR * site->slow_ns;
}

void behaviour_add_receiver(struct behaviour *behaviour, const struct wait_place *place)
{
	usage_use(thread_use(behaviour, place), place);

	struct site *entry = site_use(behaviour, function_key(place));
	const struct site *former = site_find(behaviour, entry->receiver);
	const struct site *site = site_find(behaviour, place->site);

	if (!former || (site && site->time_ns > former->time_ns))
		entry->receiver = place->site;
}

bool behaviour_is_follower(struct behaviour *behaviour, const struct wait_place *place)
{
	const struct site *entry = site_find(behaviour, function_key(place));
	const struct site *leader = entry ? site_find(behaviour, entry->receiver) : NULL;
	const struct site *queue = site_find(behaviour, place->site);

	if (!leader || !queue || leader == queue)
		return false;

	double leaders = threads_at(leader, thread_use(behaviour, place));

	/* Each job is one wait at either site, and about one thread at a time is the leader. */
	return queue->visits >= leader->visits / 2 && queue->time_ns >= leader->time_ns / 2 &&
	       leaders >= 1.0 / 3 && leaders <= 3;
}

static bool is_recent(const struct behaviour *behaviour, int64_t time_ns)
{
	return time_ns && behaviour->now_ns - time_ns < SUSPICION_NS;
}

unsigned int behaviour_add_verdict(struct behaviour *behaviour, const struct wait_place *place,
				   const struct wait_verdict *verdict)
{
	struct site *site = site_use(behaviour, place->site);

	usage_use(thread_use(behaviour, place), place)->is_idle = verdict->is_idle;
	*(verdict->is_idle ? &site->idle_ns : &site->active_ns) = behaviour->now_ns;
	if (verdict->reason == REASON_LOCK)
		site->lock_ns = behaviour->now_ns;
	else if (!verdict->lacks_frames)
		site->not_lock_ns = behaviour->now_ns;
	site->shares_site |= verdict->rule->shares_site;

	bool idle = is_recent(behaviour, site->idle_ns);
	unsigned int flags = SITE_KNOWN | (idle ? SITE_HOME : 0);

	if (site->shares_site)
		flags |= SITE_SHARED;
	if (idle && is_recent(behaviour, site->active_ns))
		flags |= SITE_MIXED;
	if (is_recent(behaviour, site->lock_ns) && !is_recent(behaviour, site->not_lock_ns))
		flags |= SITE_LOCK;
	else if (verdict->reason == REASON_PARK && !is_recent(behaviour, site->lock_ns))
		flags |= SITE_NOT_LOCK;
	if (is_recent(behaviour, site->varied_ns))
		flags |= SITE_VARIED;
	else if (site->n_equal_stacks >= UNIFORM_STACKS)
		flags |= SITE_UNIFORM;
	return flags;
}
