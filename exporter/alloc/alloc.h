/*
 * The probes behind type=alloc. Nothing is loaded until a request asks, and all goes when it ends.
 * Their samples reach the recorder as any others do.
 */
#pragma once

#include "exporter/profile/selection.h"
#include "exporter/stacks/probes.h"

/* Lets one request at a time have probes. Safe from any thread. */
struct alloc_gate;

struct alloc_gate *alloc_gate_new(const struct collector_host *host, struct probes *probes);
/* Waits until the last probes have gone. */
void alloc_gate_free(struct alloc_gate *gate);

struct alloc_session;

/*
 * Probes the targets that pass `selection`, which must last until alloc_end(), for about `hz`
 * samples a second on each CPU, or the usual number if that is 0. Fails with -EBUSY, with -EINVAL
 * at a limit, or with -EOPNOTSUPP.
 */
int alloc_begin(struct alloc_gate *gate, const struct selection *selection, unsigned int hz,
		struct alloc_session **ret, struct error *err);

/* Takes up the processes and libraries that have come since. Call it a few times a second. */
void alloc_follow(struct alloc_session *session);

/* Begins to detach, and frees the session. Returns what was probed, as text that the caller frees.
 */
char *alloc_end(struct alloc_session *session);
