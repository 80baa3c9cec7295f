/* The rules for a family's descriptor. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

/* Letters, digits and underscores, with no digit first. */
bool family_is_identifier(const char *name);

const char *family_type_name(const struct metric_family *family);

/* The length of the family's name in OpenMetrics, where a counter's name has no _total. */
size_t family_stem_bytes(const struct metric_family *family);

/*
 * Checks each of `families`, and adds the names that their series take to `taken`, a set that owns
 * its strings. A name that is there already is refused.
 */
int family_claim_all(const struct metric_family *families, GHashTable *taken, struct error *err);
