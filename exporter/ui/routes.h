/* The flame graph page, and the routes that only it needs. */
#pragma once

#include <stdatomic.h>

#include "exporter/web/route.h"

/* The context of `ui_api_route_table`. */
struct ui_api {
	struct history *history;
	struct recorder *recorder;
	atomic_uint n_running;
};

/* Each ends with an entry that has no path. The first needs no context. */
extern const struct route ui_page_route_table[], ui_api_route_table[];
