/*
 * libpfm4, which knows each CPU's own events. It is loaded only when one is asked for, since its
 * tables would take 2 MB in the daemon and 1 MB more in each worker.
 */
#pragma once

#include <cpulens/collector.h>
#include <perfmon/pfmlib.h>

#include "exporter/base/library.h"

/* Safe from any thread. Returns 0 or a negative errno. */
int libpfm_load(struct error *err);

/* Its functions, once it has been loaded: PFM(pfm_strerror)(code). */
#define PFM(function) LIBRARY_FUNCTION(libpfm_library(), function)
void *libpfm_library(void);
