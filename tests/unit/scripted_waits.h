/* What the tests of the stall detector and of causes put in the daemon's place. */
#pragma once

#include "exporter/sources/offcpu/causes/inquiry.h"

/* The root comes first. FUNCTION@FILE is a Python frame. */
struct stack *stack_of(const char *folded);

/* A thread's labels are its ids, and the cgroup /ID. */
struct labels *scripted_labels(const struct origin *origin);

/* Its evidence, timeline and writes (the `context`) are empty, for the test to fill. */
struct cause_tools scripted_tools_new(void);
void scripted_tools_clear(struct cause_tools *tools);
