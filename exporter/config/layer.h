/* The settings that come from one place: the command line, the file, or the defaults. */
#pragma once

#include <glib.h>

#include "exporter/config/flags.h"

struct setting {
	const struct flag *flag;
	char *place;	/* where it was set, to begin a message with */
	GArray *values; /* of strings; ends with NULL */
	int64_t number;
};

/* A layer maps names to settings. */
GHashTable *layer_new(void);

/* Returns the setting of that name, made without values if it is new. */
struct setting *layer_ensure(GHashTable *layer, const char *name, const struct flag *flag,
			     const char *place);

/* Checks a value and appends it. The error begins with the place. */
int setting_add(struct setting *setting, const char *value, struct error *err);

/* `arguments` ends with NULL, and holds only flags. */
int layer_read_arguments(GHashTable *layer, char *const *arguments, struct error *err);
int layer_read_json(GHashTable *layer, const char *path, struct error *err);

/* Refuses a name that no flag has. `dashes` goes before the name that is suggested instead. */
int layer_refuse_name(const char *place, const char *name, const char *dashes,
		      const char *const *collectors, struct error *err);
