#include "exporter/sources/offcpu/coroutines/site_verdict.h"

#define MIN_BRIEF_LIVES 8

static uint32_t n_repeats(const struct site_habits *habits)
{
	return habits->sequels[SEQUEL_SAME_CALL] + habits->sequels[SEQUEL_SAME_SITE];
}

static uint32_t n_departures(const struct site_habits *habits)
{
	return habits->sequels[SEQUEL_ELSEWHERE] + habits->sequels[SEQUEL_EXITED];
}

/*
 * A coroutine that keeps coming back is at home. In a request that must be the same request, as for
 * a stream of events, and nearly always, since a request may well make several like calls.
 */
static bool is_loop(const struct coroutine_meaning *meaning, const struct site_habits *habits)
{
	if (meaning->is_in_request)
		return habits->sequels[SEQUEL_SAME_CALL] * 8 >
		       (n_repeats(habits) + n_departures(habits)) * 7;
	return n_repeats(habits) > n_departures(habits);
}

/* Whether it was started for one job, and the likes of it mostly finish at once. */
static bool is_straggler(const struct site_habits *habits)
{
	return habits->n_brief_lives >= MAX(MIN_BRIEF_LIVES, 2 * habits->n_ended) &&
	       habits->sequels[SEQUEL_EXITED] >=
		       n_repeats(habits) + habits->sequels[SEQUEL_ELSEWHERE];
}

enum site_verdict site_verdict_decide(const struct coroutine_meaning *meaning, enum wait_role role,
				      enum socket_side side, const struct site_habits *habits)
{
	bool serves = meaning->is_in_request || habits->reads_requests || is_straggler(habits);

	if (role == ROLE_LOCK || role == ROLE_IDLE)
		return role == ROLE_LOCK ? SITE_IS_ACTIVE : SITE_IS_IDLE;
	if (STALL_REASONS >> meaning->reason & 1)
		return SITE_IS_ACTIVE;
	if (meaning->is_idle)
		return SITE_IS_IDLE;
	if (role == ROLE_WORK || (meaning->is_in_request && meaning->awaits_reply))
		return SITE_IS_ACTIVE;
	if (side == SOCKET_ACCEPTED || is_loop(meaning, habits) ||
	    habits->n_long_polls * 2 > habits->n_ended)
		return SITE_IS_IDLE;
	if (!serves && !meaning->awaits_reply && side != SOCKET_DIALED)
		return SITE_IS_IDLE;
	if (!n_departures(habits) && !(meaning->is_in_request && n_repeats(habits)))
		return SITE_IS_UNDECIDED;
	return SITE_IS_ACTIVE;
}
