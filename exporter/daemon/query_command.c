#include "exporter/daemon/query_command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/daemon/flags.h"
#include "exporter/daemon/setup.h"
#include "exporter/formats/findings.h"
#include "exporter/formats/format.h"
#include "exporter/query/query.h"
#include "exporter/sinks/store/history.h"

static const char query_usage[] =
	"usage: cpulens query [--storage.path=DIR | --config.file=FILE] [NAME=VALUE...]\n\n"
	"Writes a profile to standard output, from a running daemon's store or from a copy of one.\n"
	"It takes the parameters of /profile, one by one or joined as in a URL:\n\n"
	"  cpulens query from=now-2h to=now-1h cgroup=/system.slice format=top\n"
	"  cpulens query 'from=now-2h&type=offcpu' > waits.pb.gz";

static const char explain_usage[] =
	"usage: cpulens explain [--storage.path=DIR | --config.file=FILE] [NAME=VALUE...]\n\n"
	"Says what changed, from a running daemon's store or from a copy of one. With no range, it finds\n"
	"the last change. It takes the parameters of /api/v1/explain:\n\n"
	"  cpulens explain\n"
	"  cpulens explain from=now-2h to=now-1h cgroup=/system.slice format=json";

/* Adds a name and a value to `parameters` for each that `query` holds. */
static int split_query(const char *query, GPtrArray *parameters, struct error *err)
{
	GUriParamsIter iter;
	g_autoptr(GError) error = NULL;
	char *name, *value;

	g_uri_params_iter_init(&iter, query, -1, "&", G_URI_PARAMS_PARSE_RELAXED);
	while (g_uri_params_iter_next(&iter, &name, &value, &error)) {
		g_ptr_array_add(parameters, name);
		g_ptr_array_add(parameters, value);
	}
	return error ? error_set(err, -EINVAL, "%s: expected NAME=VALUE", query) : 0;
}

/* A query loads no collector, but must be able to share the daemon's configuration file. */
static bool is_collector_flag(const char *name, bool used_as_switch G_GNUC_UNUSED)
{
	return g_str_has_prefix(name, COLLECTOR_FLAG_PREFIX);
}

static int split_arguments(char **arguments, struct config **ret_config, GPtrArray *parameters,
			   struct error *err)
{
	g_autoptr(GPtrArray) flags = g_ptr_array_new();

	for (char **argument = arguments; *argument; argument++) {
		bool follows_flag = argument > arguments && argument[-1][0] == '-' &&
				    !strchr(argument[-1], '=');

		if (**argument == '-' || follows_flag)
			g_ptr_array_add(flags, *argument);
		else if (split_query(*argument, parameters, err) < 0)
			return -EINVAL;
	}
	g_ptr_array_add(flags, NULL);
	return daemon_flags_parse((char **)flags->pdata, is_collector_flag, ret_config, err) < 0 ?
		       -EINVAL :
		       0;
}

static int print(GBytes *bytes, struct error *err)
{
	size_t size = g_bytes_get_size(bytes);

	if (fwrite(g_bytes_get_data(bytes, NULL) ?: "", 1, size, stdout) < size ||
	    fflush(stdout) != 0)
		return error_set(err, -EIO, "cannot write the answer: %s", g_strerror(errno));
	return 0;
}

static int open_history(const char *path, struct history **ret, struct error *err)
{
	return history_new(&(struct history_options){ .path = path, .read_only = true }, ret, err);
}

static int print_profile(const char *path, struct profile_request *request, struct error *err)
{
	AUTO(history_free) struct history *history = NULL;
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	const struct profile_format *format = NULL;
	g_autoptr(GBytes) bytes = NULL;
	int r = profile_format_choose(request, &format, err) ?:
							       profile_request_finish(request, err);

	if (r == 0 && format == &pprof_format && isatty(STDOUT_FILENO))
		return error_set(err, -EINVAL,
				 "pprof's format is binary: add > FILE, or format=top");
	r = r ?: open_history(path, &history, err);
	r = r	  ?:
		    query_profile(&(struct query_sources){ .history = history }, request, &answer,
				  err);
	r = r ?: profile_format_write(format, answer, &bytes, err);
	if (r != 0)
		return r;

	g_auto(GStrv) notes = profile_answer_notes(answer);

	/* There are no headers here to report the range and its gaps. */
	for (char **note = notes; *note && format != &top_format; note++)
		fprintf(stderr, "%s\n", *note);
	return print(bytes, err);
}

static int print_explanation(const char *path, struct profile_request *request, struct error *err)
{
	AUTO(history_free) struct history *history = NULL;
	AUTO(explanation_free) struct explanation *explanation = NULL;
	bool is_text;
	int r = findings_choose_format(request, true, &is_text, err) ?:
			profile_request_finish(request, err);

	r = r ?: open_history(path, &history, err);
	r = r ?: explain(&(struct query_sources){ .history = history }, request, &explanation, err);
	if (r != 0)
		return r;

	g_autoptr(GBytes) bytes = (is_text ? findings_text : findings_json)(explanation, "");

	return print(bytes, err);
}

struct command {
	enum request_kind kind;
	const char *usage;
	int (*print)(const char *path, struct profile_request *request, struct error *err);
};

static int run(const struct command *command, char **arguments, struct error *err)
{
	g_autoptr(GPtrArray) parameters = g_ptr_array_new_with_free_func(g_free);
	AUTO(config_free) struct config *config = NULL;
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(command->kind, clock_wall_ns());
	int r = split_arguments(arguments, &config, parameters, err);

	if (r == 0 && config_number(config, "help"))
		return puts(command->usage);
	for (guint i = 0; r == 0 && i < parameters->len; i += 2)
		r = profile_request_set(request, parameters->pdata[i], parameters->pdata[i + 1],
					err);
	return r ?: command->print(config_text(config, "storage.path"), request, err);
}

static int run_and_report(const struct command *command, char **arguments)
{
	struct error err;
	int r = run(command, arguments, &err);

	if (r >= 0)
		return EXIT_SUCCESS;

	g_autofree char *message = g_utf8_make_valid(err.message, -1);

	fprintf(stderr, "cpulens: %s\n", message);
	return r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

int query_main(char **arguments)
{
	return run_and_report(&(struct command){ REQUEST_PROFILE, query_usage, print_profile },
			      arguments);
}

int explain_main(char **arguments)
{
	return run_and_report(
		&(struct command){ REQUEST_EXPLAIN, explain_usage, print_explanation }, arguments);
}
