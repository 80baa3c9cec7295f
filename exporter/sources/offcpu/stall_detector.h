/*
 * Makes a slice's final samples and its stalls out of what the probes have counted. For each wait
 * it supplies a stack if the probes took none, settles the reason, and decides whether it was idle.
 * A stall is a long wait that was not idle, or a turn that was unusually long on the CPU.
 */
#pragma once

#include "exporter/sources/offcpu/causes/tracer.h"
#include "exporter/sources/offcpu/corrections.h"
#include "exporter/sources/offcpu/verdicts/rules.h"
#include "exporter/sources/source.h"

/* What it needs of the probes. */
struct detector_probes {
	void (*set_verdict)(void *context, uint32_t site, unsigned int flags); /* SITE_ flags */
	bool (*times_pauses)(void *context, uint32_t pid);
	void *context;
};

struct stall_detector;

/* Its arguments must outlive it. */
struct stall_detector *stall_detector_new(struct rules *rules, struct corrections *corrections,
					  struct tracer *tracer, struct detector_probes probes);
void stall_detector_free(struct stall_detector *detector);
DEFINE_AUTO(struct stall_detector, stall_detector_free)

/* As a source's `digest`. */
void stall_detector_digest(struct stall_detector *detector, const struct digest *digest);

/* Appends the samples of type=wakeups for the slice that it has last digested. */
void stall_detector_list_wakeups(const struct stall_detector *detector, GArray *ret);
