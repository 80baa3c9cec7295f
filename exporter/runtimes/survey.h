/* Looks for running programs that need flags before their stacks can be read. */
#pragma once

#include <cpulens/collector.h>

/* `detail` says what the process gives, or else the cause and the remedy. It may be empty. */
typedef void survey_callback(const char *process, bool works, const char *detail);

/* Calls back for each process in the targeted cgroups whose runtime has advice to give. */
void runtimes_survey(const struct collector_host *host, survey_callback *callback);
