/* Has a worker build a file's unwind table. */
#pragma once

#include "exporter/worker/method.h"

extern const struct worker_method unwind_table_method;

/* Returns the table (bpf/unwind/unwind_table.h), once it has checked that it is well formed. */
int unwind_table_request(struct worker *worker, const struct worker_file *file, GBytes **ret,
			 struct error *err);
