/* Finds the causes of the longest wait that a raw sample counts, whatever its reason. */
#pragma once

#include "exporter/sources/offcpu/causes/inquiry.h"
#include "exporter/stacks/raw_samples.h"

/* A zeroed one is empty. */
struct finding {
	GArray *causes; /* from events_new(), or NULL if none is known */
	bool is_deadlock;
	char *device, *peer; /* what the wait itself was for, or NULL */
};

/* `reason` is the wait's, as finally decided. */
struct finding finding_make(struct inquiry *inquiry, const struct raw_sample *raw,
			    enum wait_reason reason);
void finding_clear(struct finding *finding);

/* See PAUSE_KIND_UNKNOWN for what its count holds. */
static inline bool raw_is_pause(const struct raw_sample *raw)
{
	return raw->origin.reason == REASON_GC;
}

static inline bool raw_is_ongoing(const struct raw_sample *raw)
{
	return raw->count.longest.length_ns && !raw->count.longest.end_ns;
}

/* The monotonic time up to which it is known to have lasted. */
static inline uint64_t raw_end_ns(const struct raw_sample *raw)
{
	return raw->count.longest.end_ns ?:
					   raw->count.longest.start_ns + raw->count.longest.length_ns;
}
