/*
 * A browser acts with its user's rights, for any page that asks. These checks keep a page on
 * another site from using them. Those that admit return true, or else fail the request.
 */
#pragma once

#include "exporter/web/route.h"

/* Whether the request has a header that browsers always send, and that no script can take away. */
bool browser_sent(const struct http_request *request);

/* Whether the browser says that its user gave it this address, and no page did. */
bool browser_typed(const struct http_request *request);

/* Admits the daemon's own pages, and from another site only the following of a link. */
bool browser_admit_site(struct http_request *request, const char *method, const char *external_url);

/* Admits a POST of JSON alone, which no form can send, nor a script without a CORS preflight. */
bool browser_admit_body(struct http_request *request);

/*
 * Admits a request that starts a recording only if no other site can be behind it. A recording is
 * `passive` if it just waits for the samples that are taken anyway.
 */
bool browser_admit_recording(struct http_request *request, bool passive, const char *external_url);
