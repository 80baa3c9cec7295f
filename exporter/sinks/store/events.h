/* The events of a block's windows, with their samples and causes. */
#pragma once

#include "exporter/model/event_list.h"
#include "exporter/sinks/store/dictionary.h"
#include "exporter/sinks/store/dictionary_writer.h"

void events_write(struct database *database, struct dictionary_writer *dictionary,
		  const struct window *window);

/* Offers the list the events of the windows that overlap `span`. */
void events_read(struct dictionary *dictionary, struct event_list *list, struct span span);
