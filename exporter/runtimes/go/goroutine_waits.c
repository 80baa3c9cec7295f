/*
 * A wait is tracked if its site may be in the middle of work, and then its time counts. It is timed
 * once we are sure that it has lasted: we have seen it twice, or it has noted its own start.
 *
 * Two readings are of one wait if their marks are equal. The count of stops has only 8 bits, so a
 * goroutine that stops very often needs a third reading, and its stack must be the same too.
 */
#include "exporter/runtimes/go/goroutine_waits.h"

#include "exporter/runtimes/go/go_holders.h"
#include "exporter/runtimes/go/goroutine_ids.h"
#include "exporter/runtimes/go/goroutine_stack.h"
#include "exporter/runtimes/go/goroutine_table.h"

#define MIN_TIMED_NS (10 * NS_PER_MS)
#define MIN_SEARCHED_NS (100 * NS_PER_MS) /* the age from which we look for a lock's holder */
#define MANY_STOPS 32
/* Until a site has a verdict, all of a program's idle goroutines may be arriving there. */
#define MAX_TRACKED_AT_NEW_SITE 64
/* So many of a look's stacks are kept for sites that are new, and for waits that last. */
#define RESERVED_STACKS 56

/* A mutex can wake a waiter in vain, whose wait then began before our last reading. */
#define MAX_STAMP_LEAD_NS NS_PER_SECOND
/* Follow-ups come at intervals of this part of a wait's age, until the looks are as frequent. */
#define FOLLOW_UP_DIVISOR 4
#define MIN_FOLLOW_UP_NS (25 * NS_PER_MS)

struct tracked_wait {
	struct sighting sighting;
	uint64_t stack_top; /* the collector can move a stack, which changes its hash */
	int64_t first_ns, last_ns;
	int64_t gap_before_ns; /* it began at most this long before `first_ns`; 0 if exactly then */
	unsigned int n_readings;

	GList *handle; /* in the log, once it is timed */
	struct timed_wait timed;
	bool has_searched;
	struct go_holders holders;
};

static uint32_t *tracked_at_root(struct go_process *process, uint64_t semaphore)
{
	return &process->n_tracked_at[(semaphore >> 3) % SEMAPHORE_ROOTS];
}

static void set_sighting(struct go_process *process, struct tracked_wait *wait,
			 struct sighting sighting)
{
	if (wait->sighting.site)
		wait_log_leave(process->log, wait->sighting.site);
	if (wait->sighting.semaphore)
		--*tracked_at_root(process, wait->sighting.semaphore);
	wait->sighting = sighting;
	if (sighting.site)
		wait_log_enter(process->log, sighting.site);
	if (sighting.semaphore)
		++*tracked_at_root(process, sighting.semaphore);
}

/* Returns the count of stacks to draw on, for a goroutine that looks like one at that site. */
static unsigned int *stack_budget(struct go_process *process, const struct wait_site *site)
{
	enum site_verdict verdict = site ? wait_site_verdict(site) : SITE_IS_NEW;

	if (verdict == SITE_IS_IDLE)
		return &process->n_idle_stacks;
	return verdict == SITE_IS_ACTIVE ? &process->n_busy_stacks : &process->n_stacks;
}

/* Beyond the look's budget, a goroutine takes the site of the last one that looked like it. */
static struct sighting find_site(struct go_process *process, const struct goroutine_view *view)
{
	gpointer key = GSIZE_TO_POINTER(((uint64_t)view->wait_reason << 56 |
					 (uint64_t)view->mark.depth << 32 | view->kind) *
					0x9e3779b97f4a7c15);
	struct sighting *like = g_hash_table_lookup(process->like_sightings, key);
	unsigned int *budget = stack_budget(process, like ? like->site : NULL);
	struct sighting sighting = {};

	if (*budget > (like && budget == &process->n_stacks ? RESERVED_STACKS : 0)) {
		--*budget;
		sighting = goroutine_stack_read(process, view);
	}
	if (!sighting.site && like)
		return (struct sighting){ like->site, .is_at_mutex = like->is_at_mutex,
					  .semaphore = like->semaphore };
	if (like)
		*like = sighting;
	else if (sighting.site && wait_log_reserve(process->log, sizeof(sighting)))
		g_hash_table_insert(process->like_sightings, key,
				    g_memdup2(&sighting, sizeof(sighting)));
	return sighting;
}

static int64_t follow_up_interval_ns(const struct tracked_wait *wait)
{
	return MAX((wait->last_ns - wait->first_ns) / FOLLOW_UP_DIVISOR, MIN_FOLLOW_UP_NS);
}

static void unfollow(struct go_process *process, const struct goroutine *goroutine)
{
	for (int i = 0; i < MAX_FOLLOWED; i++)
		if (process->followed[i] == goroutine)
			process->followed[i] = NULL;
}

/* A site shows only its longest wait, so we follow the oldest at each. Returns whether we do. */
static bool follow(struct go_process *process, struct goroutine *goroutine)
{
	struct goroutine **free_slot = NULL;

	for (int i = 0; i < MAX_FOLLOWED; i++) {
		struct goroutine **slot = &process->followed[i];

		if (!*slot) {
			free_slot = slot;
		} else if ((*slot)->site == goroutine->site) {
			free_slot =
				(*slot)->wait->first_ns > goroutine->wait->first_ns ? slot : NULL;
			break;
		}
	}
	if (free_slot)
		*free_slot = goroutine;
	return free_slot;
}

/* What we did not see of a wait is taken to be half of the gap, but less than what we did see. */
static int64_t unseen_ns(const struct tracked_wait *wait, int64_t gap_ns)
{
	return MIN(gap_ns, wait->last_ns - wait->first_ns) / 2;
}

static void time_wait(struct go_process *process, struct goroutine *goroutine)
{
	struct tracked_wait *wait = goroutine->wait;

	wait->timed.site = wait->sighting.site;
	wait->timed.start_ns = wait->first_ns - unseen_ns(wait, wait->gap_before_ns);

	bool is_followed = follow(process, goroutine);

	if (is_followed && wait->sighting.socket)
		goroutine_socket_peer(process, wait->sighting.socket, wait->timed.peer);
	if (is_followed || process->n_label_sets)
		wait->timed.ids = goroutine_ids_read(process, goroutine->address);
	process->n_label_sets -= !is_followed && process->n_label_sets;
	wait->handle = wait_log_open(process->log, &wait->timed);
}

static void untrack(struct go_process *process, struct goroutine *goroutine, bool has_ended)
{
	g_autofree struct tracked_wait *wait = g_steal_pointer(&goroutine->wait);

	if (!wait)
		return;
	if (wait->handle) {
		wait->timed.end_ns =
			wait->last_ns + unseen_ns(wait, process->look->now_ns - wait->last_ns);
		go_holders_conclude(process, &wait->holders, &wait->timed);
		wait_log_close(process->log, wait->handle, has_ended ? &wait->timed : NULL);
	}
	set_sighting(process, wait, (struct sighting){});
	unfollow(process, goroutine);
}

/* Returns whether the wait has a start of its own that is after `earliest_ns`. */
static bool take_stamp(struct tracked_wait *wait, int64_t earliest_ns)
{
	if (wait->sighting.stamp_ns <= earliest_ns)
		return false;
	wait->first_ns = MIN(wait->sighting.stamp_ns, wait->first_ns);
	wait->gap_before_ns = 0;
	return true;
}

static bool is_worth_tracking(const struct sighting *sighting)
{
	enum site_verdict verdict =
		sighting->site ? wait_site_verdict(sighting->site) : SITE_IS_IDLE;

	if (verdict == SITE_IS_IDLE)
		return false;
	return verdict == SITE_IS_ACTIVE || sighting->is_at_mutex ||
	       wait_site_n_waiting(sighting->site) < MAX_TRACKED_AT_NEW_SITE;
}

static void begin_wait(struct go_process *process, struct goroutine *goroutine,
		       const struct goroutine_view *view, struct sighting sighting,
		       int64_t previous_ns)
{
	int64_t now_ns = process->look->now_ns;

	goroutine->site = sighting.site;
	goroutine->call_hash = sighting.call_hash;
	if (!is_worth_tracking(&sighting))
		return;

	struct tracked_wait *wait = goroutine->wait = g_new0(struct tracked_wait, 1);

	wait->stack_top = view->stack_top;
	wait->first_ns = wait->last_ns = now_ns;
	/* If we had not read it for longer, something that happened since the last look led here.
	 */
	wait->gap_before_ns = now_ns - MAX(previous_ns, process->last_look_ns);
	wait->n_readings = 1;
	set_sighting(process, wait, sighting);
	if (take_stamp(wait, (previous_ns ?: process->last_look_ns) - MAX_STAMP_LEAD_NS) &&
	    now_ns - wait->first_ns >= MIN_TIMED_NS)
		time_wait(process, goroutine);
}

static bool is_same_wait(const struct tracked_wait *wait, const struct goroutine_view *view,
			 const struct sighting *now)
{
	if (!now->site || !wait->sighting.is_own)
		return now->site;
	if (now->site != wait->sighting.site)
		return false;
	if (now->is_at_mutex)
		return now->stamp_ns == wait->sighting.stamp_ns;
	return view->stack_top != wait->stack_top || now->hash == wait->sighting.hash;
}

/* The goroutine's mark has not changed. Returns false if it is in another wait all the same. */
static bool continue_wait(struct go_process *process, struct goroutine *goroutine,
			  const struct goroutine_view *view)
{
	struct tracked_wait *wait = goroutine->wait;

	if (wait_site_verdict(goroutine->site) == SITE_IS_IDLE) {
		untrack(process, goroutine, false);
		return true;
	}
	if ((!wait->handle || goroutine->pace) && process->n_stacks) {
		struct sighting now = goroutine_stack_read(process, view);

		process->n_stacks--;
		if (!is_same_wait(wait, view, &now))
			return false;
		if (!wait->sighting.is_own) {
			set_sighting(process, wait, now);
			goroutine->site = now.site;
			goroutine->call_hash = now.call_hash;
			wait->stack_top = view->stack_top;
			take_stamp(wait, wait->first_ns - wait->gap_before_ns - MAX_STAMP_LEAD_NS);
		}
	}
	wait->last_ns = process->look->now_ns;
	wait->n_readings++;
	go_holders_check(process, &wait->holders);
	if (!wait->handle && wait->sighting.is_own &&
	    (wait->n_readings > 2 || !goroutine->pace || wait->sighting.is_at_mutex))
		time_wait(process, goroutine);
	else if (!wait->handle && wait->n_readings == 2)
		follow(process, goroutine);
	return true;
}

/* A mutex can wake a waiter that then loses to a newcomer. Returns whether that has happened. */
static bool resume_wait(struct go_process *process, struct tracked_wait *wait,
			const struct sighting *now)
{
	if (wait->gap_before_ns || now->stamp_ns != wait->first_ns)
		return false;
	wait->last_ns = process->look->now_ns;
	return true;
}

static enum sequel sequel_of(const struct goroutine *goroutine, const struct goroutine_view *view,
			     const struct sighting *next)
{
	if (view->mark.goid != goroutine->mark.goid || view->mark.state == GOROUTINE_DEAD)
		return SEQUEL_EXITED;
	if (next->site != goroutine->site)
		return next->site ? SEQUEL_ELSEWHERE : SEQUEL_UNKNOWN;
	if (!next->call_hash)
		return SEQUEL_UNKNOWN;
	return next->call_hash == goroutine->call_hash ? SEQUEL_SAME_CALL : SEQUEL_SAME_SITE;
}

static uint8_t next_pace(const struct goroutine *goroutine, const struct goroutine_view *view)
{
	uint8_t n_stops = view->mark.n_stops - goroutine->mark.n_stops;

	if (view->mark.goid != goroutine->mark.goid)
		return 0;
	return goroutine->pace << 1 | (n_stops >= MANY_STOPS);
}

static void change(struct go_process *process, struct goroutine *goroutine,
		   const struct goroutine_view *view, int64_t previous_ns)
{
	struct tracked_wait *wait = goroutine->wait;
	struct sighting next = {};
	int64_t now_ns = process->look->now_ns;
	/* It takes two stacks to see a return, so a departure must count no more often than that.
	 */
	bool has_sequel = goroutine->call_hash && *stack_budget(process, goroutine->site);

	/* Only its own stack can show that a timed wait for a mutex goes on. */
	if (wait && wait->handle && wait->sighting.is_at_mutex &&
	    view->mark.state == GOROUTINE_PARKED && view->mark.depth == goroutine->mark.depth)
		next = goroutine_stack_read(process, view);
	else if (goroutine_mark_waits(view->mark))
		next = find_site(process, view);
	if (wait && resume_wait(process, wait, &next))
		return;
	if (goroutine->site)
		wait_log_note_end(process->log, goroutine->site, previous_ns - goroutine->since_ns,
				  has_sequel ? sequel_of(goroutine, view, &next) : SEQUEL_UNKNOWN);
	if (view->mark.state == GOROUTINE_DEAD && view->mark.goid != goroutine->mark.goid &&
	    now_ns - previous_ns < 2 * LOOK_INTERVAL_NS)
		wait_log_note_brief_life(process->log, view->kind);
	untrack(process, goroutine, true);
	goroutine->pace = next_pace(goroutine, view);
	goroutine->since_ns = now_ns;
	begin_wait(process, goroutine, view, next, previous_ns);
}

bool goroutine_waits_update(struct go_process *process, struct goroutine *goroutine,
			    const struct goroutine_view *view, int64_t previous_ns)
{
	bool is_same = goroutine_mark_equal(goroutine->mark, view->mark);

	if (view->mark.state == GOROUTINE_DEAD)
		goroutine->next_free = view->next_free;
	if (goroutine->mark.state == GOROUTINE_UNREAD && !process->has_listed_all) {
		goroutine->mark = view->mark;
		return !goroutine_mark_waits(view->mark);
	}
	if (is_same && (!goroutine->wait || continue_wait(process, goroutine, view)))
		return view->mark.state == GOROUTINE_RUNNING;
	change(process, goroutine, view, previous_ns);
	goroutine->mark = view->mark;
	return true;
}

void goroutine_waits_adopt(struct go_process *process, struct goroutine *goroutine)
{
	struct goroutine_view view;

	if (goroutine->site || !goroutine_mark_waits(goroutine->mark) ||
	    !goroutine_view_read(process, goroutine->address, &view) ||
	    !goroutine_mark_equal(goroutine->mark, view.mark))
		return;
	goroutine->since_ns = process->look->now_ns;
	begin_wait(process, goroutine, &view, find_site(process, &view), 0);
	if (goroutine->wait)
		goroutine_table_watch(process, goroutine);
}

uint64_t goroutine_waits_semaphore(const struct goroutine *goroutine)
{
	return goroutine->wait ? goroutine->wait->sighting.semaphore : 0;
}

static bool still_waits(struct go_process *process, struct goroutine *goroutine)
{
	struct goroutine_view view;

	if (!goroutine_view_read(process, goroutine->address, &view))
		return false;
	if (goroutine_mark_equal(goroutine->mark, view.mark))
		return continue_wait(process, goroutine, &view);
	if (!goroutine->wait->sighting.is_at_mutex || view.mark.state != GOROUTINE_PARKED)
		return false;

	struct sighting now = goroutine_stack_read(process, &view);

	if (!resume_wait(process, goroutine->wait, &now))
		return false;
	goroutine->mark = view.mark;
	return true;
}

/* Only regular looks may begin a wait, or those that come after a long one would count more. */
void goroutine_waits_follow_up(struct go_process *process)
{
	for (int i = 0; i < MAX_FOLLOWED; i++) {
		struct goroutine *goroutine = process->followed[i];

		if (goroutine && !still_waits(process, goroutine))
			untrack(process, goroutine, true);
	}
}

void goroutine_waits_find_holder(struct go_process *process)
{
	for (int i = 0; i < MAX_FOLLOWED; i++) {
		struct tracked_wait *wait =
			process->followed[i] ? process->followed[i]->wait : NULL;

		if (wait && wait->handle && wait->sighting.semaphore && !wait->has_searched &&
		    wait->last_ns - wait->first_ns >= MIN_SEARCHED_NS) {
			wait->has_searched = true;
			go_holders_find(process, &wait->sighting, &wait->holders);
			return;
		}
	}
}

int64_t goroutine_waits_next_follow_up(const struct go_process *process)
{
	int64_t due_ns = INT64_MAX;

	for (int i = 0; i < MAX_FOLLOWED; i++) {
		const struct tracked_wait *wait =
			process->followed[i] ? process->followed[i]->wait : NULL;

		if (wait && follow_up_interval_ns(wait) < LOOK_INTERVAL_NS)
			due_ns = MIN(due_ns, wait->last_ns + follow_up_interval_ns(wait));
	}
	return due_ns == INT64_MAX ? 0 : due_ns;
}
