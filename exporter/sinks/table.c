#include "exporter/sinks/table.h"

#include "exporter/sinks/exemplars/sink.h"
#include "exporter/sinks/otlp/sink.h"
#include "exporter/sinks/store/sink.h"

const struct sink *const sink_table[] = { &store_sink, &exemplars_sink, &otlp_sink, NULL };
