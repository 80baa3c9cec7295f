/* Who may use a route. docs/access.md states the rules. Any thread may use it. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/web/route.h"

struct access;
struct config;

/* What the server knows of a request beside its headers. */
struct visit {
	const char *method;
	int fd;
	bool tls;
	bool authenticated; /* by a password, or by a verified certificate */
};

/* `config` must outlive it. */
struct access *access_new(const struct config *config);
void access_free(struct access *access);

/* Fails the request, or returns true. It may block for as long as one lookup takes. */
bool access_admit(struct access *access, const struct route *route, const struct visit *visit,
		  struct http_request *request);

/* Lists those who may read profiles, for the log and the doctor. The caller frees it. */
char *access_describe(const struct config *config, bool must_authenticate);

/* Fails if a group that the user named does not exist. It may block for long. */
int access_check_groups(const struct config *config, struct error *err);
/* Logs the same as a warning, and does not wait for it. */
void access_warn_of_groups(const struct config *config);
