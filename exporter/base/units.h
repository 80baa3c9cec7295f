/*
 * Durations and sizes, as Prometheus spells them. Both fail with -EINVAL, or -ERANGE if too large.
 */
#pragma once

#include <stdint.h>

/* Whole numbers of y, w, d, h, m, s and ms, the larger unit first, such as "1h30m"; or "0". */
int duration_parse(const char *text, int64_t *ret_ns);

/* A number of B, KB, MB, GB, TB or PB, such as "1.5GB"; or "0". KB and KiB are both 1024 bytes. */
int size_parse(const char *text, int64_t *ret_bytes);
