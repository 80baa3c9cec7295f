#pragma once

#include "exporter/model/trace_ids.h"
#include "exporter/runtimes/go/go_process.h"

/* The trace and span in the pprof labels of a goroutine that is waiting. */
struct trace_ids goroutine_ids_read(struct go_process *process, uint64_t goroutine);
