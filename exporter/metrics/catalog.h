/* The collectors that the flags ask for: built-in ones, then plugins. */
#pragma once

#include <glib.h>

#include "exporter/config/config.h"
#include "exporter/metrics/self.h"

struct catalog_entry {
	const struct collector *collector;
	bool enabled;
	int64_t open_timeout_ns;
};

/*
 * Returns an array of `struct catalog_entry`, after checking every descriptor and every
 * --collector.NAME. Plugins stay loaded until the process ends, since one may have left a thread.
 */
int catalog_load(const struct config *config, const struct collector *const *builtin,
		 const struct self_metrics *const *self_metrics, GArray **ret, struct error *err);
