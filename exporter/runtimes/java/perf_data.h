/* HotSpot's performance counters, which jstat reads too. -XX:-UsePerfData turns them off. */
#pragma once

#include "bpf/shared/interpreter.h"
#include "exporter/runtimes/java/vm_structs.h"

/* Finds and reads the counters of pauses in the block at `address`. Those it lacks stay 0. */
void perf_data_find_pauses(const struct memory *memory, uint64_t address, struct pause_clock *ret);
