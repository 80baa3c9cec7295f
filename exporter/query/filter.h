/*
 * The parameters that select by a label. People paste their values from kubectl, systemctl, ps and
 * /proc, so each value is reduced to the spelling that samples have, or refused.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/selection.h"

struct filter {
	const char *name; /* of the parameter */
	const char *key;  /* of the label that it tests */

	/*
	 * Takes a value with no space around it, and returns the clean one for the caller to free.
	 * Or it returns NULL, and says in `err` what it expected.
	 */
	char *(*clean)(const char *value, struct error *err);
	/* As in `struct label_filter`. */
	bool (*passes)(const char *wanted, const char *value);
	bool tries_given; /* the value may also be right as it was given */

	/* It picks out a process or a cgroup, as a type that is recorded on request requires. */
	bool names_subject;
	/* Optional. One more value, which only a list of stalls takes. */
	const char *stalls_value;
};

/* The values of idle=. */
#define IDLE_INCLUDE "include"
#define IDLE_EXCLUDE "exclude"
#define IDLE_ONLY "only"

/* The last has no name. */
extern const struct filter filters[];

/* NULL if there is none. */
const struct filter *filter_find(const char *name);

/* For label.KEY=, of which a request may have so many. It borrows the name. */
#define FILTER_MAX_OWN_LABELS 8
struct filter filter_for_own_label(const char *name);

/* The `clean` of build_id=, which tests frames and not a label. */
char *filter_clean_build_id(const char *value, struct error *err);

/* A copy without the spaces, or the pair of quotes, around it. */
char *filter_trim(const char *value);

/* Reads a parameter that is a number. Fails with -EINVAL, and says what it expected. */
int filter_read_number(const char *value, uint32_t min, uint32_t max, uint32_t *ret,
		       struct error *err);
