/*
 * The one list of runtimes, from which the probes and the daemon both make their tables. Each NAME
 * has a `struct runtime NAME_runtime` in exporter/runtimes/NAME/. One that is listed WITH_STEP or
 * WITH_JIT also has a header here, as step.h describes.
 *
 * The daemon asks them in this order, so perf maps only symbolize what no other runtime could.
 */
#pragma once

#include "bpf/runtimes/go_labels.h"
#include "bpf/runtimes/java.h"
#include "bpf/runtimes/node.h"
#include "bpf/runtimes/perl.h"
#include "bpf/runtimes/php.h"
#include "bpf/runtimes/php_jit.h"
#include "bpf/runtimes/python.h"
#include "bpf/runtimes/ruby.h"
#include "bpf/runtimes/ruby_yjit.h"

/* clang-format off */
#define RUNTIMES(WITH_STEP, WITH_JIT, WITHOUT_STEP) \
	WITH_STEP(python) \
	WITH_STEP(ruby) \
	WITH_STEP(php) \
	WITH_STEP(perl) \
	WITH_JIT(java) \
	WITH_JIT(ruby_yjit) \
	WITH_JIT(node) \
	WITH_JIT(php_jit) \
	WITHOUT_STEP(go) \
	WITHOUT_STEP(dotnet) \
	WITHOUT_STEP(perf_map)
/* clang-format on */

/* Those that read a program's own labels, as labels.h describes. */
#define RUNTIMES_WITH_LABELS(EACH) EACH(go)

#define RUNTIME_ID(name) RUNTIME_ID_##name,
#define RUNTIME_SKIP(name)

/* A runtime's id is its position in the list, from 1. Ids are never stored. */
enum {
	RUNTIME_ID_NONE,
	RUNTIMES(RUNTIME_ID, RUNTIME_ID, RUNTIME_ID)
};
