/* The stacks that the probes have sent, by the ids under which they count them. */
#pragma once

#include "exporter/stacks/files.h"
#include "exporter/stacks/trace.h"

struct traces;

struct traces *traces_new(struct probes *probes, struct files *files);
void traces_free(struct traces *traces);

/* Returns the new trace, borrowed, or NULL if it was known already or there is no room. */
struct trace *traces_add(struct traces *traces, const struct record_stack *record, int64_t now_ns);

/* Returns it borrowed, or NULL, and marks it and its files as in use. */
struct trace *traces_use(struct traces *traces, const struct stack_id *id, int64_t now_ns);

/* Has the JIT stacks that got their names share one trace with each that has the same. */
void traces_merge(struct traces *traces);

/* Call it once the counts up to `swapped_ns` have been drained, and marked as used at `now_ns`. */
void traces_sweep(struct traces *traces, int64_t swapped_ns, int64_t now_ns);
