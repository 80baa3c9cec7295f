/* Every flag's value: from the command line, else the file, else its default. It never changes. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/base/cleanup.h"

struct config;

/* `arguments` ends with NULL, and holds only flags. An error names the place and the cause. */
int config_load(char *const *arguments, struct config **ret, struct error *err);
void config_free(struct config *config);
DEFINE_AUTO(struct config, config_free)

/* The first value. NULL if there is no such flag, or it is repeatable and has no value. */
const char *config_text(const struct config *config, const char *name);
/* A count, a size in bytes, a duration in nanoseconds, or a switch. 0 for any other name. */
int64_t config_number(const struct config *config, const char *name);
/* Ends with NULL. */
const char *const *config_list(const struct config *config, const char *name);
/* Whether the command line or the file has it. */
bool config_is_given(const struct config *config, const char *name);

/* Refuses a --collector.NAME that names none of `collectors`, which ends with NULL. */
int config_check_collectors(const struct config *config, const char *const *collectors,
			    struct error *err);
bool config_collector_enabled(const struct config *config, const char *collector, bool by_default);
