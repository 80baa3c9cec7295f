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

/*
 * Selects the segment for the following rows; addresses outside it are ignored. Enter segments in
 * order of file offset.
 */
void rows_enter(struct rows *rows, const struct segment *segment);

/* The rule holds from `address` on, and replaces any rows at or after that address. */
void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule);
void rows_add_kind(struct rows *rows, uint64_t address, enum unwind_kind kind);

/* Whether more than ROWS_MAX were added. */
bool rows_overflowed(const struct rows *rows);

GBytes *rows_pack(const struct rows *rows);
