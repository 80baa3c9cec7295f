/*
 * Follows a wait to its root. The first cause is the thread that ended it, with what that did
 * meanwhile. If it mostly waited itself, the next is the thread that ended that wait, and so on.
 * The chain stops at work on a CPU, a sleep, a disk, another host, or wherever the evidence is
 * unclear.
 */
#pragma once

#include "exporter/sources/offcpu/causes/inquiry.h"

/* These append to `causes`, from events_new(). `reason` is the wait's, as finally decided. */

void chain_follow_ended(struct inquiry *inquiry, const struct note_chain *note,
			enum wait_reason reason, GArray *causes);
/* Returns whether the chain is a cycle. Its last cause is then the thread that it returns to. */
bool chain_follow_ongoing(struct inquiry *inquiry, const struct open_thread *waiter,
			  enum wait_reason reason, uint64_t until_ns, GArray *causes);

/* ADDRESS:PORT, which the caller frees. */
char *peer_text(const struct peer *peer);
