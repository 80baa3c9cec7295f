/* Works out a `struct java_layout` from a JVM's own tables. */
#pragma once

#include <cpulens/collector.h>

#include "bpf/runtimes/java_layout.h"
#include "exporter/runtimes/java/vm_structs.h"

/*
 * `base` is where libjvm.so begins. Fails with -EAGAIN while the JVM is starting, and with -ENOTSUP
 * if its tables lack something. It leaves `salt` 0.
 */
int java_describe(const struct memory *memory, uint64_t base, struct java_layout *ret,
		  struct pause_clock *ret_pauses, struct error *err);
