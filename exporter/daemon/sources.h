#pragma once

#include "exporter/daemon/setup.h"
#include "exporter/sources/source_set.h"

/* Makes the set of all sources, and has each of their collectors in the catalog open through it. */
struct source_set *daemon_sources_new(const struct setup *setup);
