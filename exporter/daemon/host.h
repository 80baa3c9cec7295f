/* The daemon's side of `struct collector_host`. */
#pragma once

#include "exporter/config/config.h"
#include "exporter/sources/sampling.h"

/* `config` must outlive it. */
struct collector_host *host_new(const struct config *config);
void host_free(struct collector_host *host);

/* Before any collector opens. */
void host_set_recorder(struct collector_host *host, struct recorder *recorder);
