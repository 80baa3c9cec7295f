/* The daemon's own flags. Collectors declare theirs in their descriptors. */
#pragma once

#include "exporter/config/config.h"

/* Ends with an entry that has no name. */
extern const struct flag daemon_flags[];

/* Returns a config that has these flags, parsed from `arguments` and the file. */
int daemon_flags_parse(char *const *arguments, flag_filter *skip, struct config **ret,
		       struct error *err);
