/*
 * An id has room for only a short hash of its cgroup, and of an event's name. This notes the names
 * that matched it, so that an id which fits two is refused and never shows their sum.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/selection.h"

/* The first two of each, or NULL. All zeroes is an empty one. */
struct id_matches {
	char *cgroups[2], *types[2];
};

void id_matches_clear(struct id_matches *matches);

/* What these are given has passed `selection`. */
void id_matches_add_labels(struct id_matches *matches, const struct selection *selection,
			   const struct labels *labels);
void id_matches_add_type(struct id_matches *matches, const struct selection *selection,
			 const char *type);

/* Adds those of the optional `base`. Fails with -EINVAL if there are two of a kind. */
int id_matches_check(struct id_matches *matches, const struct id_matches *base, struct error *err);
