/* Makes a stored window a `struct window` again, but for its events. merger.h is much faster. */
#pragma once

#include "exporter/model/selection.h"
#include "exporter/model/window.h"
#include "exporter/sinks/store/dictionary.h"

/* Appends each `struct window_type` in a column of a row of windows. */
void window_read_types(struct dictionary *dictionary, sqlite3_stmt *row, int column, GArray *types);

/* Returns NULL if there is no such row. `selection` may leave out what it cannot want, or be NULL.
 */
struct window *window_read(struct dictionary *dictionary, int64_t rowid,
			   const struct selection *selection);
