/* Groups, by name or by number, as the user database has them now. Every function may block. */
#pragma once

#include <cpulens/collector.h>

/* Whether one of `groups` is the primary or a supplementary group of `uid`, which is in decimal. */
bool groups_have_member(const char *uid, const char *const *groups);

/* Fails with -ENOENT, and names them, if any of --web.allow-group's `groups` do not exist. */
int groups_check(const char *const *groups, struct error *err);
