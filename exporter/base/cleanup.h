/*
 * Release on leaving a scope, for the types that g_autoptr() cannot name:
 *
 *	AUTO(window_unref) struct window *window = ...;
 *	AUTO_CLOSE int fd = ...;
 *
 * g_steal_pointer() and g_steal_fd() hand the object on instead.
 */
#pragma once

#include <stdio.h>
#include <unistd.h>

#define DEFINE_AUTO(type, release)                                                                \
	static inline void release##_auto(type **object) /* NOLINT(bugprone-macro-parentheses) */ \
	{                                                                                         \
		if (*object)                                                                      \
			release(*object);                                                         \
	}

#define AUTO(release) __attribute__((cleanup(release##_auto)))

DEFINE_AUTO(FILE, fclose)

static inline void fd_clear(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

#define AUTO_CLOSE __attribute__((cleanup(fd_clear)))
