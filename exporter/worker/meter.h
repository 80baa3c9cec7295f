/* What the worker processes cost, all together. Safe from any thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct meter;

struct meter *meter_new(void);
struct meter *meter_ref(struct meter *meter);
void meter_unref(struct meter *meter);

/* Counts a child of this process. Those that have been reaped count in any case. */
void meter_add(struct meter *meter, pid_t pid);

struct meter_reading {
	double cpu_seconds;	/* never falls */
	uint64_t private_bytes; /* resident, without the libraries that the daemon has too */
};

struct meter_reading meter_read(struct meter *meter);
