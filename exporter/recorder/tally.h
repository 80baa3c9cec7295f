/* Adds samples and events up into a window. */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/model/window.h"

/* The most distinct samples, and the most events, in one window. Half are kept for long events. */
#define TALLY_MAX_SAMPLES 131072
#define TALLY_MAX_EVENTS 64

struct tally;

struct tally *tally_new(int64_t start_ns);
struct tally *tally_copy(const struct tally *tally);
void tally_free(struct tally *tally);
DEFINE_AUTO(struct tally, tally_free)

/* Takes its own references. Returns false if there is no room, and counts the sample as lost. */
bool tally_add(struct tally *tally, unsigned int type_id, const struct sample *sample);
/*
 * Copies the event, if it is among the longest of its cgroup and reason. Like events become one:
 * the longest, with the sum of their counts.
 */
void tally_add_event(struct tally *tally, const struct event *event);
/* Each slice lists anew the events that have not ended. */
void tally_drop_ongoing(struct tally *tally);

/* `lost` is indexed by the type's id. */
void tally_add_losses(struct tally *tally, const uint64_t lost[SAMPLE_TYPES]);
uint64_t tally_lost(const struct tally *tally, unsigned int type_id);

/* Returns the samples and events so far, with no list of types. More can be added afterwards. */
struct window *tally_window(const struct tally *tally, int64_t end_ns);
/* How many samples have lost their spans' ids in that window. */
uint64_t tally_lost_ids(const struct tally *tally, const struct window *window);
