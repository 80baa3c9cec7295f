/* The files of exporter/web/ui/page/, which the assembler copies into the binary. */
#include "exporter/web/ui/routes.h"

#include "exporter/web/browser.h"

#define POLICY                                                                      \
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; "                 \
	"require-trusted-types-for 'script'; trusted-types 'none'"

#define SCRIPT "text/javascript; charset=utf-8"

/* clang-format off */
#define FILES(FILE) \
	FILE(style, "css", "text/css; charset=utf-8") \
	FILE(icon, "svg", "image/svg+xml") \
	FILE(api, "js", SCRIPT) \
	FILE(causes, "js", SCRIPT) \
	FILE(controls, "js", SCRIPT) \
	FILE(dom, "js", SCRIPT) \
	FILE(findings, "js", SCRIPT) \
	FILE(flame, "js", SCRIPT) \
	FILE(functions, "js", SCRIPT) \
	FILE(main, "js", SCRIPT) \
	FILE(profile, "js", SCRIPT) \
	FILE(stalls, "js", SCRIPT) \
	FILE(state, "js", SCRIPT) \
	FILE(text, "js", SCRIPT) \
	FILE(timeline, "js", SCRIPT) \
	FILE(tree, "js", SCRIPT)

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

const struct route ui_page_route_table[] = {
	{ .path = "/ui",
	  .help = "Flame graphs, a timeline and the longest stalls",
	  .get = get_page },
	FILES(ROUTE){},
};
