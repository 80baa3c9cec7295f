/* Looks for running programs that need flags before their stacks can be read. */
#pragma once

#include <cpulens/collector.h>

/* `problem` holds the cause and the remedy, and is NULL if the process needs nothing. */
typedef void survey_callback(const char *process, const char *problem);

/* Calls back for each process in the targeted cgroups whose runtime has advice to give. */
void runtimes_survey(const struct collector_host *host, survey_callback *callback);
