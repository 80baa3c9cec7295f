/*
 * Tells a stall from idleness. Parked pools and event loops make a host's longest waits, so length
 * alone says nothing: a wait that a thread chose is a stall only if it is unusual for its stack.
 */
#pragma once

#include "exporter/sources/source.h"

struct stall_detector;

struct stall_detector *stall_detector_new(void);
void stall_detector_free(struct stall_detector *detector);

/*
 * Returns whether `count->longest` is a stall, and remembers it. The count covers `span_ns`, which
 * ended at `now_ns`.
 */
bool stall_detector_consider(struct stall_detector *detector, const struct sample *sample,
			     const struct count *count, int64_t span_ns, int64_t now_ns);

/* Makes an event of the sample's longest wait. The caller clears it. */
struct event stall_event(const struct cut *cut, const struct raw_sample *raw, struct stack *stack);
