/* A running `cpulens worker`, as the daemon holds it. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct child {
	int socket;
	int pidfd;
	pid_t pid;
	GThread *reaper; /* NULL if there is no process */
};

/* The process has no environment, and no descriptor but the other end of `socket`, as its 0. */
int child_start(struct child *child, const char *program, struct error *err);

/*
 * Hangs up, gives the process `grace_ms` to exit, and then kills it. Returns its wait status, or -1
 * if there is no process. One that is stuck in the kernel holds the caller too, so that such
 * processes cannot pile up.
 */
int child_stop(struct child *child, int grace_ms);
