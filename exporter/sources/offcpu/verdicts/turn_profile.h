/* The profile of one slow turn: the CPU samples that its thread had during it. */
#pragma once

#include "exporter/model/sample.h"
#include "exporter/model/trace_ids.h"

/* The root of the stack of time for which no stack was taken. */
#define FRAME_UNSAMPLED "[unsampled]"

struct stack *unsampled_stack_new(void);

/*
 * The longest path from the root that more than half of `samples` (from samples_new()) have in
 * common, which is where the turn spent its time. Without such a path it is FRAME_UNSAMPLED.
 */
struct stack *turn_common_stack(const GArray *samples);

/* The ids of the span that has more than half of those samples, if any has. */
struct trace_ids turn_common_ids(const GArray *samples);
