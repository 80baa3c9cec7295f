/* Made-up stalls with causes, for the tests of their profiles and of the page. */
#pragma once

#include "exporter/model/event_facts.h"
#include "tests/store/windows.h"

#define MS NS_PER_MS

/* A thread, a process or a peer. Times are in milliseconds, and nothing has a default. */
struct party {
	const char *relation, *cgroup, *comm, *thread, *reason, *detail, *function, *device, *peer;
	const char *bytes, *stack;
	uint32_t pid, tid;
	int64_t ms, ms_before_end;
	bool ongoing, deadlock;
};

static inline struct event make_event(struct party party, int64_t end_ns)
{
	struct label_number pid = label_number(party.pid);

	return (struct event){
		.end_ns = end_ns - party.ms_before_end * MS,
		.duration_ns = party.ms * MS,
		.tid = party.tid,
		.stack = party.stack ? make_stack(party.stack, 0) : NULL,
		.labels = LABELS_NEW({ LABEL_RELATION, party.relation },
				     { LABEL_CGROUP, party.cgroup }, { LABEL_COMM, party.comm },
				     { LABEL_THREAD, party.thread }, { LABEL_PID, pid.text },
				     { LABEL_REASON, party.reason }, { LABEL_DETAIL, party.detail },
				     { LABEL_FUNCTION, party.function },
				     { LABEL_DEVICE, party.device }, { LABEL_PEER, party.peer },
				     { LABEL_BYTES, party.bytes },
				     { LABEL_ONGOING, party.ongoing ? LABEL_TRUE : NULL },
				     { LABEL_DEADLOCK, party.deadlock ? LABEL_TRUE : NULL }),
	};
}

/* The result of each is good until the next of its kind is added. */
#define add_wait(window, ...) add_wait_of((window), (struct party){ __VA_ARGS__ })
#define add_cause(stall, ...) add_cause_of((stall), (struct party){ __VA_ARGS__ })

static inline struct event *add_wait_of(struct window *window, struct party party)
{
	struct event stall = make_event(party, window->end_ns - MS);

	stall.type = offcpu_type.name;
	g_array_append_val(window->events, stall);
	return &g_array_index(window->events, struct event, window->events->len - 1);
}

static inline struct event *add_cause_of(struct event *stall, struct party party)
{
	struct event cause = make_event(party, stall->end_ns);

	stall->causes = g_array_append_val(stall->causes ?: events_new(), cause);
	return &g_array_index(stall->causes, struct event, stall->causes->len - 1);
}

/* With no reason, it ran. A wait for events is an idle one. */
static inline void add_deed(struct event *cause, const char *folded, const char *reason,
			    uint64_t count, int64_t ms)
{
	bool is_idle = g_strcmp0(reason, "poll") == 0;
	struct whose whose = { .cgroup = labels_get(cause->labels, LABEL_CGROUP),
			       .comm = labels_get(cause->labels, LABEL_COMM),
			       .thread = labels_get(cause->labels, LABEL_THREAD),
			       .pid = labels_get_number(cause->labels, LABEL_PID),
			       .tid = cause->tid,
			       .reason = reason,
			       .other = { LABEL_IDLE, is_idle ? LABEL_TRUE : NULL } };
	struct sample sample = make_sample(make_stack(folded, 0), count, whose);

	sample.value = ms * MS;
	cause->samples = g_array_append_val(cause->samples ?: samples_new(), sample);
}

#define SHOP .cgroup = "/shop/api", .comm = "shop", .pid = 7

/* checkout waits for flusher's lock, flusher for PostgreSQL, and that for a disk that is busy. */
static inline struct event *add_chain(struct window *window)
{
	struct event *stall = add_wait(window, SHOP, .thread = "checkout", .tid = 11, .ms = 800,
				       .reason = "lock", .detail = "mutex", .function = "price_of",
				       .stack = "main;checkout;price_of;pthread_mutex_lock");
	struct event *cause =
		add_cause(stall, .relation = RELATION_HELD_LOCK, SHOP, .thread = "flusher",
			  .tid = 12, .ms = 800, .reason = "io", .function = "flush_prices",
			  .stack = "main;flush_prices;recv");

	add_deed(cause, "main;flush_prices;encode", NULL, 2, 100);
	cause = add_cause(stall, .relation = RELATION_REPLIED, .cgroup = "/shop/db",
			  .comm = "postgres", .thread = "postgres", .pid = 4242, .tid = 4242,
			  .ms = 700, .ms_before_end = 30, .reason = "disk", .detail = "fsync",
			  .device = "vda", .function = "XLogFlush");
	add_deed(cause, "PostgresMain;Commit;XLogFlush;fsync", "disk", 1, 620);
	add_deed(cause, "PostgresMain;ExecUpdate", NULL, 1, 50);
	add_deed(cause, "PostgresMain;ReadCommand", "poll", 0, 30);
	add_cause(stall, .relation = RELATION_WROTE_TO_DISK, .cgroup = "/backup", .device = "vda",
		  .bytes = "6442450944");
	return stall;
}

/* audit is no part of the cycle, but waits for a thread that is. */
static inline struct event *add_deadlock(struct window *window, int64_t ms)
{
	struct event *stall =
		add_wait(window, SHOP, .thread = "audit", .tid = 20, .ms = ms, .reason = "lock",
			 .function = "sum", .stack = "main;sum", .ongoing = true, .deadlock = true);

	for (int i = 0; i < 3; i++)
		add_cause(stall, .relation = RELATION_HELD_LOCK, SHOP, .ms = ms, .reason = "lock",
			  .thread = i % 2 ? "refund" : "pay", .tid = 21 + i % 2,
			  .function = i % 2 ? "lock_order" : "lock_account",
			  .stack = i % 2 ? "main;lock_order" : "main;lock_account");
	return stall;
}
