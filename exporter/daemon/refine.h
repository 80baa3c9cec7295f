/* The rules that single flags have beyond their type. Each fits `struct flag`'s `refine`. */
#pragma once

#include <cpulens/collector.h>

int refine_not_empty(char **value, struct error *err);
int refine_listen_address(char **value, struct error *err);
/* Leaves no slash at the end. */
int refine_external_url(char **value, struct error *err);
/* Leaves "/" or the form "/a/b", with the raw bytes for which a label has escapes. */
int refine_cgroup(char **value, struct error *err);
/* Cuts the name as the kernel does. */
int refine_comm(char **value, struct error *err);
int refine_whole_seconds(char **value, struct error *err);
int refine_log_level(char **value, struct error *err);
