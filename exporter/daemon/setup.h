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

/* Given `config`, readies the process, makes the rest, and lets each collector check its flags. */
int setup_complete(struct setup *setup, struct error *err);
void setup_clear(struct setup *setup);
