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

/* Queues what http_reply() or http_fail() has left. */
enum MHD_Result http_request_send(struct http_request *request);
