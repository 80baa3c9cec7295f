/* What the server does with a connection and its requests: the callbacks of libmicrohttpd. */
#pragma once

#include <microhttpd.h>

#include "exporter/web/renewal.h"

struct access;
struct router;
struct service;

/* `router`, `access` and `renewal` must outlive it. */
struct service *service_new(struct router *router, struct access *access, struct renewal *renewal,
			    bool tls);

/* Serves a listening socket, which it takes over. NULL, with errno set, if it cannot. */
struct MHD_Daemon *service_attach(struct service *service, int fd);

/* Waits for the handlers that are running, and starts no more. Then the daemons may be stopped. */
void service_drain(struct service *service);

/* Only once its daemons have been stopped. */
void service_free(struct service *service);
