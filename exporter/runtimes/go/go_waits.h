/* What Go's frames say about a wait. */
#pragma once

#include "exporter/runtimes/coroutines.h"
#include "exporter/runtimes/wait_rule.h"

extern const struct wait_knowledge go_waits;

/* As in a `struct coroutine_runtime`. */
struct coroutine_meaning go_waits_explain(const struct stack *stack);
bool go_waits_is_deferred_by(const char *closure, const char *function);
