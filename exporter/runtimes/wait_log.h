/*
 * What has been seen of the waits of one process's coroutines. One thread writes it as it looks at
 * the process, and another takes it at each cut. No call here blocks.
 *
 * A wait that a look finds stands for all the time since the look before. Summed over many looks,
 * that is an unbiased estimate of the time waited, however short the waits are.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "bpf/unwind/unwind.h"
#include "exporter/base/clock.h"
#include "exporter/model/trace_ids.h"

#define SITE_MAX_FRAMES 256
#define MAX_SUSPECTS 4
#define MAX_TRACED_WAITS 4
#define PEER_BYTES 56

/* Waits that mostly last longer than this are waits for work. */
#define LONG_POLL_NS (5 * NS_PER_SECOND)

enum socket_side {
	SOCKET_NONE,
	SOCKET_ACCEPTED,
	SOCKET_DIALED,
};

/* Identifies a site. It has no padding, and only the offsets that are in use count. */
struct site_stack {
	uint32_t kind;	 /* of the coroutine: the same for all that began in one function */
	uint32_t side;	 /* enum socket_side: of the socket that it reads */
	uint32_t status; /* enum unwind_status */
	uint32_t n_frames;
	uint32_t offsets[SITE_MAX_FRAMES]; /* in the runtime's file, the leaf first */
};

/* Where a coroutine was next seen after a wait. */
enum sequel {
	SEQUEL_UNKNOWN,
	SEQUEL_SAME_CALL, /* at the same site, and its outermost frames had not changed */
	SEQUEL_SAME_SITE,
	SEQUEL_ELSEWHERE,
	SEQUEL_EXITED,
	SEQUELS,
};

/* How the recent waits at a site have ended. */
struct site_habits {
	uint32_t n_ended, n_long_polls;
	uint32_t sequels[SEQUELS];

	/* These describe all the coroutines of its kind. */
	uint32_t n_brief_lives; /* those that began and ended between two looks */
	bool reads_requests;	/* one has waited on a socket that the process accepted */
};

enum site_verdict {
	SITE_IS_NEW,
	SITE_IS_IDLE,
	SITE_IS_UNDECIDED,
	SITE_IS_ACTIVE,
};

/* A place where coroutines wait. It lasts as long as its log. */
struct wait_site;

/* A coroutine that has deferred the release of the lock that another waits for. */
struct suspect {
	struct wait_site *closure; /* its one frame is the deferred call */
	struct wait_site *site;	   /* where it waited, or NULL if it was running */
};

/* A wait that has been seen for long enough to have a length of its own. */
struct timed_wait {
	struct wait_site *site;
	int64_t start_ns, end_ns;
	char peer[PEER_BYTES]; /* ADDRESS:PORT, or "" */
	struct trace_ids ids;
	unsigned int n_suspects;
	struct suspect suspects[MAX_SUSPECTS];
};

struct wait_log;

/* `host_bytes` counts the memory of all logs, atomically. */
struct wait_log *wait_log_new(int64_t now_ns, gssize *host_bytes);
/* `free_data` gets what the reader has left in each site, unless that is NULL. */
void wait_log_free(struct wait_log *log, GDestroyNotify free_data);

/* These are for the writer. */

/* Accounts for memory that it needs for the process. Returns false at the limit. */
bool wait_log_reserve(struct wait_log *log, size_t size_bytes);
/* Returns NULL at the limit, and counts the loss. */
struct wait_site *wait_log_site(struct wait_log *log, const struct site_stack *stack);
enum site_verdict wait_site_verdict(const struct wait_site *site);
unsigned int wait_site_n_waiting(const struct wait_site *site);

/* Between these two, a coroutine's time counts. */
void wait_log_enter(struct wait_log *log, struct wait_site *site);
void wait_log_leave(struct wait_log *log, struct wait_site *site);
/* Ends a regular look. */
void wait_log_advance(struct wait_log *log, int64_t now_ns);

/* Lists a wait as in progress. Returns a handle for wait_log_close(). */
GList *wait_log_open(struct wait_log *log, const struct timed_wait *wait);
/* `ended` is NULL if the wait is no longer of interest. */
void wait_log_close(struct wait_log *log, GList *handle, const struct timed_wait *ended);
/* Adds a wait that the runtime itself has timed, and that no look has counted. */
void wait_log_add_exact(struct wait_log *log, const struct timed_wait *wait);

void wait_log_note_end(struct wait_log *log, struct wait_site *site, int64_t seen_for_ns,
		       enum sequel sequel);
void wait_log_note_brief_life(struct wait_log *log, uint32_t kind);

/* These are for the reader. */

/* What happened at a site since the last reading. */
struct site_report {
	struct wait_site *site;
	struct site_habits habits;
	uint64_t time_ns, n_samples;

	GArray *lengths_ns;	   /* int64_t, of its timed waits that have ended; or NULL */
	struct timed_wait longest; /* of those */
	GArray *traced;		   /* the longest of the others that are in a span; or NULL */

	unsigned int n_ongoing;
	struct timed_wait oldest; /* of those; its end is the last look */
	GArray *traced_ongoing;	  /* the oldest in a span, however young; or NULL */
};

/* Returns a `struct site_report` for each site that has news. */
GArray *wait_log_take(struct wait_log *log, int64_t min_ongoing_ns, uint64_t *ret_n_lost);
bool wait_log_is_full(struct wait_log *log);

const struct site_stack *wait_site_stack(const struct wait_site *site);
/* The reader's own, NULL at first. */
void **wait_site_data(struct wait_site *site);
/* The writer spends less on a site that is idle. */
void wait_site_set_verdict(struct wait_site *site, enum site_verdict verdict);
