#pragma once

#include "exporter/config/config.h"

/*
 * Permanently drops the capabilities that the daemon does not need. Each thread has a set of its
 * own, so call this before any starts.
 */
int privileges_reduce(const struct config *config, struct error *err);
