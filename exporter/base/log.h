/* The log: logfmt lines on standard error, as Prometheus writes them. */
#pragma once

#include <cpulens/collector.h>

/* Returns the level, or -EINVAL. */
int log_level_parse(const char *name);
void log_set_level(enum log_level level);

#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
