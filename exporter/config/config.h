/*
 * Every flag's value: from the command line, else the file, else its default. It does not change
 * once the daemon has started.
 */
#pragma once

#include "exporter/base/cleanup.h"
#include "exporter/config/flags.h"

struct config;

/* Copies `arguments`, which ends with NULL and holds only flags. */
struct config *config_new(char *const *arguments);
void config_free(struct config *config);
DEFINE_AUTO(struct config, config_free)

/* Checks a flag and adds it. The struct and its name are copied, but not its other strings. */
int config_declare(struct config *config, const struct flag *flag, struct error *err);
/* Every `struct flag`, in the order of declaration. */
const GPtrArray *config_flags(const struct config *config);

/*
 * Parses the arguments, and the file that the flag "config.file" names. An error names the place
 * and the cause. Since some flags are only known once others have been read, it can `skip` unknown
 * ones, and be called again after they are declared. That frees the values that it gave before.
 */
int config_parse(struct config *config, flag_filter *skip, struct error *err);

/* The first value. NULL if there is no such flag, or it is repeatable and has no value. */
const char *config_text(const struct config *config, const char *name);
/* A count, a size in bytes, a duration in nanoseconds, or a switch. 0 for any other name. */
int64_t config_number(const struct config *config, const char *name);
/* Ends with NULL. */
const char *const *config_list(const struct config *config, const char *name);
/* Whether the command line or the file has it. */
bool config_is_given(const struct config *config, const char *name);
