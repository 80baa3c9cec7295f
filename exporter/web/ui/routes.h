/* The flame graph page, and the routes that only it needs. */
#pragma once

#include "exporter/web/exchange.h"

/* Each ends with an entry that has no path. The second's context is a `struct query_limiter`. */
extern const struct route ui_page_route_table[], ui_api_route_table[];
