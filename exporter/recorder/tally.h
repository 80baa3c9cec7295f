/* Adds samples and stalls up into a window. */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/model/window.h"

/* Distinct samples in one window. */
#define TALLY_MAX_SAMPLES 131072
#define TALLY_MAX_STALLS 32

struct tally;

struct tally *tally_new(int64_t start_ns);
struct tally *tally_copy(const struct tally *tally);
void tally_free(struct tally *tally);
DEFINE_AUTO(struct tally, tally_free)

/* These two take references of their own. False if there was no room, which is counted as loss. */
bool tally_add(struct tally *tally, enum sample_type type, const struct sample *sample);
void tally_add_stall(struct tally *tally, const struct event *stall);
void tally_add_loss(struct tally *tally, enum sample_type type, uint64_t samples);

/* What is being recorded. */
struct recording {
	const char *types[SAMPLE_TYPES]; /* interned names; NULL for the others */
	unsigned int hz;
};

/* Returns all that has been added so far. More can be added afterwards. */
struct window *tally_window(const struct tally *tally, int64_t end_ns,
			    const struct recording *recording);
