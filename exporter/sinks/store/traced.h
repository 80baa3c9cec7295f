/* The samples of a window that have the ids of their spans. They are never rolled up. */
#pragma once

#include "exporter/model/selection.h"
#include "exporter/model/window.h"
#include "exporter/sinks/store/dictionary.h"
#include "exporter/sinks/store/dictionary_writer.h"

/* The first release's blocks have no such table. */
bool traced_is_stored(struct database *database);

void traced_write(struct database *database, struct dictionary_writer *dictionary,
		  const struct window *window);

/* Appends those of the windows that begin in `span`. `selection` may rule ids out, or be NULL. */
void traced_read(struct dictionary *dictionary, struct span span, const struct selection *selection,
		 GArray *samples);
