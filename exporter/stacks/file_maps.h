/* Implements `struct file_probes` with the probes' BPF maps. */
#pragma once

#include "exporter/stacks/table_uploader.h"

/* The caller frees the result with g_free(). */
struct file_probes *file_maps_new(struct probes *probes, struct table_uploader *uploader);
