/*
 * What a frame says about a wait. The kernel sees only a system call, and the same futex or
 * epoll_wait() serves a lock in one program and an idle pool in another. Each runtime brings rules
 * for its own frames, and sources/offcpu/ has those for native libraries and servers.
 */
#pragma once

#include <stdbool.h>

enum wait_role {
	ROLE_UNKNOWN, /* no rule matched */
	ROLE_LOCK,
	ROLE_IDLE, /* the thread has nothing to do */
	ROLE_WORK, /* it is in the middle of a request */
	ROLE_GC,   /* the runtime's collector holds it up */
	/* It is no lock. Whether it is idle depends on how the thread behaves. */
	ROLE_NOT_LOCK,
};

/* The first rule of a list that matches any frame of the stack decides. Patterns may have *. */
struct wait_rule {
	const char *function;
	enum wait_role role;
	/* Locks and idle waits look alike to the probes here, so each long wait needs its stack. */
	bool shares_site;
	/* A pool's idle threads may queue on this kind of lock: see behaviour_is_follower(). */
	bool may_guard_queue;
	/* Its memory has the id of the thread that holds it: see bpf/offcpu/wait_owners.bpf.h. */
	bool records_owner;
	bool runtime_knows_owner; /* or else its runtime's list_threads() gives that thread */
	/* A thread that runs code in the file which takes this lock must be holding it. */
	bool guards_its_file;
	/* With ROLE_GC: it waits for a stop of the world, which is one stall for all threads. */
	bool is_in_pause;
	bool asks_for_pause; /* and it is the thread that needed one */
	/* With ROLE_GC: the thread itself collects, so a slow turn that is mostly here is a pause.
	 */
	bool is_pause_on_cpu;
	/* With ROLE_IDLE: the thread is the runtime's own, so its slow turns delay no request. */
	bool is_background;
	bool collects;	    /* and it is the collector's */
	bool is_innermost;  /* only the innermost frame of `needs_kind` can match */
	const char *detail; /* optional; becomes the label `detail` */

	const char *file;   /* optional: the function's source file */
	const char *caller; /* optional: the calling frame's function, or the name of its mapping */
	/* Optional: the stack must have a frame of this kind, which earlier rules depend on. */
	const char *needs_kind;
	const char *lacks_kind; /* optional: the stack must have no frame of this kind */
};

/* Frames that are not the program's own, which a list of stalls skips to find its `function`. */
struct library_pattern {
	/* A frame must match each that is set. */
	const char *function, *file, *mapping;
	const char *unless_file;
	const char *calls_from; /* only native frames match, in a stack with frames of this kind */
};

/* The last of each list is empty. Either may be NULL. */
struct wait_knowledge {
	const struct wait_rule *rules;
	const struct library_pattern *libraries;
};
