/* The settings that come from one place: the command line, the file, or the defaults. */
#pragma once

#include <glib.h>

#include "exporter/config/flags.h"

struct setting {
	const struct flag *flag;
	char *place;	/* where it was set; error messages begin with it */
	GArray *values; /* of strings; ends with NULL */
	int64_t number;
};

/* A layer maps names to settings. */
GHashTable *layer_new(void);

/* Returns the flag's setting, which has no values if it is new. */
struct setting *layer_ensure(GHashTable *layer, const struct flag *flag, const char *place);

/* Checks a value and appends it. The error begins with the place. */
int setting_add(struct setting *setting, const char *value, struct error *err);

/* Reads settings into `layer`. */
struct layer_reader {
	GHashTable *layer;
	const GPtrArray *flags; /* struct flag */
	flag_filter *skip;	/* optional */
};

/* `arguments` ends with NULL, and holds only flags. */
int layer_read_arguments(const struct layer_reader *reader, char *const *arguments,
			 struct error *err);
/* `text` has a NUL after its `size_bytes`. `path` is only for errors. */
int layer_read_json(const struct layer_reader *reader, const char *path, const char *text,
		    size_t size_bytes, struct error *err);

/* Refuses an unknown name, and suggests the nearest flag with `dashes` before it. */
int layer_refuse_name(const struct layer_reader *reader, const char *place, const char *name,
		      const char *dashes, struct error *err);
