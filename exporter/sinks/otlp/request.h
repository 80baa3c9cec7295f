/* Writes an ExportProfilesServiceRequest of opentelemetry-proto 1.11. */
#pragma once

#include "exporter/model/window.h"

struct otlp_request {
	const char *host_name;
	const struct window *window;
	const GArray *batch; /* from otlp_batch_new() */
	guint next;	     /* the first of its samples that is still to be written */
	size_t max_bytes;
};

/* Writes at least one sample, and more until it passes `max_bytes`. Moves `next` past them. */
GString *otlp_request_write(struct otlp_request *request);
