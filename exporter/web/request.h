/* The server's side of route.h: one request, from its headers to its reply. */
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "exporter/web/route.h"

struct http_request *http_request_new(struct MHD_Connection *connection,
				      const atomic_bool *stopping);
void http_request_free(struct http_request *request);

void http_request_add_body(struct http_request *request, const char *data, size_t size_bytes);

/* Fails the request if it is known to be too large or malformed, and returns whether it did. */
bool http_request_refuse(struct http_request *request);

/* The client's IP address, or "". */
const char *http_request_client(const struct http_request *request);

/* The size of its body and its reply. */
size_t http_request_held_bytes(const struct http_request *request);

/* Has `callback` called each time that the client is ready for another piece of the reply. */
void http_request_on_sending(struct http_request *request, void (*callback)(void *context),
			     void *context);

/* Queues what http_reply() or http_fail() has left. The request must last until it is sent. */
enum MHD_Result http_request_send(struct http_request *request);
