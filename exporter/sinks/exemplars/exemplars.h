/*
 * Joins the collectors' readings with the windows that the history has kept, so that an exemplar is
 * shown only once its id resolves. Safe from any thread. Times are on the monotonic clock.
 */
#pragma once

#include "exporter/metrics/snapshot.h"
#include "exporter/model/window.h"

struct exemplars;

/* `url_prefix` makes an id its profile_url. It may be NULL, and is dropped if it is too long. */
struct exemplars *exemplars_new(unsigned int max_per_minute, const char *url_prefix);
void exemplars_free(struct exemplars *exemplars);
DEFINE_AUTO(struct exemplars, exemplars_free)

/* Each takes a reference. Whichever of a reading and its window comes last makes the choice. */
void exemplars_add_reading(struct exemplars *exemplars, struct snapshot *reading, int64_t now_ns);
void exemplars_add_window(struct exemplars *exemplars, struct window *window, int64_t now_ns);

/* For `struct exposition`. The caller releases the table. */
GHashTable *exemplars_shown(struct exemplars *exemplars, int64_t now_ns);
const char *exemplars_url_prefix(const struct exemplars *exemplars);
