/* Checks and normalises the values of particular flags. Each fits `struct flag`'s `refine`. */
#pragma once

#include <cpulens/collector.h>

int refine_not_empty(char **value, struct error *err);
int refine_listen_address(char **value, struct error *err);
/* Removes trailing slashes. */
int refine_external_url(char **value, struct error *err);
/* Also removes the path of a signal. */
int refine_otlp_endpoint(char **value, struct error *err);
/* Normalises to "/" or "/a/b", and turns a label's escapes back into raw bytes. */
int refine_cgroup(char **value, struct error *err);
/* Cuts the name as the kernel does. */
int refine_comm(char **value, struct error *err);
int refine_whole_seconds(char **value, struct error *err);
int refine_log_level(char **value, struct error *err);
