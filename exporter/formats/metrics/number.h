/* Numbers as the text formats spell them. Each function returns the end, and writes no NUL. */
#pragma once

#include <stdint.h>

#define NUMBER_MAX_BYTES 32

char *number_put_integer(char *out, uint64_t value);

/* Reads back as the same double, and shows no digits of binary noise: 5482.82 stays 5482.82. */
char *number_put_double(char *out, double value);
