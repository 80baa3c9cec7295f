/* The daemon's life: the order in which its parts start and stop. */
#include "exporter/daemon/serve.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/log.h"
#include "exporter/metrics/registry.h"
#include "exporter/web/metrics_route.h"
#include "exporter/web/router.h"
#include "exporter/web/server.h"

struct daemon {
	const struct config *config;
	struct server *server;
	struct router *router;
	struct registry *registry;
};

static int start(struct daemon *daemon, const struct setup *setup, struct error *err)
{
	const struct config *config = daemon->config;
	int r = server_new(config_list(config, "web.listen-address"), &daemon->server, err);

	if (r < 0)
		return r;

	daemon->registry = registry_new(config_number(config, "collector.timeout"));
	daemon->router = router_new(config_text(config, "web.external-url"));
	router_add(daemon->router, metrics_route_table, daemon->registry);
	r = server_start(daemon->server, daemon->router, err);
	if (r < 0)
		return r;

	registry_open(daemon->registry, setup->catalog, setup->host);
	registry_start(daemon->registry, config_number(config, "profile.window"));
	router_set_ready(daemon->router);
	log_info("cpulens " CPULENS_VERSION " is ready");
	return 0;
}

static void stop(struct daemon *daemon)
{
	server_free(daemon->server);
	router_free(daemon->router);
	if (daemon->registry && !registry_close(daemon->registry))
		_exit(EXIT_SUCCESS);
}

static void wait_for_stop_signal(const sigset_t *signals)
{
	int number;

	while (sigwait(signals, &number) == 0 && number == SIGHUP)
		log_warn("ignoring SIGHUP: restart cpulens to change its configuration");
	log_info("stopping on SIG%s", sigabbrev_np(number));
}

int serve_main(struct setup *setup)
{
	struct daemon daemon = { .config = setup->config };
	struct error err;
	sigset_t signals;

	/* Before any thread starts, so that all inherit the mask. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	int r = start(&daemon, setup, &err);

	if (r < 0)
		log_error("%s", err.message);
	else
		wait_for_stop_signal(&signals);
	stop(&daemon);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
