/*
 * The ids of a distributed trace and of its span, which a program can publish for its threads.
 *
 * Each request has new ones. Among a window's samples they would make each sample a series of its
 * own, which nothing could compress or roll up. So those samples have none, and the window's
 * `traced` repeats the samples of its heaviest spans with their ids.
 */
#pragma once

#include "exporter/model/window.h"

#define TRACE_ID_DIGITS 32
#define SPAN_ID_DIGITS 16

/* Either may be empty. */
struct trace_ids {
	char trace[TRACE_ID_DIGITS + 1], span[SPAN_ID_DIGITS + 1];
};

/* Takes a label as a program has set it. Returns whether that is a valid id, and so has kept it. */
bool trace_ids_take(struct trace_ids *ids, const char *key, const char *value);

/* Writes `digits` / 2 bytes, which are zeroes for "". */
void trace_id_to_bytes(const char *id, size_t digits, uint8_t *ret);
/* The reverse. `ret` needs room for `digits` and a zero. */
void trace_id_from_bytes(const uint8_t *bytes, size_t digits, char *ret);

struct trace_ids labels_get_ids(const struct labels *labels);
bool labels_have_ids(const struct labels *labels);
bool labels_have_same_ids(const struct labels *a, const struct labels *b);
/* Returns a new reference. Empty ids remove those that the set has. */
struct labels *labels_with_ids(struct labels *labels, const struct trace_ids *ids);

/* Removes the ids from its samples and its causes. The event's own stay. */
void event_drop_inner_ids(struct event *event);

/* Returns all of a window's samples, of which those that are in `traced` have their ids. */
GArray *window_samples_with_ids(const struct window *window);
