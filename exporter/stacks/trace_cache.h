/*
 * The cache of traces (trace.h), by stack id. The probes send a stack's frames only once, and then
 * count its samples under its id. So when the cache drops a trace, it tells the probes to send that
 * stack again.
 */
#pragma once

#include "exporter/stacks/trace.h"

struct trace_cache;

struct trace_cache *trace_cache_new(struct control *control);
void trace_cache_free(struct trace_cache *cache);

/* Returns the new trace, borrowed, or NULL if it was known already or there is no room. */
struct trace *trace_cache_add(struct trace_cache *cache, const struct record_stack *record,
			      int64_t now_ns);

/* Returns the trace, borrowed, and marks it as in use. If this is NULL, its samples are lost. */
struct trace *trace_cache_use(struct trace_cache *cache, const struct stack_id *id, int64_t now_ns);

/* A JIT stack gets a new id each second. This makes those with equal symbols share one trace. */
void trace_cache_merge(struct trace_cache *cache);

/*
 * Evicts idle traces. Call it once the counts up to `swapped_ns` have been drained, and their
 * traces have been used at `now_ns`.
 */
void trace_cache_sweep(struct trace_cache *cache, int64_t swapped_ns, int64_t now_ns);
