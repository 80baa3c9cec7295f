/* What PHP's frames say about a wait. The rules also hold for a stripped interpreter. */
#include "exporter/runtimes/php/php_waits.h"

#define FPM "php-fpm*"

/* clang-format off */
static const struct wait_rule rules[] = {
	{ "zend_gc_collect_cycles", ROLE_GC, .detail = "cycle collection", .is_pause_on_cpu = true },
	{ "sem_acquire", ROLE_LOCK, .detail = "semaphore", .needs_kind = PHP_KIND },

	/* Outside a script, a worker reads only FastCGI: on a kept connection, its next request. */
	{ "*read", ROLE_NOT_LOCK, .caller = FPM, .needs_kind = PHP_KIND },
	{ "*read", ROLE_IDLE, .caller = FPM },
	{ "fcgi_accept_request", .role = ROLE_IDLE },

	/* The kernel knows the lock of a session's file. Other handlers wait for a server. */
	{ "session_start", ROLE_WORK, .detail = "session", .needs_kind = PHP_KIND },

	/* Under a web server, a script is a request. On the command line it can be a daemon. */
	{ "php_execute_script*", ROLE_WORK, .caller = FPM },
	{ "php_execute_script*", ROLE_WORK, .caller = "php-cgi*" },
	{ "php_execute_script*", ROLE_WORK, .caller = "libphp*" },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = PHP_MAPPING, .file = "" }, /* a built-in function */
	{ .calls_from = PHP_KIND },
	{},
};
/* clang-format on */

const struct wait_knowledge php_waits = { rules, libraries };
