/* The daemon's table of runtimes. It has a file to itself, so that a test can link another. */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/runtime.h"

#define DECLARATION(name) extern const struct runtime name##_runtime;
#define ENTRY(name) &name##_runtime,

RUNTIMES(DECLARATION, DECLARATION, DECLARATION)

const struct runtime *const runtimes[] = { RUNTIMES(ENTRY, ENTRY, ENTRY) NULL };
