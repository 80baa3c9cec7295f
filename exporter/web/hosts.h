/*
 * The names by which a browser may reach the daemon. In DNS rebinding, a site points its own name
 * at this host, and its page then reads the daemon's replies as its own. Its requests still carry
 * that name in Host, so only names that no stranger can point anywhere are accepted.
 */
#pragma once

#include <cpulens/collector.h>

struct config;
struct hosts;

struct hosts *hosts_new(const struct config *config);
void hosts_free(struct hosts *hosts);

/* Returns 0 or 1 for a Host header, or fails as lookups_ask() does. Any thread. */
int hosts_accept(struct hosts *hosts, const char *header);

/* Rewrites a value of --web.allow-host as a bare name in lower case, or as *.DOMAIN. */
int hosts_refine(char **value, struct error *err);
