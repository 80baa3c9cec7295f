/* Collects a table's rows in order, and packs them into blocks. */
#pragma once

#include <glib.h>

#include "exporter/base/cleanup.h"
#include "exporter/unwind/image.h"

/* Enough for about 500 MB of code; the table is then 34 MB. */
#define ROWS_MAX 8000000

struct rows;

struct rows *rows_new(void);
void rows_free(struct rows *rows);
DEFINE_AUTO(struct rows, rows_free)

/* The addresses that follow are in this segment; others are ignored. Go in order of file offset. */
void rows_enter(struct rows *rows, const struct segment *segment);

/* The rule holds from `address` on, in place of any that was added for there or beyond. */
void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule);
void rows_add_kind(struct rows *rows, uint64_t address, enum unwind_kind kind);

/* Whether more than ROWS_MAX were added. */
bool rows_overflowed(const struct rows *rows);

GBytes *rows_pack(const struct rows *rows);
