/* What the code behind a route sees of HTTP. A handler runs on a thread on which it may block. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct http_request;

struct http_parameter {
	const char *name;
	const char *value; /* decoded, with a space for each `+`; "" where there was none */
};

/* The query's parameters in order, repeats included. Ends with an entry that has no name. */
const struct http_parameter *http_parameters(const struct http_request *request);
/* NULL if it was not sent. */
const char *http_header(const struct http_request *request, const char *name);
/* The body of a POST, with a NUL behind it. */
const char *http_body(const struct http_request *request, size_t *ret_bytes);
/* Whether the client has gone, or the daemon is stopping. */
bool http_abandoned(const struct http_request *request);
bool http_accepts_gzip(const struct http_request *request);

/* A handler replies or fails once, after any http_add_header(). */
void http_add_header(struct http_request *request, const char *name, const char *value);
/* Takes over the reference to `body`. Text is gzipped for a client that accepts it. */
void http_reply(struct http_request *request, const char *content_type, GBytes *body);
/* The same for text that the caller has gzipped, if http_accepts_gzip(). */
void http_reply_encoded(struct http_request *request, const char *content_type, GBytes *body);
/* Once there is a reply: its bytes as they will be sent, which the caller may exchange for equal.
 */
GBytes **http_reply_body(struct http_request *request);
/* One line of plain text, whatever the arguments hold, in the form that pprof shows its user. */
void http_fail(struct http_request *request, unsigned int status, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

struct route {
	const char *path;
	const char *help; /* its line on the landing page, or NULL for none */
	/* Anyone who can connect may use it. So it must show no stack, and change nothing. */
	bool open;
	/* It is a fixed file of the page, which a proxy may serve under an origin of its own. */
	bool asset;
	void (*get)(void *context, struct http_request *request);
	void (*post)(void *context, struct http_request *request); /* its body is JSON */
};
