/* What Perl's frames say about a wait. The rules also hold for a stripped interpreter. */
#include "exporter/runtimes/perl/perl_waits.h"

/* clang-format off */
static const struct wait_rule rules[] = {
	/* The children of a pre-forking server can take turns at accept() through a lock. */
	{ "Net::Server::*accept", .role = ROLE_IDLE },

	/* A queue's consumers take its lock only to wait for work. */
	{ "Thread::Queue::dequeue*", .role = ROLE_NOT_LOCK },
	/* lock() of threads::shared. From 5.38 a stripped Perl has neither symbol. */
	{ "Perl_pp_lock", ROLE_LOCK, .detail = "Perl lock" },
	{ "Perl_sharedsv_locksv", ROLE_LOCK, .detail = "Perl lock" },

	/* Every PSGI server, and Mojolicious, calls the application through these. */
	{ "Plack::Util::run_app", .role = ROLE_WORK },
	{ "Mojolicious::handler", .role = ROLE_WORK },
	{},
};

static const struct library_pattern libraries[] = {
	{ .calls_from = PERL_KIND },
	/* The core modules, as Debian, conda-forge and Perl's own installer place them. */
	{ .mapping = PERL_MAPPING, .file = "*/perl/5.*", .unless_file = "/usr/local/*" },
	{ .mapping = PERL_MAPPING, .file = "*/perl-base/*" },
	{ .mapping = PERL_MAPPING, .file = "*/lib/perl5/5.*", .unless_file = "*/site_perl/*" },
	{ .mapping = PERL_MAPPING, .file = "*/core_perl/*" },
	{},
};
/* clang-format on */

const struct wait_knowledge perl_waits = { rules, libraries };
