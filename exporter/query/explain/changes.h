/* Tells a change in a measure from its noise, and finds when things were calm. */
#pragma once

#include "exporter/query/explain/measures.h"

/* Nothing that cost less is a finding, however certain it is. */
double least_loss_seconds(double range_seconds);

/* How many times as often the service was woken for work as in the base, or 0 if it is unknown. */
double traffic_factor(const struct measures *measures, const struct service *service,
		      struct stretch base, struct stretch range);

/* Whether the measure is higher in the range than chance and, for waits, more traffic explain. */
bool measure_has_grown(const struct measures *measures, const struct measure *measure,
		       struct stretch base, struct stretch range);

/*
 * The latest points of `before` in which nothing that is high in the range had begun, or had an
 * episode of its own. It is empty only if `before` is.
 */
struct stretch choose_base(const struct measures *measures, struct stretch before,
			   struct stretch range);

/* The last episode in which something was higher than before it. Empty if there is none. */
struct stretch find_last_change(const struct measures *measures, struct stretch all);
