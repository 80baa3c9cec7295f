/*
 * How a cgroup's path becomes its `cgroup` label, in metrics and in profiles alike. A label is
 * valid UTF-8, and no two cgroups have the same one.
 *
 * A byte that is not UTF-8 becomes U+FFFD and two hexadecimal digits. So do the three bytes of a
 * real U+FFFD that could be mistaken for such an escape. A backslash would not do, since systemd
 * puts a literal \x2d in its names.
 */
#pragma once

#include <stdint.h>

/* The probes cut a path at these limits, so one that reaches either may have been cut. */
#define CGROUP_CUT_LEVELS 32
#define CGROUP_CUT_BYTES 895

/* The label of the cgroups that are not below the root that the daemon sees. */
#define CGROUP_LABEL_OUTSIDE "[outside]"

/* All of these return a string that the caller frees. */

/* A path that reaches a limit keeps its outer names, and ends in "/[cgroup ID]". */
char *cgroup_label(const char *path, uint64_t id);

/* For what a user or a plugin gives, which may be a label already or a path with raw bytes. */
char *cgroup_label_from_text(const char *text);

/* Undoes the escapes. */
char *cgroup_label_to_path(const char *label);
