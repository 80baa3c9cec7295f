/* Makes samples, stalls and blame of what a process's wait log has reported for one slice. */
#pragma once

#include "exporter/sources/offcpu/coroutines/coroutine_waits.h"

/* What we keep in each site of a log. */
struct site_data {
	struct trace *trace;
	bool is_explained; /* `meaning` is that of its final stack */
	struct coroutine_meaning meaning;
};

void site_data_free(gpointer data);

struct process_digest {
	const struct coroutine_tools *tools;
	const struct digest *digest;
	const struct coroutine_runtime *runtime;
	struct origin origin; /* of the process's coroutines */
	GArray *blame;	      /* from samples_new(); takes the samples of blame */
};

/* Each site that the report names must have its data, or else it is passed over. */
void site_digest(const struct process_digest *process, const struct site_report *report);
