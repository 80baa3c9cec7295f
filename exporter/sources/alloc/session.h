/* One request's programs, probes and threads. */
#pragma once

#include "exporter/sources/alloc/trap_cost.h"
#include "exporter/sources/source.h"

struct session_options {
	const struct collector_host *host;
	struct probes *probes;
	const struct request_terms *terms;
	unsigned int type_id;
	bool follows_frees;
	struct trap_cost *trap_cost; /* is measured if it is zero */
};

struct session;

/* Sets `*ret` even if it fails, as with -EOPNOTSUPP. Later processes are probed too. */
int session_new(const struct session_options *options, struct session **ret, struct error *err);
/* Older kernels take seconds to detach, and a process can block this for ever. */
void session_free(struct session *session);

/* As the request hooks of those names. */
int session_await(struct session *session, struct error *err);
bool session_has_stopped(struct session *session);
char *session_end(struct session *session, struct window *window);
