#pragma once

#include "bpf/runtimes/php_jit.h"
#include "exporter/runtimes/memory.h"

/* `maps` is the text of /proc/PID/maps. Returns whether the process is a PHP that can make code. */
bool php_jit_describe(const char *maps, const struct memory *memory, struct php_jit_layout *ret);
