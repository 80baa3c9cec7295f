/*
 * Browsers say where a request comes from in Sec-Fetch-Site, but only to HTTPS and to loopback.
 * Over plain HTTP to any other address, a page can also hide its Referer, so its image or its link
 * looks just like an address that the user typed. There, reading is safe because the browser keeps
 * the reply from the page, and a recording needs proof that it comes from the daemon's own page.
 */
#include "exporter/web/browser.h"

#include <microhttpd.h>
#include <string.h>

/* The page sends this. Another origin could only after a CORS preflight, which is never granted. */
#define OWN_PAGE_HEADER "X-Cpulens-Request"

static bool header_is(const struct http_request *request, const char *name, const char *value)
{
	return g_strcmp0(http_header(request, name), value) == 0;
}

bool browser_sent(const struct http_request *request)
{
	const char *agent = http_header(request, MHD_HTTP_HEADER_USER_AGENT) ?: "";

	if (http_header(request, "Sec-Fetch-Site") ||
	    http_header(request, MHD_HTTP_HEADER_ORIGIN) || g_str_has_prefix(agent, "Mozilla/"))
		return true;
	/* A script may replace User-Agent. Only Node.js sends Sec-Fetch-Mode with no
	 * Sec-Fetch-Site. */
	return http_header(request, MHD_HTTP_HEADER_ACCEPT_LANGUAGE) &&
	       !http_header(request, "Sec-Fetch-Mode");
}

bool browser_typed(const struct http_request *request)
{
	/* A page's prefetch can claim to come from no site. */
	return header_is(request, "Sec-Fetch-Site", "none") && !http_header(request, "Sec-Purpose");
}

/* A URL's host and port in lower case, without a port that its scheme implies. Or NULL. */
static char *authority_of(const char *url)
{
	const char *start = strstr(url, "://");

	if (!start)
		return NULL;
	start += strlen("://");

	char *authority = g_ascii_strdown(start, strcspn(start, "/?#"));
	const char *implied = g_ascii_strncasecmp(url, "https:", strlen("https:")) ? ":80" : ":443";

	if (g_str_has_suffix(authority, implied))
		*strrchr(authority, ':') = '\0';
	return authority;
}

/* The comparison ignores the scheme, since a proxy may have terminated TLS. */
static bool is_own_url(const struct http_request *request, const char *url,
		       const char *external_url)
{
	const char *host = http_header(request, MHD_HTTP_HEADER_HOST);
	g_autofree char *authority = authority_of(url);
	g_autofree char *external = authority_of(external_url);

	return authority && ((host && g_ascii_strcasecmp(authority, host) == 0) ||
			     g_strcmp0(authority, external) == 0);
}

static bool is_from_another_site(const struct http_request *request)
{
	const char *site = http_header(request, "Sec-Fetch-Site");

	/* "same-site" is another origin too: any other port of localhost, for one. */
	return site && !g_str_equal(site, "same-origin") && !g_str_equal(site, "none");
}

static bool follows_a_link(const struct http_request *request, const char *method)
{
	const char *destination = http_header(request, "Sec-Fetch-Dest") ?: "document";

	return g_str_equal(method, "GET") && header_is(request, "Sec-Fetch-Mode", "navigate") &&
	       g_str_equal(destination, "document");
}

bool browser_admit_site(struct http_request *request, const char *method, const char *external_url)
{
	const char *origin = http_header(request, MHD_HTTP_HEADER_ORIGIN);

	if (origin && !is_own_url(request, origin, external_url)) {
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"a page of %.200s may not use cpulens; if that is a proxy for it, name it in --web.external-url",
			origin);
		return false;
	}
	if (is_from_another_site(request) && !follows_a_link(request, method)) {
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"a page of another site may only link to cpulens: open this address in a tab of its own");
		return false;
	}
	return true;
}

bool browser_admit_body(struct http_request *request)
{
	const char *header = http_header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
	g_autofree char *type = g_ascii_strdown(header, strcspn(header, ";"));

	if (g_str_equal(g_strstrip(type), "application/json"))
		return true;
	http_fail(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
		  "a POST needs the header Content-Type: application/json");
	return false;
}

static bool may_record(const struct http_request *request, bool passive, const char *external_url)
{
	const char *referrer = http_header(request, MHD_HTTP_HEADER_REFERER);

	/* The user asked, but perhaps for another site's address, which redirected the browser
	 * here. */
	if (header_is(request, "Sec-Fetch-Site", "none"))
		return passive && browser_typed(request);
	if (http_header(request, "Sec-Fetch-Site"))
		return !is_from_another_site(request);
	if (http_header(request, OWN_PAGE_HEADER))
		return true;
	return referrer ? is_own_url(request, referrer, external_url) : !browser_sent(request);
}

bool browser_admit_recording(struct http_request *request, bool passive, const char *external_url)
{
	if (may_record(request, passive, external_url))
		return true;
	http_fail(
		request, MHD_HTTP_FORBIDDEN,
		"a link may not start a recording, since any site can make one: open /ui with these parameters and press Record, or use curl");
	return false;
}
