/* Measures the total CPU time and memory of the worker processes. Any thread may call it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct meter;

struct meter *meter_new(void);
struct meter *meter_ref(struct meter *meter);
void meter_unref(struct meter *meter);

/* Adds a running child of this process. Reaped children are counted without this. */
void meter_add(struct meter *meter, pid_t pid);

struct meter_reading {
	double cpu_seconds;	/* never falls */
	uint64_t private_bytes; /* resident, without the libraries that the daemon has too */
};

struct meter_reading meter_read(struct meter *meter);
