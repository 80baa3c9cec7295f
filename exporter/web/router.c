#include "exporter/web/router.h"

#include <microhttpd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "exporter/web/browser.h"

struct mount {
	const struct route *route;
	void *context;
	bool needs_ready;
};

struct router {
	char *external_url;
	char *prefix;	/* decoded, with no slash at its end */
	GArray *mounts; /* struct mount */
	atomic_bool ready;
};

static void reply_line(struct http_request *request, const char *line)
{
	http_reply(request, "text/plain; charset=utf-8", g_bytes_new_static(line, strlen(line)));
}

static void get_healthy(void *context G_GNUC_UNUSED, struct http_request *request)
{
	reply_line(request, "cpulens is healthy.\n");
}

static void get_ready(void *context G_GNUC_UNUSED, struct http_request *request)
{
	reply_line(request, "cpulens is ready.\n");
}

static void list_routes(GString *page, const struct router *router, bool open)
{
	for (guint i = 0; i < router->mounts->len; i++) {
		const struct route *route = g_array_index(router->mounts, struct mount, i).route;

		if (!route->help || route->open != open)
			continue;

		g_autofree char *item =
			g_markup_printf_escaped("<li><a href=\"%s%s\">%s</a>: %s</li>\n",
						*router->prefix ? router->external_url : ".",
						route->path, route->path, route->help);

		g_string_append(page, item);
	}
}

/* It is open, so it must show nothing but the routes and what /metrics shows too. */
static void get_landing_page(void *context, struct http_request *request)
{
	const struct router *router = context;
	GString *page = g_string_new("<!DOCTYPE html>\n"
				     "<html lang=\"en\">\n"
				     "<meta charset=\"utf-8\">\n"
				     "<title>cpulens</title>\n"
				     "<h1>cpulens " CPULENS_VERSION "</h1>\n"
				     "<ul>\n");

	/* A person came for the page and the profiles, so those lead. */
	list_routes(page, router, false);
	list_routes(page, router, true);
	g_string_append(page, "</ul>\n</html>\n");
	http_add_header(request, "Content-Security-Policy", "default-src 'none'");
	http_reply(request, "text/html; charset=utf-8", g_string_free_to_bytes(page));
}

static const struct route early_routes[] = {
	{ .path = "/", .open = true, .get = get_landing_page },
	{ .path = "/-/healthy",
	  .help = "whether the daemon is up",
	  .open = true,
	  .get = get_healthy },
	{ 0 },
};

static const struct route ready_routes[] = {
	{ .path = "/-/ready",
	  .help = "whether collection has begun",
	  .open = true,
	  .get = get_ready },
	{ 0 },
};

static void mount_table(struct router *router, const struct route *table, void *context,
			bool needs_ready)
{
	for (const struct route *route = table; route->path; route++) {
		struct mount mount = { route, context, needs_ready };

		g_array_append_val(router->mounts, mount);
	}
}

struct router *router_new(const char *external_url)
{
	g_autoptr(GUri) uri = g_uri_parse(external_url, G_URI_FLAGS_NONE, NULL);
	struct router *router = g_new0(struct router, 1);

	router->external_url = g_strdup(external_url);
	router->prefix = g_strdup(uri ? g_uri_get_path(uri) : "");
	router->mounts = g_array_new(FALSE, FALSE, sizeof(struct mount));
	mount_table(router, early_routes, router, false);
	mount_table(router, ready_routes, router, true);
	return router;
}

void router_free(struct router *router)
{
	if (!router)
		return;
	g_array_unref(router->mounts);
	g_free(router->prefix);
	g_free(router->external_url);
	g_free(router);
}

void router_add(struct router *router, const struct route *table, void *context)
{
	mount_table(router, table, context, true);
}

void router_set_ready(struct router *router)
{
	router->ready = true;
}

static const struct mount *find_mount(const struct router *router, const char *path)
{
	for (guint i = 0; i < router->mounts->len; i++) {
		const struct mount *mount = &g_array_index(router->mounts, struct mount, i);

		if (strcmp(mount->route->path, *path ? path : "/") == 0)
			return mount;
	}
	return NULL;
}

static const char *methods_of(const struct route *route)
{
	const char *with_get = route->post ? "GET, HEAD, POST" : "GET, HEAD";

	return route->get ? with_get : "POST";
}

void router_print(const struct router *router)
{
	puts("| Route | Methods | Access |\n|---|---|---|");
	for (guint i = 0; i < router->mounts->len; i++) {
		const struct route *route = g_array_index(router->mounts, struct mount, i).route;

		printf("| `%s` | %s | %s |\n", route->path, methods_of(route),
		       route->open ? "open" : "closed");
	}
}

static void refuse_method(const struct route *route, struct http_request *request)
{
	const char *allowed = methods_of(route);

	http_add_header(request, MHD_HTTP_HEADER_ALLOW, allowed);
	http_fail(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes only %s", route->path, allowed);
}

void router_dispatch(struct router *router, struct access *access, const char *path,
		     const struct visit *visit, struct http_request *request)
{
	const struct mount *mount = find_mount(router, path);

	if (!mount && g_str_has_prefix(path, router->prefix))
		mount = find_mount(router, path + strlen(router->prefix));
	if (!mount) {
		http_fail(request, MHD_HTTP_NOT_FOUND, "there is nothing at %s; / lists the routes",
			  path);
		return;
	}

	const struct route *route = mount->route;
	void (*handler)(void *context, struct http_request *request) = NULL;
	bool is_post = g_str_equal(visit->method, "POST");

	if (!access_admit(access, route, visit, request))
		return;
	if (g_str_equal(visit->method, "GET") || g_str_equal(visit->method, "HEAD"))
		handler = route->get;
	else if (is_post)
		handler = route->post;

	if (!handler)
		refuse_method(route, request);
	else if (mount->needs_ready && !router->ready)
		http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "cpulens is starting");
	else if (!is_post || browser_admit_body(request))
		handler(mount->context, request);
}
