/* Compares the --target flags with the host, so that a slip does not quietly record nothing. */
#pragma once

#include <cpulens/collector.h>

/*
 * Refuses a cgroup that does not exist and looks like a list, a pattern or a directory under
 * /sys/fs/cgroup. Logs every other cgroup and process name that matches nothing yet.
 */
int targets_check(const struct collector_host *host, struct error *err);
