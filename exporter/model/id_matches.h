/*
 * An id only has room for short hashes of its cgroup and of a PMU event's name. This records which
 * names matched them, so that an ambiguous id is refused and never shows the sum of two.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/selection.h"

/* The first two matching names of each kind, or NULL. A zeroed struct is empty. */
struct id_matches {
	char *cgroups[2], *types[2];
};

void id_matches_clear(struct id_matches *matches);

/* The labels and the type must have passed `selection`. */
void id_matches_add_labels(struct id_matches *matches, const struct selection *selection,
			   const struct labels *labels);
void id_matches_add_type(struct id_matches *matches, const struct selection *selection,
			 const char *type);

/* Adds those of the optional `base`. Fails with -EINVAL if there are two of a kind. */
int id_matches_check(struct id_matches *matches, const struct id_matches *base, struct error *err);
