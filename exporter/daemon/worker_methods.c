#include "exporter/daemon/worker_methods.h"

#include "exporter/runtimes/code_file.h"
#include "exporter/runtimes/go/go_heap_layout.h"
#include "exporter/runtimes/interpreter_method.h"
#include "exporter/runtimes/perf_map/jit_maps.h"
#include "exporter/symbolize/download.h"
#include "exporter/symbolize/exits_method.h"
#include "exporter/symbolize/functions_method.h"
#include "exporter/symbolize/symbolize.h"
#include "exporter/unwind/table_method.h"

const struct worker_method *const worker_methods[] = {
	&unwind_table_method, &symbolize_method,
	&functions_method,    &download_method,
	&interpreter_method,  &jit_maps_method,
	&code_file_method,    &exits_method,
	&go_heap_method,      NULL,
};
