/*
 * Questions for the name service switch, which may wait on LDAP or DNS for minutes. Each runs on a
 * thread of its own, so that a request can give up on it and the daemon can stop without it.
 * Requests that ask the same question at once share the answer. No answer is kept.
 */
#pragma once

#include <stdbool.h>

#define LOOKUP_SECONDS 5

struct lookups;

typedef bool (*lookup_function)(const char *key, const char *const *arguments);

/* Copies `arguments`, which ends with NULL. */
struct lookups *lookups_new(lookup_function function, const char *const *arguments);
void lookups_free(struct lookups *all);

/* Returns the answer as 0 or 1, -ETIMEDOUT, or -EBUSY if too many are waiting. Any thread. */
int lookups_ask(struct lookups *all, const char *key);
