/*
 * Pushes the history's windows in order, on a thread of its own. The history is its queue, so it
 * holds one window however long the receiver is away.
 */
#pragma once

#include "exporter/sinks/otlp/client.h"
#include "exporter/sinks/store/history.h"

enum push_outcome {
	PUSH_SENT,
	PUSH_REFUSED, /* by the receiver, in whole or in part */
	PUSH_EXPIRED, /* the history no longer had it */
	PUSH_OUTCOMES,
};

struct push_stats {
	uint64_t windows[PUSH_OUTCOMES];
	uint64_t n_pending, n_retries, rejected_profiles;
};

struct pusher;

/* Takes over the client. With an empty `storage_path`, a restart begins afresh. */
struct pusher *pusher_new(struct otlp_client *client, struct history *history,
			  const char *storage_path);
/* Goes on for up to 2 s with the windows that are left. */
void pusher_free(struct pusher *pusher);

/* These two are safe from any thread, and never wait for the receiver. */
void pusher_note_window(struct pusher *pusher, struct span span);
struct push_stats pusher_stats(struct pusher *pusher);
