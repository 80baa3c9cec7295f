#pragma once

#include "exporter/config/config.h"

/*
 * Gives up for good the capabilities that the daemon has no use for. Each thread has a set of its
 * own, so call this before any starts.
 */
int privileges_reduce(const struct config *config, struct error *err);
