/* What behaviour.h remembers of each thread and site. Only its own three files include this. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/sources/offcpu/verdicts/behaviour.h"

#define SITES_PER_THREAD 8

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
	bool has_reason;
	uint8_t reason; /* the first that the probes gave, which no verdict can have changed */
	/* When each last happened, or 0. */
	int64_t varied_ns, idle_ns, active_ns, lock_ns, not_lock_ns;
};

/* One thread's use of one site. */
struct usage {
	uint32_t site; /* 0 for a free entry */
	uint8_t reason;
	bool is_idle, is_detour;
	float time_ns;
	uint32_t function; /* the low bits of its place's */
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

/* Above all fingerprints, which have 32 bits. */
static inline uint64_t program_key(const struct wait_place *place)
{
	return hash_mix(place->program, place->reason) | UINT64_C(1) << 63;
}

static inline uint64_t function_key(const struct wait_place *place)
{
	return hash_mix(place->program, place->function) | UINT64_C(1) << 63;
}

/* NULL if it is not known. */
struct site *site_find(const struct behaviour *behaviour, uint64_t key);

/* These find or make an entry, and fade its totals up to the present. */
struct site *site_use(struct behaviour *behaviour, uint64_t key);
struct thread *thread_use(struct behaviour *behaviour, const struct wait_place *place);
struct usage *usage_use(struct thread *thread, const struct wait_place *place);
