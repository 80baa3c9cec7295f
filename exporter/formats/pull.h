/* pprof for the servers that pull profiles, which refuse one that is too large. */
#pragma once

#include "exporter/formats/format.h"

/* Pyroscope's default limits. */
#define PULL_MAX_SAMPLES 16000
#define PULL_MAX_LABEL_BYTES 2048
/* Before gzip. Its burst of 2 MiB also counts the labels that the scraper adds. */
#define PULL_MAX_BYTES 2000000
/*
 * It makes a series of each set of text labels and each of our two sample types, and takes 5,000.
 * A series counts for ten minutes after its last sample, so this leaves room for those that ended.
 */
#define PULL_MAX_LABEL_SETS 1000

/*
 * Gives up the ids of threads, then lines, then the lightest sets of labels and the lightest
 * branches of the call tree, until the profile is within those limits. The total is kept, as is
 * that of each branch that remains, and a comment in the profile says what was merged. A difference
 * of two profiles is written as it is.
 */
extern const struct profile_format pull_format;
