/* Turns the record of a JavaScript frame into its functions, files and lines. */
#pragma once

#include "exporter/runtimes/runtime.h"

#define NODE_KIND "javascript"
#define NODE_MAPPING "[javascript]"
#define NODE_ANONYMOUS "(anonymous)"

struct frame *node_symbolize_frame(const struct record_interpreted *head,
				   const struct line_finder *finder);
