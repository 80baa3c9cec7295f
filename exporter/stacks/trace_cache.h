/* The stacks that the probes have sent, by the ids under which they count them. */
#pragma once

#include "exporter/stacks/trace.h"

struct trace_cache;

struct trace_cache *trace_cache_new(struct control *control);
void trace_cache_free(struct trace_cache *traces);

/* Returns the new trace, borrowed, or NULL if it was known already or there is no room. */
struct trace *trace_cache_add(struct trace_cache *traces, const struct record_stack *record,
			      int64_t now_ns);

/* Returns it borrowed, or NULL, and marks it and its files as in use. */
struct trace *trace_cache_use(struct trace_cache *traces, const struct stack_id *id,
			      int64_t now_ns);

/* Has the JIT stacks that got their names share one trace with each that has the same. */
void trace_cache_merge(struct trace_cache *traces);

/* Call it once the counts up to `swapped_ns` have been drained, and marked as used at `now_ns`. */
void trace_cache_sweep(struct trace_cache *traces, int64_t swapped_ns, int64_t now_ns);
