/*
 * The latest recordings that the page asked for with seconds=, in memory. The history cannot give
 * such a time again, so recording= names one. Every function is safe from any thread.
 */
#pragma once

#include "exporter/model/window.h"

#define RECORDINGS_MAX 16
/* Of all recordings together. The newest is kept whatever its size. */
#define RECORDINGS_MAX_SAMPLES 100000

struct recordings;

struct recordings *recordings_new(void);
void recordings_free(struct recordings *recordings);

/* Takes a reference and a copy of the optional remark. The caller frees the id that it returns. */
char *recordings_add(struct recordings *recordings, struct window *window, const char *remark);
/* Returns a new reference and a copy of the remark, or NULL. Accepts NULL for `recordings`. */
struct window *recordings_find(struct recordings *recordings, const char *id, char **ret_remark);
