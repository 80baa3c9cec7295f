/* The daemon's handle on a running `cpulens worker` process. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct child {
	int socket;
	int pidfd;
	pid_t pid;
	GThread *reaper; /* NULL if there is no process */
};

/* The process gets an empty environment, and only the other end of `socket`, as descriptor 0. */
int child_start(struct child *child, const char *program, struct error *err);

/*
 * Closes the socket, gives the process `grace_ms` to exit, and then kills it. Returns its wait
 * status, or -1 if there is no process. If the process is stuck in the kernel, this blocks too, so
 * that such processes cannot pile up.
 */
int child_stop(struct child *child, int grace_ms);
