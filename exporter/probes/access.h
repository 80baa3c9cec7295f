/*
 * Checks what the daemon needs to read other processes. Each returns the cause and remedy, or NULL.
 */
#pragma once

const char *access_namespace_problem(const char *procfs);
const char *access_capability_problem(void);
/*
 * If this finds a problem, probes that run in an interrupt or in the scheduler must read no user
 * memory.
 */
const char *access_kernel_problem(void);
