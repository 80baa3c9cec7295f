/*
 * The regular expression of function=, which a client wrote and so may be costly. Both the work on
 * one name and the time on all names together are limited. One thread uses a filter at a time.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/frame.h"

#define FUNCTION_FILTER_MAX_BYTES 256
#define FUNCTION_FILTER_MAX_SECONDS 2 /* on the CPU */

struct function_filter;

/* Returns NULL for a bad pattern, and says in `err` what it expected. */
struct function_filter *function_filter_new(const char *pattern, struct error *err);
void function_filter_free(struct function_filter *filter);

bool function_filter_matches_name(struct function_filter *filter, const char *name);
/* Whether the pattern is found in the name of any of the frame's functions, inlined or not. */
bool function_filter_matches(struct function_filter *filter, const struct frame *frame);

/*
 * Fails with -EINVAL if the filter has reached a limit. It has matched nothing since then, so what
 * it selected is incomplete. Accepts NULL.
 */
int function_filter_check(const struct function_filter *filter, struct error *err);
