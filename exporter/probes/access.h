/*
 * Checks what the daemon needs to read other processes. Each returns the cause and remedy, or NULL.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

const char *access_namespace_problem(const char *procfs);
const char *access_capability_problem(void);
/*
 * If this finds a problem, probes that run in an interrupt or in the scheduler must read no user
 * memory.
 */
const char *access_kernel_problem(void);

/* Whether a return probe crashes a process whose seccomp filter does not know of it. */
bool access_filters_return_probes(void);

/* The inode of the pid namespace that this procfs shows, or 0 if that is the host's. */
uint32_t access_pid_namespace(const char *procfs);
