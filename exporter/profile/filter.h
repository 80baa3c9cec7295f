/*
 * The filters that select by a name. People paste their values from kubectl, systemctl, ps and
 * /proc, so each is reduced to the spelling that samples have, or refused.
 */
#pragma once

#include <cpulens/collector.h>

/*
 * Each takes a value with no space around it, and returns the clean one for the caller to free. Or
 * it returns NULL, and words what it expected in `err`.
 */
typedef char *(*filter_cleaner)(const char *value, struct error *err);

/* A path with no slash at its end, so the root is "". */
char *filter_clean_cgroup(const char *value, struct error *err);
/* It may still lack its suffix. */
char *filter_clean_unit(const char *value, struct error *err);
/* In lower case, and without dashes. */
char *filter_clean_pod_uid(const char *value, struct error *err);
char *filter_clean_container_id(const char *value, struct error *err);
char *filter_clean_build_id(const char *value, struct error *err);
/* What the kernel keeps of a process's name. */
char *filter_clean_comm(const char *value, struct error *err);

/* A copy without the spaces, or the pair of quotes, around it. */
char *filter_trim(const char *value);
