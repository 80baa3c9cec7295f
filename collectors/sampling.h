/*
 * What the built-in BPF collectors need beyond the collector API: a way into the recorder. It is
 * tied to the layout of the daemon's BPF maps, so it is no part of the API for plugins.
 */
#pragma once

#include <cpulens/collector.h>

struct recorder;

struct recorder *host_recorder(const struct collector_host *host);

/* Every value of a repeatable flag. Ends with NULL. */
const char *const *host_flag_list(const struct collector_host *host, const char *name);
