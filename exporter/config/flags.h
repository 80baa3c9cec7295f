/* The one table of flags, behind the command line, the JSON file, --help and the reference. */
#pragma once

#include <cpulens/collector.h>

enum flag_type {
	FLAG_TEXT,
	FLAG_SWITCH,
	FLAG_COUNT,
	FLAG_DURATION,
	FLAG_SIZE,
};

struct flag {
	const char *name;
	enum flag_type type;
	const char *placeholder; /* stands for a text's value in --help */
	const char *preset;	 /* the default; NULL is off, "" or an empty list */
	const char *min, *max;	 /* of a number, spelled as its value is; either may be NULL */
	unsigned int max_values; /* if it is repeatable */
	bool comma_separated;	 /* one value may hold several, or none */
	bool takes_numbers;	 /* a text that JSON may also give as a number */
	bool command_line_only;
	const char *help;

	/* Optional. Refuses a value by its cause alone, or replaces it with its normal form. */
	int (*refine)(char **value, struct error *err);
};

/* The entry that stands for the switch of every collector, plugins included. */
#define COLLECTOR_SWITCH_PREFIX "collector."
#define COLLECTOR_SWITCH COLLECTOR_SWITCH_PREFIX "NAME"

/* Ends with an entry that has no name. */
extern const struct flag flag_table[];

/*
 * NULL if there is none. Plugins' names are not known while flags are read, so any name that a
 * collector could have finds COLLECTOR_SWITCH, if it is `used_as_switch`.
 */
const struct flag *flag_find(const char *name, bool used_as_switch);

/* Checks and normalises one value. `ret_number` is 0 for a text. The error is the cause alone. */
int flag_parse(const struct flag *flag, char **value, int64_t *ret_number, struct error *err);

/*
 * The flag, or the switch of one of `collectors` (which may be NULL), that `name` is most likely a
 * slip for. NULL if none is near. The caller frees it.
 */
char *flag_nearest(const char *name, const char *const *collectors);
