/*
 * The probes behind type=alloc. Nothing is loaded until a request asks, and all goes when it ends.
 * Their samples reach the recorder as any others do.
 */
#pragma once

#include "exporter/model/selection.h"
#include "exporter/probes/probes.h"

/* Lets one request at a time have probes. Safe from any thread. */
struct alloc_gate;

struct alloc_gate *alloc_gate_new(const struct collector_host *host, struct probes *probes);
/* Waits 2 s at most for the last probes to go. */
void alloc_gate_free(struct alloc_gate *gate);

struct alloc_session;

/*
 * Begins to probe the targets that pass `selection`, which must last until alloc_end(), for about
 * `hz` samples a second on each CPU, or the usual number if that is 0. Processes and libraries that
 * come later are taken up too. Fails with -EBUSY or -EOPNOTSUPP.
 */
int alloc_begin(struct alloc_gate *gate, const struct selection *selection, unsigned int hz,
		struct alloc_session **ret, struct error *err);

/*
 * Waits a moment for the first probes. Returns 1 once the profile may begin, and 0 until then.
 * Fails with -EINVAL at a limit, or with -EOPNOTSUPP.
 */
int alloc_await(struct alloc_session *session, struct error *err);

/* Ends the session without waiting. Returns what was probed, as text that the caller frees. */
char *alloc_end(struct alloc_session *session);
