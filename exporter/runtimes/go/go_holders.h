/*
 * Looks for the goroutine that holds a lock. A Go mutex records no owner, but `defer mu.Unlock()`
 * leaves a closure with the lock's address on its holder's stack. Such words can also be left over
 * from an earlier call, so they only make a suspect.
 */
#pragma once

#include "exporter/runtimes/go/go_process.h"

struct go_holders {
	unsigned int count;
	struct go_holder {
		struct suspect suspect;
		uint64_t address;
		struct goroutine_mark mark;
		int64_t first_ns, last_ns; /* it was seen in its own wait from and until then */
	} all[MAX_SUSPECTS];
};

/* Searches the goroutines that were recently active. */
void go_holders_find(struct go_process *process, const struct sighting *waiter,
		     struct go_holders *ret);
/* Call it at each later reading that finds the waiter still there. */
void go_holders_check(struct go_process *process, struct go_holders *holders);
/*
 * Gives a wait that has ended its suspects: those that ran, and those whose own wait covered most
 * of it and has ended too.
 */
void go_holders_conclude(struct go_process *process, const struct go_holders *holders,
			 struct timed_wait *wait);
