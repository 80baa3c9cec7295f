/*
 * The causes of waits that nobody ends: those who used the CPU, the quota, the memory or the disk
 * meanwhile. Each function appends what it finds to `causes`, from events_new(), which may be
 * nothing.
 */
#pragma once

#include "exporter/sources/offcpu/causes/inquiry.h"

/* `holder` is optional: the labels of the process that the probes saw on the CPU. */
void rivals_add_cpu(const struct inquiry *inquiry, uint32_t waiter_tid, struct contest contest,
		    const struct labels *holder, struct stretch stretch, GArray *causes);
/* `cgroup` is the waiter's. */
void rivals_add_quota(const struct inquiry *inquiry, const char *cgroup, struct contest contest,
		      struct stretch stretch, GArray *causes);
void rivals_add_memory(const struct inquiry *inquiry, const char *cgroup, struct stretch stretch,
		       GArray *causes);
/*
 * A thread that retries a lock with a timeout can find it free without being woken. If that is an
 * interpreter's lock, its holder was whichever thread ran the interpreter. `stack` is the waiter's.
 */
void rivals_add_interpreter(const struct inquiry *inquiry, const struct origin *waiter,
			    struct stack *stack, struct stretch stretch, GArray *causes);
/* The collector's threads in that process. Only if it surely ran may nearby samples stand in. */
void rivals_add_collector(const struct inquiry *inquiry, uint32_t pid, bool surely_ran,
			  struct stretch stretch, GArray *causes);
/* The thread that still ran the program's code, while a pause waited for all of them to stop. */
void rivals_add_latecomer(const struct inquiry *inquiry, uint32_t pid, struct stretch stretch,
			  GArray *causes);
void rivals_add_writers(struct inquiry *inquiry, const struct disk *disk, struct stretch stretch,
			GArray *causes);
