/* The routes that serve profiles and stalls. */
#pragma once

#include "exporter/web/route.h"

struct history;
struct recorder;

struct profile_routes_options {
	struct history *history;
	struct recorder *recorder;
	const char *external_url; /* or "" */
};

/* The context of the handlers below. */
struct profile_routes;

struct profile_routes *profile_routes_new(const struct profile_routes_options *options);
void profile_routes_free(struct profile_routes *routes);

/* Ends with an entry that has no path. */
extern const struct route profile_route_table[];
