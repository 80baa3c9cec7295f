/*
 * Which connections may stay. Each has a deadline, and when connections or their memory run short,
 * the one that has gone longest without progress makes room. Any thread may use it.
 *
 * A connection is dropped by shutting its socket down. Its owner sees that, and closes it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum connection_phase {
	CONNECTION_HEAD, /* of the first request, with any TLS handshake */
	CONNECTION_BODY,
	CONNECTION_HANDLER, /* the daemon's turn: never dropped */
	CONNECTION_REPLY,
	CONNECTION_IDLE, /* up to the end of the next request's head */
};

struct connections;
struct connection;

/* Without `tls`, a client that is dropped before its request is complete is told why. */
struct connections *connections_new(bool tls);
/* All connections must have been removed. */
void connections_free(struct connections *all);
unsigned int connections_limit(const struct connections *all);

/* `fd` must stay open until connection_remove(). */
struct connection *connection_add(struct connections *all, int fd);
void connection_remove(struct connection *connection);

/* Notes progress. `held_bytes` are those of the body and the reply that are in memory. */
void connection_advance(struct connection *connection, enum connection_phase phase,
			size_t held_bytes);
