/* What the daemon and `cpulens doctor` both start from. */
#pragma once

#include "exporter/metrics/catalog.h"
#include "exporter/metrics/host.h"

/* The exit status for a bad command line, configuration or plugin. */
#define EXIT_USAGE 2

struct setup {
	struct config *config;
	GArray *catalog; /* struct catalog_entry */
	struct collector_host *host;
};

/*
 * The three steps that fill a zeroed `struct setup`, in order. The first parses the daemon's own
 * flags, which name the plugins. The second loads the collectors, and parses again with their
 * flags. The third makes the host, and checks the flags against it.
 */
int setup_parse_flags(struct setup *setup, char *const *arguments, struct error *err);
int setup_load_collectors(struct setup *setup, struct error *err);
int setup_complete(struct setup *setup, struct error *err);

void setup_clear(struct setup *setup);
