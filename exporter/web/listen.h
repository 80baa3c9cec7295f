/* Listening sockets, from addresses as Prometheus spells them. */
#pragma once

#include <cpulens/collector.h>
#include <netdb.h>
#include <sys/un.h>

#include "exporter/base/cleanup.h"

DEFINE_AUTO(struct addrinfo, freeaddrinfo)

union socket_address {
	struct sockaddr any;
	struct sockaddr_in inet;
	struct sockaddr_in6 inet6;
	struct sockaddr_un local;
};

struct listen_address {
	char host[NI_MAXHOST]; /* without brackets; "" for every address */
	char port[sizeof("65535")];
};

/* Takes host:port, [host]:port and :port. */
int listen_address_parse(const char *text, struct listen_address *ret, struct error *err);

/* Returns a socket that listens there. */
int listen_open(const char *text, struct error *err);

#define LISTEN_FIRST_INHERITED_FD 3

/* Takes over the sockets that systemd has passed, and returns their number, which is at least 1. */
int listen_inherit(struct error *err);

/* The address to which a socket is bound, for the log. The caller frees it. */
char *listen_name(int fd);

/* Whether only this host can connect to it. */
bool listen_is_local(int fd);
