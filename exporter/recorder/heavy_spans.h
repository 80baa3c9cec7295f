/* Chooses the spans whose ids a window keeps. An id cannot be compressed, so they are rationed. */
#pragma once

#include "exporter/model/window.h"

/* For each 10 s of a window, and for a shorter one too. */
#define MAX_SPANS 128
#define MAX_SPAN_SAMPLES 4096

/* Fills in the window's `traced` from a set of sums. A span keeps all its samples or none. */
void heavy_spans_keep(GHashTable *traced, struct window *window);
