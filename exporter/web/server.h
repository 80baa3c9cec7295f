/*
 * The HTTP server. One thread for each address moves the bytes of all its connections, so a slow
 * client costs no thread. A handler gets a thread while it runs, so one that blocks holds up no
 * other.
 */
#pragma once

#include <cpulens/collector.h>

struct config;
struct router;
struct server;

/*
 * Binds the addresses, or takes systemd's sockets, as the --web flags say. Accepts nothing yet.
 * `config` must outlive the server.
 */
int server_open(const struct config *config, struct server **ret, struct error *err);

/* `router` must outlive the server. */
int server_start(struct server *server, struct router *router, struct error *err);

/* Waits for the handlers that are running, and closes every connection. */
void server_free(struct server *server);
