/* Which handler answers a path, and the pages about the daemon itself: `/` and the probes. */
#pragma once

#include "exporter/web/access.h"

struct router;

/* Routes answer with and without the path of `external_url`, which may be "". */
struct router *router_new(const char *external_url);
void router_free(struct router *router);

/* Adds a table that ends with an entry that has no path. Only before requests arrive. */
void router_add(struct router *router, const struct route *table, void *context);

/* Until then, the added routes and /-/ready answer 503. */
void router_set_ready(struct router *router);

/* Prints every route as Markdown. */
void router_print(const struct router *router);

/* Runs the handler for `path`, if `access` admits the request to it. */
void router_dispatch(struct router *router, struct access *access, const char *path,
		     const struct visit *visit, struct http_request *request);
