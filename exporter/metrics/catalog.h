/* The collectors that the flags ask for: built-in ones, then plugins. */
#pragma once

#include <glib.h>

#include "exporter/config/config.h"
#include "exporter/metrics/runner.h"
#include "exporter/metrics/self.h"

#define COLLECTOR_FLAG_PREFIX "collector."

/* The pattern for each collector's switch, under the name that --help shows. */
extern const struct flag collector_switch;

struct catalog_entry {
	const struct collector *collector; /* has every field of the current ABI */
	bool plugin;
	bool enabled;
	int64_t open_timeout_ns;
	struct collector_opener opener; /* the daemon sets it for a source */
};

/*
 * Loads the plugins that `config` names, checks every descriptor, declares every collector's flags,
 * and parses `config` again. Returns an array of `struct catalog_entry`. The tables end with NULL.
 * Plugins stay loaded until the process ends, since one may have left a thread running.
 */
int catalog_load(struct config *config, const struct collector *const *builtin,
		 const struct self_metrics *const *self_metrics, GArray **ret, struct error *err);
