/* The options of the recorder's work queues: the real clock, and limits that suit this host. */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/worker/work_queue.h"

/* The queues use `probes` to find a cgroup's path, so it must outlive them. */
struct work_queue_options queue_options_new(struct probes *probes, int wake_fd);
