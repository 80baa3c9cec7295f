/*
 * The recorder cuts the always-on stream of samples into windows. It drives the sources, and hands
 * each window to the sinks. Requests for a time that is not yet in the history read the same
 * stream. Every function is safe from any thread.
 */
#pragma once

#include "exporter/recorder/sink.h"
#include "exporter/sources/source_set.h"

struct recorder_options {
	/* Both must outlive the recorder. */
	struct source_set *sources;
	struct sink_set *sinks;
	int64_t window_ns;
	unsigned int hz;
};

struct recorder;

struct recorder *recorder_new(const struct recorder_options *options);

/* Starts the set of sources and begins the first window. Call it once the collectors are open. */
void recorder_start(struct recorder *recorder);

/*
 * Hands the window in progress to the sinks, and ends the calls below with -ECANCELED. Call it
 * before the collectors close.
 */
void recorder_stop(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

/* Whether it has been started, and some source has loaded the shared BPF maps. */
bool recorder_is_running(struct recorder *recorder);

/* Whether the type, or each of a view's parts, is being recorded. */
bool recorder_has_type(struct recorder *recorder, const struct profile_type *type);
/* The names of all recorded types, ending with NULL. The caller frees the array alone. */
const char **recorder_types(struct recorder *recorder);

/*
 * Returns, as one window, everything since the last window that the sinks got. They will get this
 * time too, so a caller that also reads the history calls this first, and then skips the windows
 * that start inside the result. It takes some tens of milliseconds, or up to 4 s while stacks are
 * being symbolized. Fails with -ENODATA when nothing is being recorded.
 */
int recorder_recent(struct recorder *recorder, struct window **ret);

#define RECORDER_MAX_HZ 1000

struct live_request {
	/* For a type that is always on, `hz` is the least number of samples a second on each CPU.
	 */
	struct request_terms terms;

	/* Optional. Asked a few times a second, on the caller's thread; true gives -ECANCELED. */
	bool (*abandoned)(void *context);
	void *context;

	/* Used only for an on-request type, whose source samples for this request alone. */
	char **ret_remark; /* a sentence on what was probed, which the caller frees */
	struct error *err;
};

/*
 * Waits for the duration, and returns that time as a window at most 2 s later. For an on-request
 * type it can also fail as the source's request hooks do.
 */
int recorder_live(struct recorder *recorder, const struct live_request *live, struct window **ret);
