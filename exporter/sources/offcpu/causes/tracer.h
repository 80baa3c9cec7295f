/* Gives a slice's stalls their causes, and makes its blame. The stall detector calls this. */
#pragma once

#include "exporter/sources/offcpu/causes/blame.h"
#include "exporter/sources/offcpu/causes/blame_counter.h"
#include "exporter/sources/source.h"

struct tracer;

/* It copies `tools`. What those point to must outlive it, as must the others. */
struct tracer *tracer_new(const struct cause_tools *tools, struct rules *rules,
			  const char *blame_type, struct blame_counter *counter);
void tracer_free(struct tracer *tracer);
DEFINE_AUTO(struct tracer, tracer_free)

/* The calls below belong between this and tracer_end(). */
void tracer_begin(struct tracer *tracer, const struct digest *digest, struct behaviour *behaviour);
/* Sets the causes of a stall, which is the longest wait of `raw`, and the labels that they add. */
void tracer_explain(struct tracer *tracer, const struct raw_sample *raw, enum wait_reason reason,
		    struct event *stall);
/* Its raw sample must last until tracer_end(). */
void tracer_add_lost_time(struct tracer *tracer, const struct lost_time *lost);
void tracer_end(struct tracer *tracer);

/* Moves the blame that the last tracer_end() made to `samples`. */
void tracer_take_blame(struct tracer *tracer, GArray *samples);
