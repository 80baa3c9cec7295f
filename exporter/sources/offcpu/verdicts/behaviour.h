/*
 * Tells idle waits from those in the middle of work, by how each thread behaves.
 *
 * A *site* is a place in a program where threads wait; the probes know it by a fingerprint. A
 * thread that serves requests keeps returning to one site, its *home*, where it waits for the next.
 * That wait is idle. From leaving home to returning is a *turn*, and a wait inside a turn delays a
 * request.
 *
 * The evidence is the probes' exact totals for each thread and site, which fade with time. Where it
 * is too thin, a wait counts as idle: a missed stall does less harm than a false one.
 */
#pragma once

#include "bpf/offcpu/offcpu.h"
#include "exporter/model/stack.h"
#include "exporter/runtimes/wait_rule.h"

/* Whose wait it is, and where. */
struct wait_place {
	uint32_t pid, tid;
	uint64_t program; /* the same for all processes of one name in one cgroup */
	uint32_t site;
	enum wait_reason reason; /* as the probes gave it */
	uint64_t function; /* a hash of the innermost of the program's own, or 0 if not known */
};

struct visits {
	uint64_t time_ns;
	uint32_t count;
	uint32_t woken;	     /* those that another thread or a device ended, and no timeout */
	uint32_t slow_turns; /* that ended at the site */
	uint64_t slow_ns;    /* their length */
};

struct behaviour;

struct behaviour *behaviour_new(void);
void behaviour_free(struct behaviour *behaviour);
DEFINE_AUTO(struct behaviour, behaviour_free)

/* Sets the time for the calls below, and forgets what has not been seen for long. */
void behaviour_advance(struct behaviour *behaviour, int64_t now_ns);

/* The site of a wait that has not ended, where the probes cannot tell whether it awaits a reply. */
uint32_t behaviour_likely_site(const struct behaviour *behaviour, uint32_t site);

/* The reason that the kernel alone would give a wait at that place. */
enum wait_reason behaviour_first_reason(struct behaviour *behaviour,
					const struct wait_place *place);

void behaviour_add_visits(struct behaviour *behaviour, const struct wait_place *place,
			  struct visits visits);

/*
 * Most waits get no stack of their own. This notes one that did, which then stands for the others
 * at that place. Of several in one slice, each has a chance in proportion to its `weight`.
 */
void behaviour_add_stack(struct behaviour *behaviour, const struct wait_place *place,
			 struct stack *stack, uint64_t weight);
/* The thread's own stack there, or else one of a thread like it, or NULL. It is borrowed. */
struct stack *behaviour_stack(struct behaviour *behaviour, const struct wait_place *place);

/*
 * The same for a wait that has no count of its own. It is NULL where another wait's could mislead:
 * at a site whose stacks vary, unless that is an event loop's home.
 */
struct stack *behaviour_usual_stack(const struct behaviour *behaviour, uint32_t pid, uint32_t tid,
				    uint32_t site);

/* For a wait that the thread chose, and that no rule decides. */
bool behaviour_is_idle(struct behaviour *behaviour, const struct wait_place *place);
/* Whether a wait that is not idle is long enough, for its place, to be a stall. */
bool behaviour_is_late(struct behaviour *behaviour, const struct wait_place *place,
		       int64_t length_ns);
/* Whether a slow turn stands out among those that end at its home. */
bool behaviour_is_unusual_turn(struct behaviour *behaviour, const struct wait_place *home,
			       int64_t length_ns);

/*
 * In some pools one idle thread waits for work while it holds a mutex, and the others queue on that
 * mutex: the leader and its followers. The first notes a place where a function may wait for work.
 * The second tells whether a wait for a mutex in that same function is a follower's.
 */
void behaviour_add_receiver(struct behaviour *behaviour, const struct wait_place *place);
bool behaviour_is_follower(struct behaviour *behaviour, const struct wait_place *place);

/* What was finally decided for a wait. */
struct wait_verdict {
	enum wait_reason reason;
	bool is_idle;
	const struct wait_rule *rule;
	bool lacks_frames; /* its stack is not whole, so it may be a lock all the same */
};

/* Takes note of it, and returns the SITE_ flags that the probes should now have for the site. */
unsigned int behaviour_add_verdict(struct behaviour *behaviour, const struct wait_place *place,
				   const struct wait_verdict *verdict);
