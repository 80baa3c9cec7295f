/* Parses the times in a request's parameters. */
#pragma once

#include <stdint.h>

/*
 * Unix seconds or milliseconds, with a fraction or without; RFC 3339, where a space before the
 * offset stands for `+`; `now`; or `now-` and a duration. Fails with -EINVAL.
 */
int instant_parse(const char *text, int64_t now_ns, int64_t *ret_ns);
