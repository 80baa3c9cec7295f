/* What changed between a range and its base. */
#pragma once

#include "exporter/model/span.h"

enum finding_kind {
	FINDING_CPU,  /* a function takes more */
	FINDING_LOAD, /* more work of the same kind */
	FINDING_NEW,
	FINDING_BUILD,
	FINDING_IPC,
	FINDING_BUSY,
	FINDING_CORE,
	FINDING_STEAL,
	FINDING_PRESSURE, /* on memory, somewhere on the host */
	/* These are waits of the victim's threads. */
	FINDING_LOCK,
	FINDING_QUEUE, /* for another thread of its own, as for a pool */
	FINDING_GC,
	FINDING_QUOTA,
	FINDING_NEIGHBOUR,
	FINDING_RUNQUEUE, /* behind its own threads, or nobody in particular */
	FINDING_DISK,
	FINDING_MEMORY,
	FINDING_DOWNSTREAM,
	FINDING_SLEEP,
	FINDING_WAIT, /* for something that is not known */
	/* These two cost memory, and no time. */
	FINDING_GROWTH,
	FINDING_OOM,
	FINDING_KINDS,
};

/* The processes of one name in one cgroup. */
struct service {
	const char *cgroup, *comm;
	const char *pod_namespace, *pod, *container; /* or NULL */
	bool has_moved; /* it stands for a namesake too, whose cgroup has gone, as after a rollout
			 */
};

/* A steady rise in a service's anonymous memory. */
struct rise {
	struct span span; /* empty if there is none */
	double from_bytes, to_bytes;
};

static inline double rise_bytes(struct rise rise)
{
	return rise.to_bytes - rise.from_bytes;
}

/* Whatever is not known is NULL or 0. The explanation owns all that it points to. */
struct finding {
	enum finding_kind kind;
	/* In the range, and in as long a stretch of the base. */
	double seconds, base_seconds;
	double lost_seconds; /* the largest growth among it and its echoes */

	const struct service *victim;
	const char *reason, *detail; /* of its waits */
	const char *victim_function;

	const struct service *cause;
	const char *function; /* the innermost of the program's own that has most of the growth */
	const char *caller;   /* under which that grew */
	GPtrArray *path;      /* all the functions that have most of the growth */
	GPtrArray *relays;    /* the services that its longest stall led through, on the way to its
				 root */
	bool is_relayed;      /* its cause is one of another finding's relays */
	bool is_blamed;	      /* type=blame has the cause's stacks */
	bool is_on_cpu;	      /* it is of slow turns or pauses, so type=cpu has its stacks */

	const char *peer, *device, *core;
	const char *file; /* whose build is new */
	double traffic;	  /* how many times as often the victim was woken for work */
	double ipc, base_ipc;
	struct rise rise;
	uint64_t n_kills;
	int64_t killed_ns; /* the start of the window of the last kill */
	GPtrArray *echoes; /* the findings that have the same root, the largest first */
};

static inline bool finding_is_of_memory(const struct finding *finding)
{
	return finding->kind >= FINDING_GROWTH;
}

static inline double finding_growth(const struct finding *finding)
{
	return MAX(finding->seconds - finding->base_seconds, 0);
}

/* Folds each finding that is an echo of another into it, and puts the largest loss first. */
void findings_fold_echoes(GPtrArray *findings);
