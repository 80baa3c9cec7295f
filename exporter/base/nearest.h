/* Suggestions for a misspelt name. */
#pragma once

#include <stddef.h>

/* The Levenshtein distance, ignoring case. */
size_t edit_distance(const char *a, const char *b);

/* The `count` of `names` (which ends with NULL) that are most like `word`: "a, b". Free it. */
char *nearest_names(const char *word, const char *const *names, unsigned int count);
