/* Reads one block into a profile or a list of events. */
#pragma once

#include "exporter/sinks/store/history.h"

/* Leaves out the windows that end after `limit_ns`. Fails as a database does. */
int block_read(const char *path, const struct history_read *read, int64_t limit_ns,
	       struct error *err);
