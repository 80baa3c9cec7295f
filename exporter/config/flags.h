/* What describes a flag, for the command line, the JSON file, --help and the reference. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct flag {
	const char *name;
	enum flag_type type;
	const char *placeholder;   /* stands for a text's value in --help */
	const char *default_value; /* NULL is false, "" or an empty list */
	const char *min, *max;	   /* of a number, spelled as its value is; either may be NULL */
	unsigned int max_values;   /* if it is repeatable */
	bool comma_separated;	   /* one value may hold several, or none */
	bool takes_numbers;	   /* a text that JSON may also give as a number */
	bool command_line_only;
	const char *help;

	/* Optional. Refuses a value, giving only the cause, or replaces it with its normal form. */
	int (*refine)(char **value, struct error *err);
};

/* Returns true to skip an unknown flag instead of refusing it. */
typedef bool flag_filter(const char *name, bool used_as_switch);

/* Checks that a flag's type, default and limits fit together. The error gives only the cause. */
int flag_check(const struct flag *flag, struct error *err);

/* Checks and normalises one value. `ret_number` is 0 for a text. The error gives only the cause. */
int flag_parse(const struct flag *flag, char **value, int64_t *ret_number, struct error *err);

/* These search an array of `struct flag`, and return NULL if they find none. */
const struct flag *flag_find(const GPtrArray *flags, const char *name);
/* The flag that `name` most likely misspells. The earlier one wins a tie. */
const struct flag *flag_nearest(const GPtrArray *flags, const char *name);
