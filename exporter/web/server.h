/* The HTTP server. Each connection has a thread, so a handler that blocks holds up no other. */
#pragma once

#include <cpulens/collector.h>

struct config;
struct router;
struct server;

/* Binds every address, and accepts nothing yet. `addresses` ends with NULL. */
int server_new(const char *const *addresses, struct server **ret, struct error *err);

/* The same, for the addresses or systemd's sockets, as the --web flags say. */
int server_open(const struct config *config, struct server **ret, struct error *err);

/* `router` must outlive the server. */
int server_start(struct server *server, struct router *router, struct error *err);

/* Closes every connection, and waits for the handlers that are running. */
void server_free(struct server *server);
