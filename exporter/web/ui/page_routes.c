/* The files of exporter/web/ui/page/, which the assembler copies into the binary. */
#include "exporter/formats/link.h"
#include "exporter/web/ui/routes.h"

#include "exporter/web/browser.h"

#define POLICY                                                                      \
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; "                 \
	"require-trusted-types-for 'script'; trusted-types 'none'"

#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"

/* clang-format off */
#define FILES(FILE) \
	FILE(pane, "css", STYLE) \
	FILE(story, "css", STYLE) \
	FILE(style, "css", STYLE) \
	FILE(icon, "svg", "image/svg+xml") \
	FILE(actions, "js", SCRIPT) \
	FILE(api, "js", SCRIPT) \
	FILE(causes, "js", SCRIPT) \
	FILE(context, "js", SCRIPT) \
	FILE(controls, "js", SCRIPT) \
	FILE(dom, "js", SCRIPT) \
	FILE(findings, "js", SCRIPT) \
	FILE(flame, "js", SCRIPT) \
	FILE(functions, "js", SCRIPT) \
	FILE(keys, "js", SCRIPT) \
	FILE(main, "js", SCRIPT) \
	FILE(marks, "js", SCRIPT) \
	FILE(notices, "js", SCRIPT) \
	FILE(picked, "js", SCRIPT) \
	FILE(pinning, "js", SCRIPT) \
	FILE(profile, "js", SCRIPT) \
	FILE(remedies, "js", SCRIPT) \
	FILE(search, "js", SCRIPT) \
	FILE(share, "js", SCRIPT) \
	FILE(source, "js", SCRIPT) \
	FILE(stalls, "js", SCRIPT) \
	FILE(state, "js", SCRIPT) \
	FILE(summary, "js", SCRIPT) \
	FILE(text, "js", SCRIPT) \
	FILE(timeline, "js", SCRIPT) \
	FILE(times, "js", SCRIPT) \
	FILE(tree, "js", SCRIPT) \
	FILE(view, "js", SCRIPT)

#define EMBED(name, extension, content_type) \
	__asm__(".pushsection .rodata\n" \
		".globl ui_" #name "_start, ui_" #name "_end\n" \
		"ui_" #name "_start: .incbin \"exporter/web/ui/page/" #name "." extension "\"\n" \
		"ui_" #name "_end:\n" \
		".popsection"); \
	extern const char ui_##name##_start[], ui_##name##_end[]; \
	static void get_##name(void *context G_GNUC_UNUSED, struct http_request *http) \
	{ \
		reply_file(http, content_type, ui_##name##_start, ui_##name##_end); \
	}

#define ROUTE(name, extension, content_type) \
	{ .path = "/ui/" #name "." extension, .asset = true, .get = get_##name },
/* clang-format on */

static void reply_file(struct http_request *http, const char *content_type, const char *start,
		       const char *end)
{
	http_add_header(http, "Content-Security-Policy", POLICY);
	/* The next version of the daemon has other files under the same names. */
	http_add_header(http, "Cache-Control", "no-cache");
	http_reply(http, content_type, g_bytes_new_static(start, end - start));
}

EMBED(index, "html", "text/html; charset=utf-8")
FILES(EMBED)

/* Server-Timing is the one header of the page itself that its script can read. */
static void get_page(void *context, struct http_request *http)
{
	if (browser_typed(http))
		http_add_header(http, "Server-Timing", "typed");
	get_index(context, http);
}

/* The page's links are relative to /ui. So is this one, which thus keeps a proxy's prefix. */
static void redirect_to_page(void *context G_GNUC_UNUSED, struct http_request *http)
{
	g_autoptr(GString) query = g_string_new(NULL);

	for (const struct http_parameter *each = http_parameters(http); each->name; each++)
		link_add_parameter(query, each->name, each->value);

	g_autofree char *location = g_strconcat("../ui", query->len ? "?" : "", query->str, NULL);

	http_add_header(http, "Location", location);
	http_fail(http, 302, "the page is at /ui");
}

const struct route ui_page_route_table[] = {
	{ .path = "/ui",
	  .help = "The page: what changed, the stalls with their causes, and flame graphs",
	  .get = get_page },
	{ .path = "/ui/", .get = redirect_to_page },
	FILES(ROUTE){},
};
