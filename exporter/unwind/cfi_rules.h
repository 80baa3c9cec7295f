/* Runs a function's call frame instructions. */
#pragma once

#include "exporter/unwind/cfi.h"
#include "exporter/unwind/rows.h"

/* Adds rows from the function's start on. The caller adds the row that ends it. */
void cfi_add_rows(const struct cfi *cfi, const struct cfi_function *function,
		  const struct machine *machine, struct rows *rows);
