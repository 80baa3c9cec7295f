/* The daemon's life: the order in which its parts start and stop. */
#include "exporter/daemon/serve.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/heap.h"
#include "exporter/base/log.h"
#include "exporter/daemon/notify.h"
#include "exporter/daemon/privileges.h"
#include "exporter/daemon/sources.h"
#include "exporter/metrics/registry.h"
#include "exporter/query/recordings.h"
#include "exporter/recorder/metrics.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sinks/exemplars/sink.h"
#include "exporter/sinks/store/sink.h"
#include "exporter/sinks/table.h"
#include "exporter/web/metrics_route.h"
#include "exporter/web/profile_routes.h"
#include "exporter/web/router.h"
#include "exporter/web/server.h"
#include "exporter/web/ui/routes.h"

struct daemon {
	const struct config *config;
	struct server *server;
	struct source_set *sources;
	struct sink_set *sinks;
	struct recorder *recorder;
	struct registry *registry;
	struct metrics_context metrics;
	struct query_budget *budget;
	struct recordings *recordings;
	/* These are separate, so that open pages cannot crowd out a scraper. */
	struct query_limiter profile_limiter, page_limiter;
	struct router *router;
};

static void open_recorder(struct daemon *daemon, const struct setup *setup)
{
	daemon->sources = daemon_sources_new(setup);
	daemon->recorder = recorder_new(&(struct recorder_options){
		.sources = daemon->sources,
		.sinks = daemon->sinks,
		.window_ns = config_number(daemon->config, "profile.window"),
		.hz = config_number(daemon->config, "profile.frequency"),
	});
}

static void open_registry(struct daemon *daemon)
{
	daemon->registry = registry_new(config_number(daemon->config, "collector.timeout"));
	registry_attach(daemon->registry, &recorder_metrics, daemon->recorder);
	for (const struct sink *const *sink = sink_table; *sink; sink++)
		if ((*sink)->metrics)
			registry_attach(daemon->registry, (*sink)->metrics,
					sink_set_state(daemon->sinks, *sink));
}

static void mount_routes(struct daemon *daemon, const char *external_url)
{
	daemon->router = router_new(external_url);
	router_add(daemon->router, ui_page_route_table, NULL);
	router_add(daemon->router, ui_api_route_table, &daemon->page_limiter);
	router_add(daemon->router, metrics_route_table, &daemon->metrics);
	router_add(daemon->router, profile_route_table, &daemon->profile_limiter);
}

void serve_print_routes(void)
{
	struct daemon daemon = { 0 };

	mount_routes(&daemon, "");
	router_print(daemon.router);
	router_free(daemon.router);
}

static int open_routes(struct daemon *daemon, struct error *err)
{
	const char *url = config_text(daemon->config, "web.external-url");

	daemon->budget = query_budget_new(BUDGET_WAIT_SECONDS * NS_PER_SECOND);
	daemon->recordings = recordings_new();
	daemon->profile_limiter = daemon->page_limiter = (struct query_limiter){
		.history = sink_set_state(daemon->sinks, &store_sink),
		.recorder = daemon->recorder,
		.budget = daemon->budget,
		.recordings = daemon->recordings,
		.external_url = url,
	};
	daemon->metrics =
		(struct metrics_context){ daemon->registry,
					  sink_set_state(daemon->sinks, &exemplars_sink) };
	mount_routes(daemon, url);
	return server_start(daemon->server, daemon->router, err);
}

static void on_reading(void *exemplars, struct snapshot *reading)
{
	exemplars_add_reading(exemplars, reading, clock_monotonic_ns());
}

static void start_collectors(const struct daemon *daemon)
{
	bool wants_exemplars = config_number(daemon->config, "exemplars.max-per-minute") &&
			       recorder_is_running(daemon->recorder);
	struct window_schedule schedule = {
		.window_ns = config_number(daemon->config, "profile.window"),
		.on_reading = wants_exemplars ? on_reading : NULL,
		.context = sink_set_state(daemon->sinks, &exemplars_sink),
	};

	registry_start(daemon->registry, &schedule);
}

static int start(struct daemon *daemon, const struct setup *setup, struct error *err)
{
	const struct config *config = daemon->config;
	int r = server_open(config, &daemon->server, err);

	if (r < 0)
		return r;
	/*
	 * Drop privileges after binding, as low ports need a capability, and before the first
	 * thread starts.
	 */
	r = privileges_reduce(config, err) ?: sink_set_new(sink_table, config, &daemon->sinks, err);
	if (r < 0)
		return r;
	cgroup_names_start(host_cgroup_names(setup->host));
	open_recorder(daemon, setup);
	open_registry(daemon);
	r = open_routes(daemon, err);
	if (r < 0)
		return r;

	registry_open(daemon->registry, setup->catalog, setup->host);
	recorder_start(daemon->recorder);
	start_collectors(daemon);
	router_set_ready(daemon->router);
	log_info("cpulens " CPULENS_VERSION " is ready");
	heap_trim();
	notify_manager("READY=1");
	return 0;
}

static void stop(struct daemon *daemon)
{
	if (daemon->recorder)
		recorder_stop(daemon->recorder);
	server_free(daemon->server);
	router_free(daemon->router);
	query_budget_free(daemon->budget);
	recordings_free(daemon->recordings);

	bool stuck = daemon->registry && !registry_close(daemon->registry);

	if (!stuck) {
		recorder_free(daemon->recorder);
		source_set_free(daemon->sources);
	}
	sink_set_free(daemon->sinks);
	/* A stuck collector may wake at any time, and must not find its host freed. */
	if (stuck)
		_exit(EXIT_SUCCESS);
}

static void wait_for_stop_signal(const sigset_t *signals)
{
	int number;

	while (sigwait(signals, &number) == 0 && number != SIGTERM && number != SIGINT) {
		if (number == HEAP_TRIM_SIGNAL)
			heap_trim();
		else
			log_warn("ignoring SIGHUP: restart cpulens to change its configuration");
	}
	log_info("stopping on SIG%s", sigabbrev_np(number));
	notify_manager("STOPPING=1");
}

int serve_main(struct setup *setup)
{
	struct daemon daemon = { .config = setup->config };
	struct error err;
	sigset_t signals;

	/* Block these before any thread starts, so that all inherit the mask. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, HEAP_TRIM_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	int r = start(&daemon, setup, &err);

	if (r < 0)
		log_error("%s", err.message);
	else
		wait_for_stop_signal(&signals);
	stop(&daemon);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
