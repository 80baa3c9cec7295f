/*
 * Adds the waits of coroutines to off-CPU time. It finds their processes in the probes' samples, so
 * it reads only targets, and does nothing until some sampled file has coroutines. All of this
 * belongs to the recorder's thread.
 */
#pragma once

#include "exporter/sources/offcpu/causes/blame_counter.h"
#include "exporter/sources/offcpu/verdicts/rules.h"
#include "exporter/sources/source.h"

/* What these point to must outlive the result of coroutine_waits_new(). */
struct coroutine_tools {
	struct stacks *stacks;
	struct rules *rules;
	struct blame_counter *blame_counter;
	unsigned int type_id;	/* of off-CPU time */
	const char *blame_type; /* as in a sample */
	const char *procfs;

	/* Adds active time to the metrics, and the waits with these int64_t lengths, if any. */
	void (*count)(void *context, uint64_t cgroup_id, enum wait_reason reason, uint64_t time_ns,
		      const GArray *lengths_ns);
	void *context;
};

struct coroutine_waits;

struct coroutine_waits *coroutine_waits_new(const struct coroutine_tools *tools);
void coroutine_waits_free(struct coroutine_waits *waits);

/* As a source's `progress`, `before_cut` and `digest`. */
void coroutine_waits_progress(struct coroutine_waits *waits, int64_t now_ns);
void coroutine_waits_cut(struct coroutine_waits *waits, const struct cut *cut);
void coroutine_waits_digest(struct coroutine_waits *waits, const struct digest *digest);

/* Moves the blame that the last digest made to `samples`. */
void coroutine_waits_take_blame(struct coroutine_waits *waits, GArray *samples);
