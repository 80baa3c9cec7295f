/* For the tests of work queues and of their owners: a clock that the test moves, and gates. */
#pragma once

#include "exporter/worker/work_queue.h"

/* The caller closes `wake_fd`. Each cgroup is a tenant of its own. */
struct work_queue_options test_queue_options(void);

/* Blocks until `wake_fd` has been raised. It fails the test rather than hang. */
void await_wake(const struct work_queue_options *options);

int64_t test_clock_ns(void);
void test_clock_advance(int64_t ns);
/* From now on, each reading on this thread advances the clock, so that timeouts pass at once. */
void test_clock_set_step(int64_t ns);

/* A job can wait at a gate until the test opens it, and the other way round. Zeros are shut. */
struct gate {
	bool is_open;
};

void gate_open(struct gate *gate);
void gate_wait(const struct gate *gate);
