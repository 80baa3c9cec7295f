/*
 * The one always-on stream of samples, cut into windows. The BPF collectors feed it, and every
 * request for a profile that is not yet history reads it. Safe from any thread.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/selection.h"
#include "exporter/model/window.h"

struct recorder_options {
	const struct collector_host *host; /* for flags and cgroup mounts, until recorder_free() */

	/* Called on the recorder's thread with each window that has ended. Must not block. */
	void (*on_window)(void *context, struct window *window);
	void *context;
};

struct recorder;

/* Touches nothing in the kernel until a collector asks for it, so it needs no privileges. */
struct recorder *recorder_new(const struct recorder_options *options);

/* Begins the first window. Call it once the collectors are open. */
void recorder_start(struct recorder *recorder);

/*
 * Hands on the window in progress, and ends the calls below with -ECANCELED. Call it before the
 * collectors close.
 */
void recorder_stop(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

/* Whether it has been started, and a collector has asked for it. */
bool recorder_is_running(struct recorder *recorder);

/* Whether the type, or each of a view's parts, is being recorded. */
bool recorder_has_type(struct recorder *recorder, const struct profile_type *type);
/* The names of all recorded types, ending with NULL. The caller frees the array alone. */
const char **recorder_types(struct recorder *recorder);

/*
 * Returns, as one window, all from the end of the last window handed on up to this moment. That
 * stretch will be handed on too, so a caller that also reads the history makes this call first,
 * and then skips the windows that start inside it. Takes some tens of milliseconds; at most 4 s,
 * when names are being looked up. Fails with -ENODATA when nothing is being recorded.
 */
int recorder_recent(struct recorder *recorder, struct window **ret);

#define RECORDER_MAX_HZ 1000

struct live_request {
	int64_t duration_ns;
	unsigned int hz; /* at least this many samples a second on each CPU, or 0 */

	/* Optional. Asked a few times a second, on the caller's thread; true gives -ECANCELED. */
	bool (*abandoned)(void *context);
	void *context;

	/* Read only if the type is recorded on request, whose probes are attached for the request.
	 */
	const struct selection *selection;
	char **ret_remark; /* a sentence on what was probed, which the caller frees */
	struct error *err;
};

/*
 * Waits, and returns the next stretch of time as a window, at most 2 s after its end. For
 * such a type, once recorder_has_type() has said yes, it also fails as alloc_begin() does.
 */
int recorder_live(struct recorder *recorder, const struct live_request *live, struct window **ret);
