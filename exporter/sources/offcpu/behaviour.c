#include "exporter/sources/offcpu/behaviour.h"

#include <math.h>

#include "exporter/base/clock.h"

#define HALF_LIFE_NS (300 * NS_PER_SECOND)
/* A live thread has time to report in every window, unless it never leaves its CPU. */
#define FORGET_NS (120 * NS_PER_SECOND)
#define MAX_THREADS 131072
#define MAX_SITES 65536
#define SITES_PER_THREAD 8

/* A home is driven by requests once it has been woken so often. */
#define MIN_ARRIVALS 8
/* A thread that does little but wait for replies is a busy client if they come this fast. */
#define QUICK_REPLY_NS (20 * NS_PER_MS)
#define LATE_FACTOR 8
#define RARE_TURNS_FACTOR 4
#define LONG_TURN_FACTOR 4
/* An event loop serves nobody else meanwhile, so a turn this long is a stall however common it is.
 */
#define BLOCKED_LOOP_NS (100 * NS_PER_MS)

/* So many equal stacks in a row show that all of a site's threads wait in the same one. */
#define UNIFORM_STACKS 16
/* For how long a site stays under watch after it has shown two stacks or two verdicts. */
#define SUSPICION_NS (600 * NS_PER_SECOND)

/* A stack that stands for other waits. */
struct example {
	struct stack *stack;
	int64_t chosen_ns;
	uint64_t weight; /* of all that were offered at that time */
};

struct site {
	int64_t seen_ns;
	double time_ns, visits, woken, slow_turns, slow_ns;
	double threads;	   /* that came here for the first time */
	uint32_t receiver; /* under a function_key(): the site where that function waits for work */
	struct example example;
	unsigned int n_equal_stacks;
	bool shares_site, is_poll;
	/* When each last happened, or 0. */
	int64_t varied_ns, idle_ns, active_ns, lock_ns, not_lock_ns;
};

/* One thread's use of one site. */
struct usage {
	uint32_t site; /* 0 for a free entry */
	uint8_t reason;
	bool is_idle, is_detour;
	float time_ns;
	int64_t seen_ns;
	struct example example;
};

struct thread {
	uint32_t pid;
	uint64_t program;
	int64_t seen_ns;
	struct usage usages[SITES_PER_THREAD];
};

struct behaviour {
	int64_t now_ns, pruned_ns;
	GHashTable *threads; /* by tid */
	GHashTable *sites;   /* by fingerprint, by program_key() and by function_key() */
	GRand *random;

	/* These take the place of a thread or a site for which there is no room. */
	struct thread spare_thread;
	struct site spare_site;
};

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

static struct site *find_site(const struct behaviour *behaviour, uint64_t key)
{
	return g_hash_table_lookup(behaviour->sites, GSIZE_TO_POINTER(key));
}

static struct site *use_site(struct behaviour *behaviour, uint64_t key)
{
	struct site *site = find_site(behaviour, key);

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

/* Above all fingerprints, which have 32 bits. */
static uint64_t program_key(const struct wait_place *place)
{
	return hash_mix(place->program, place->reason) | UINT64_C(1) << 63;
}

static uint64_t function_key(const struct wait_place *place, const char *function)
{
	return hash_mix(place->program, text_hash(function)) | UINT64_C(1) << 63;
}

static struct thread *use_thread(struct behaviour *behaviour, const struct wait_place *place)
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
static struct usage *use_usage(struct thread *thread, const struct wait_place *place)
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
	found->seen_ns = thread->seen_ns;
	return found;
}

uint32_t behaviour_likely_site(const struct behaviour *behaviour, uint32_t site)
{
	const struct site *plain = find_site(behaviour, site);
	const struct site *reply = find_site(behaviour, site | SITE_AWAITS_REPLY);

	return reply && reply->visits > (plain ? 4 * plain->visits : 0) ? site | SITE_AWAITS_REPLY :
									  site;
}

void behaviour_add_visits(struct behaviour *behaviour, const struct wait_place *place,
			  struct visits visits)
{
	struct site *site = use_site(behaviour, place->site);

	site->time_ns += visits.time_ns;
	site->visits += visits.count;
	site->woken += visits.woken;
	site->slow_turns += visits.slow_turns;
	site->slow_ns += visits.slow_ns;
	site->is_poll |= place->reason == REASON_POLL;
	if (!visits.time_ns)
		return;

	struct usage *usage = use_usage(use_thread(behaviour, place), place);

	site->threads += !usage->time_ns;
	usage->time_ns += visits.time_ns;
}

static bool is_whole(const struct stack *stack)
{
	return !g_str_equal(stack->frames[stack->n_frames - 1]->kind, FRAME_KIND_MARKER);
}

/* The kernel's part differs with how the stack was taken, and tells nothing about the caller. */
static bool have_same_user_frames(const struct stack *a, const struct stack *b)
{
	for (uint32_t i = a->n_frames, j = b->n_frames; a != b && i > 0 && j > 0; i--, j--) {
		if (g_str_equal(a->frames[i - 1]->kind, FRAME_KIND_KERNEL))
			return g_str_equal(b->frames[j - 1]->kind, FRAME_KIND_KERNEL);
		if (!frame_equal(a->frames[i - 1], b->frames[j - 1]))
			return false;
	}
	return true;
}

static bool differs(const struct example *example, const struct stack *stack)
{
	return example->stack && is_whole(example->stack) && is_whole(stack) &&
	       !have_same_user_frames(example->stack, stack);
}

/* Weighted reservoir sampling. A broken stack never replaces a whole one. */
static void offer(struct behaviour *behaviour, struct example *example, struct stack *stack,
		  uint64_t weight)
{
	bool had_whole = example->stack && is_whole(example->stack);

	if (had_whole && !is_whole(stack))
		return;
	if (example->chosen_ns != behaviour->now_ns || !had_whole)
		example->weight = 0;
	example->chosen_ns = behaviour->now_ns;
	example->weight += weight;
	if (g_rand_double(behaviour->random) * example->weight > weight)
		return;
	stack_ref(stack);
	stack_unref(example->stack);
	example->stack = stack;
}

void behaviour_add_stack(struct behaviour *behaviour, const struct wait_place *place,
			 struct stack *stack, uint64_t weight)
{
	struct usage *usage = use_usage(use_thread(behaviour, place), place);
	struct site *site = use_site(behaviour, place->site);

	if (differs(&usage->example, stack))
		site->varied_ns = behaviour->now_ns;
	site->n_equal_stacks =
		differs(&site->example, stack) ? 0 : site->n_equal_stacks + is_whole(stack);
	offer(behaviour, &usage->example, stack, weight);
	offer(behaviour, &site->example, stack, weight);
	offer(behaviour, &use_site(behaviour, program_key(place))->example, stack, weight);
}

static struct stack *site_stack(const struct behaviour *behaviour, uint64_t key)
{
	const struct site *site = find_site(behaviour, key);

	return site ? site->example.stack : NULL;
}

/* A thread that has been woken waits for a CPU in the stack in which it was blocked. */
static struct stack *stack_at_wakeup(const struct behaviour *behaviour, const struct thread *thread)
{
	const struct usage *longest = thread->usages;

	for (const struct usage *usage = longest; usage < thread->usages + SITES_PER_THREAD;
	     usage++)
		if (usage->time_ns > longest->time_ns)
			longest = usage;
	return longest->example.stack ?: site_stack(behaviour, longest->site);
}

struct stack *behaviour_stack(struct behaviour *behaviour, const struct wait_place *place)
{
	struct thread *thread = use_thread(behaviour, place);
	struct stack *own = use_usage(thread, place)->example.stack;
	const struct site *site = find_site(behaviour, place->site);

	if (site && site->n_equal_stacks >= UNIFORM_STACKS && !(own && is_whole(own)))
		return site->example.stack;
	if (own || (place->reason != REASON_RUNQUEUE && place->reason != REASON_THROTTLED))
		return own ?: site_stack(behaviour, place->site);
	/* These sites are one for each process, and a short-lived one may have got no stack. */
	return stack_at_wakeup(behaviour, thread)	  ?:
		       site_stack(behaviour, place->site) ?:
							    site_stack(behaviour, program_key(place));
}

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

static double mean_ns(const struct site *site)
{
	return site->visits >= 1 ? site->time_ns / site->visits : INFINITY;
}

/* Whether waits at `site` look like delays of the requests that arrive at `home`. */
static bool is_detour_from(const struct behaviour *behaviour, const struct usage *home,
			   const struct usage *usage, const struct site *site)
{
	const struct site *at_home = find_site(behaviour, home->site);

	if (!at_home || home == usage || !home->is_idle || !is_chosen(home->reason) ||
	    home->site & SITE_AWAITS_REPLY || home->reason == REASON_SLEEP ||
	    home->reason == REASON_OTHER)
		return false;

	/* An event loop's timers are work too, but far weaker evidence than being woken. */
	double timeouts = home->reason == REASON_POLL ? at_home->visits - at_home->woken : 0;
	double arrivals = at_home->woken + timeouts / 4;

	if (usage->reason == REASON_SLEEP && at_home->woken >= MAX(MIN_ARRIVALS, site->visits / 4))
		return true;
	return arrivals >= MAX(MIN_ARRIVALS, 2 * site->visits);
}

/* As in a server that starts a thread for each request, where no thread has a home. */
static bool has_passing_threads(const struct site *site)
{
	return site->threads >= MAX(MIN_ARRIVALS, site->visits / 4) &&
	       mean_ns(site) < NS_PER_SECOND;
}

bool behaviour_is_idle(struct behaviour *behaviour, const struct wait_place *place)
{
	struct thread *thread = use_thread(behaviour, place);
	struct usage *usage = use_usage(thread, place);
	const struct site *site = use_site(behaviour, place->site);
	double share = share_of(thread, usage);

	/* A subscriber or a long poll also sends, and then waits: but it does little else. */
	if (place->site & SITE_AWAITS_REPLY)
		return share >= 0.5 && mean_ns(site) >= QUICK_REPLY_NS &&
		       !has_passing_threads(site);
	if (place->reason == REASON_POLL || place->reason == REASON_OTHER)
		return true;

	/* Once a detour, it stays one while it gets worse, until it is nearly all that there is. */
	usage->is_detour &= share < 0.9;
	for (int i = 0; !usage->is_detour && share < 0.5 && i < SITES_PER_THREAD; i++)
		usage->is_detour = is_detour_from(behaviour, &thread->usages[i], usage, site);
	return !usage->is_detour;
}

bool behaviour_is_late(struct behaviour *behaviour, const struct wait_place *place,
		       int64_t length_ns)
{
	struct thread *thread = use_thread(behaviour, place);

	/* For a consumer of a busy queue, the usual gaps between messages are no stalls. */
	if (!(place->site & SITE_AWAITS_REPLY) || share_of(thread, use_usage(thread, place)) < 0.5)
		return true;
	return length_ns >= LATE_FACTOR * mean_ns(use_site(behaviour, place->site));
}

bool behaviour_is_unusual_turn(struct behaviour *behaviour, const struct wait_place *home,
			       int64_t length_ns)
{
	const struct site *site = use_site(behaviour, home->site);

	/* The first of a thread that serves requests gets the benefit of the doubt. */
	return (site->is_poll && length_ns >= BLOCKED_LOOP_NS) ||
	       (site->slow_turns - (site->woken > 0)) * RARE_TURNS_FACTOR <= site->visits ||
	       length_ns * site->slow_turns >= LONG_TURN_FACTOR * site->slow_ns;
}

void behaviour_add_receiver(struct behaviour *behaviour, const struct wait_place *place,
			    const char *function)
{
	struct site *entry = use_site(behaviour, function_key(place, function));
	const struct site *former = find_site(behaviour, entry->receiver);
	const struct site *site = find_site(behaviour, place->site);

	if (!former || (site && site->time_ns > former->time_ns))
		entry->receiver = place->site;
}

bool behaviour_is_follower(struct behaviour *behaviour, const struct wait_place *place,
			   const char *function)
{
	const struct site *entry = find_site(behaviour, function_key(place, function));
	const struct site *leader = entry ? find_site(behaviour, entry->receiver) : NULL;
	const struct site *queue = find_site(behaviour, place->site);

	if (!leader || !queue || leader == queue)
		return false;

	const struct thread *thread = use_thread(behaviour, place);
	double waited_ns = 0;

	for (int i = 0; i < SITES_PER_THREAD; i++)
		waited_ns += thread->usages[i].time_ns;

	/* Each job is one wait at either site, and about one thread at a time is the leader. */
	return queue->visits >= leader->visits / 2 && queue->time_ns >= leader->time_ns / 2 &&
	       leader->time_ns >= waited_ns / 3 && leader->time_ns <= 3 * waited_ns;
}

static bool is_recent(const struct behaviour *behaviour, int64_t time_ns)
{
	return time_ns && behaviour->now_ns - time_ns < SUSPICION_NS;
}

unsigned int behaviour_add_verdict(struct behaviour *behaviour, const struct wait_place *place,
				   const struct wait_verdict *verdict)
{
	struct site *site = use_site(behaviour, place->site);

	use_usage(use_thread(behaviour, place), place)->is_idle = verdict->is_idle;
	*(verdict->is_idle ? &site->idle_ns : &site->active_ns) = behaviour->now_ns;
	*(verdict->reason == REASON_LOCK ? &site->lock_ns : &site->not_lock_ns) = behaviour->now_ns;
	site->shares_site |= verdict->rule->shares_site;

	bool idle = is_recent(behaviour, site->idle_ns);
	unsigned int flags = SITE_KNOWN | (idle ? SITE_HOME : 0);

	if (site->shares_site)
		flags |= SITE_SHARED;
	if (idle && is_recent(behaviour, site->active_ns))
		flags |= SITE_MIXED;
	if (!is_recent(behaviour, site->not_lock_ns))
		flags |= SITE_LOCK;
	else if (verdict->reason == REASON_PARK && !is_recent(behaviour, site->lock_ns))
		flags |= SITE_NOT_LOCK;
	if (is_recent(behaviour, site->varied_ns))
		flags |= SITE_VARIED;
	else if (site->n_equal_stacks >= UNIFORM_STACKS)
		flags |= SITE_UNIFORM;
	return flags;
}
