/* Versions, cipher suites and curves: from Go's names for them to GnuTLS's. */
#pragma once

#include <gnutls/gnutls.h>

#include "exporter/web/document.h"

/* Takes tls_server_config. Faults go to its document. The result may be NULL. */
gnutls_priority_t tls_priority_read(struct node section, bool rsa_key);
