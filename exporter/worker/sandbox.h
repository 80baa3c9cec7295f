/* How a worker confines itself before it looks at any file. */
#pragma once

#include <cpulens/collector.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

/* This limit covers the heap, but not the files that are mapped for reading. */
#define SANDBOX_MEMORY_BYTES (512 << 20)

/* Switches to the user nobody if it can, drops all capabilities for good, and caps its memory. */
int sandbox_drop_privileges(struct error *err);

/*
 * Also installs a seccomp filter: the process can then only compute, and use descriptors that it is
 * sent.
 */
int sandbox_enter(struct error *err);
