/* The section tls_server_config, and what it asks of a session. It never changes once read. */
#pragma once

#include <gnutls/gnutls.h>

#include "exporter/web/document.h"

/* From the least demanding to the most. */
enum client_check {
	CLIENT_NOT_ASKED,
	CLIENT_ASKED,
	CLIENT_ANY_CERTIFICATE,
	CLIENT_VERIFIED_IF_GIVEN,
	CLIENT_VERIFIED,
};

struct tls {
	gnutls_certificate_credentials_t credentials;
	gnutls_priority_t priority;
	enum client_check client_check;
	GPtrArray *allowed_names; /* empty allows any */
};

/* NULL if the section is absent or empty. Faults go to its document. */
struct tls *tls_read(struct node section);
void tls_free(struct tls *tls);

/* Before the handshake. `tls` must last for as long as the session is used. */
void tls_prepare(const struct tls *tls, gnutls_session_t session);

/* Whether the session's client passes, even if another `tls` has prepared it. */
bool tls_admits(const struct tls *tls, gnutls_session_t session);

/* Whether a client that tls_admits() did so with a certificate that was verified. */
bool tls_identifies(const struct tls *tls, gnutls_session_t session);

bool tls_requires_certificate(const struct tls *tls);
