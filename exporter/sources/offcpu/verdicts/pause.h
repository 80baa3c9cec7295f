/* What the count of a stop of the world says. See bpf/offcpu/wait_pauses.bpf.h. */
#pragma once

#include "exporter/sources/offcpu/verdicts/rules.h"
#include "exporter/sources/source.h"

/* Its `detail`, or NULL. */
const char *pause_kind(const struct raw_sample *pause);

/* A wait for that pause among a digest's inputs, best of the thread that asked for it; or NULL. */
const struct digest_input *pause_find_witness(struct rules *rules, const GArray *inputs,
					      const struct raw_sample *pause);

/* Those of `thread`, and the number of threads that were stopped. */
struct labels *pause_labels(const struct raw_sample *pause, const struct raw_sample *thread);
