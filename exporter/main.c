#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "exporter/base/heap.h"
#include "exporter/base/log.h"
#include "exporter/daemon/doctor.h"
#include "exporter/daemon/privileges.h"
#include "exporter/daemon/query_command.h"
#include "exporter/daemon/reference.h"
#include "exporter/daemon/serve.h"
#include "exporter/daemon/worker_methods.h"
#include "exporter/sources/pmu/listing.h"

/* A command has one of the two functions, and each returns the exit status. */
struct command {
	const char *name;
	const char *help; /* NULL hides it */
	/* Is called before anything else, with the arguments after its name. */
	int (*run)(char **arguments);
	/* Takes the daemon's flags. */
	int (*run_with_flags)(struct setup *setup);
};

static int run_worker(char **arguments G_GNUC_UNUSED)
{
	return worker_main(worker_methods);
}

/* The doctor runs with the daemon's capabilities, so that it finds the same problems. */
static int run_doctor(struct setup *setup)
{
	struct error err;

	if (privileges_reduce(setup->config, &err) == 0)
		return doctor_main(setup);
	log_error("%s", err.message);
	return EXIT_FAILURE;
}

static int run_events(char **arguments)
{
	if (!*arguments)
		return pmu_print_events();
	fputs("usage: cpulens events\n", stderr);
	return EXIT_USAGE;
}

static const struct command commands[] = {
	{
		.name = "worker",
		.run = run_worker,
	},
	{
		.name = "doctor",
		.help = "Say what works on this host with these flags, and how to mend the rest.",
		.run_with_flags = run_doctor,
	},
	{
		.name = "query",
		.help = "Print a profile straight from the files of --storage.path.",
		.run = query_main,
	},
	{
		.name = "explain",
		.help = "Say what changed, from the files of --storage.path.",
		.run = explain_main,
	},
	{
		.name = "events",
		.help = "List the events that this host can count, for --collector.pmu.events.",
		.run = run_events,
	},
	{
		.name = "reference",
		.help = "Print the reference of `flags`, `metrics` or `routes` as Markdown.",
		.run = reference_main,
	},
};

static int print_help(const struct setup *setup)
{
	puts("usage: cpulens [COMMAND] [FLAG...]\n\n"
	     "A Prometheus exporter with a profile behind its metrics. Without a command, it serves.\n\n"
	     "Commands:");
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (commands[i].help)
			printf("  %-11s%s\n", commands[i].name, commands[i].help);
	reference_print_help(setup);
	return EXIT_SUCCESS;
}

static int refuse(const char *message)
{
	g_autofree char *valid = g_utf8_make_valid(message, -1);

	fprintf(stderr, "cpulens: %s\n", valid);
	return EXIT_USAGE;
}

/* Counters take a descriptor for each event on each CPU, far past the usual soft limit of 1024. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		log_warn("cannot raise the limit on open files: %m");
}

static int run_with_flags(int (*run)(struct setup *setup), char **arguments)
{
	__attribute__((cleanup(setup_clear))) struct setup setup = { 0 };
	struct error err;

	if (setup_parse_flags(&setup, arguments, &err) < 0)
		return refuse(err.message);
	if (config_number(setup.config, "version") && !config_number(setup.config, "help")) {
		puts("cpulens, version " CPULENS_VERSION " (revision " CPULENS_REVISION ")");
		return EXIT_SUCCESS;
	}

	log_set_level(log_level_parse(config_text(setup.config, "log.level")));
	raise_descriptor_limit();
	if (setup_load_collectors(&setup, &err) < 0)
		return refuse(err.message);
	if (config_number(setup.config, "help"))
		return print_help(&setup);

	signal(SIGPIPE, SIG_IGN);
	if (setup_complete(&setup, &err) < 0)
		return refuse(err.message);
	if (config_number(setup.config, "config.check")) {
		puts("The configuration is valid.");
		return EXIT_SUCCESS;
	}
	return run(&setup);
}

int main(int argc, char **argv)
{
	struct error err;

	heap_configure();
	if (argc < 2 || argv[1][0] == '-')
		return run_with_flags(serve_main, argv + MIN(argc, 1));

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(argv[1], commands[i].name) != 0)
			continue;
		if (commands[i].run)
			return commands[i].run(argv + 2);
		return run_with_flags(commands[i].run_with_flags, argv + 2);
	}
	error_set(&err, 0, "%s: unknown command; cpulens --help lists them all", argv[1]);
	return refuse(err.message);
}
