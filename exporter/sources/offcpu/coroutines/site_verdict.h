/* Decides whether the coroutines that wait at a site are idle. docs/go.md has the rules. */
#pragma once

#include "exporter/runtimes/coroutines.h"
#include "exporter/runtimes/wait_rule.h"

/* `role` is what the rules for threads, and so the user's own frames, make of the stack. */
enum site_verdict site_verdict_decide(const struct coroutine_meaning *meaning, enum wait_role role,
				      enum socket_side side, const struct site_habits *habits);
