#include "exporter/sinks/otlp/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>

#include "exporter/base/clock.h"
#include "exporter/base/gzip.h"
#include "exporter/base/library.h"
#include "exporter/sinks/otlp/headers.h"
#include "exporter/sinks/otlp/reply.h"

/* It brings in some thirty more libraries, so only a daemon that pushes loads it. */
#define LIBRARY "libcurl.so.4"
#define CALL(client, function) LIBRARY_FUNCTION((client)->library, function)
#define SET(client, option, value) CALL(client, curl_easy_setopt)((client)->curl, option, value)

#define MAX_REPLY_BYTES (4 << 20)
#define MAX_RETRY_AFTER_SECONDS 3600

struct otlp_client {
	void *library;
	CURL *curl;
	char *headers_path;
	_Atomic int64_t deadline_ns;
};

static size_t on_body(char *data, size_t size G_GNUC_UNUSED, size_t count, void *context)
{
	GString *body = context;

	if (body->len + count > MAX_REPLY_BYTES)
		return 0;
	g_string_append_len(body, data, count);
	return count;
}

static int on_progress(void *client, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED,
		       curl_off_t c G_GNUC_UNUSED, curl_off_t d G_GNUC_UNUSED)
{
	return clock_monotonic_ns() >= ((struct otlp_client *)client)->deadline_ns;
}

static int set_tls_files(struct otlp_client *client, const struct config *config, struct error *err)
{
	static const struct {
		const char *flag;
		CURLoption option;
	} files[] = {
		{ "export.otlp.tls.ca-file", CURLOPT_CAINFO },
		{ "export.otlp.tls.cert-file", CURLOPT_SSLCERT },
		{ "export.otlp.tls.key-file", CURLOPT_SSLKEY },
	};
	bool has_tls =
		!g_ascii_strncasecmp(config_text(config, "export.otlp.endpoint"), "https:", 6);

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		const char *path = config_text(config, files[i].flag);

		if (!path[0])
			continue;
		if (!has_tls)
			return error_set(err, -EINVAL,
					 "--%s needs an endpoint that begins with https://",
					 files[i].flag);
		if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0)
			return error_set(err, -EINVAL, "--%s: %s: %m", files[i].flag, path);
		SET(client, files[i].option, path);
		if (files[i].option == CURLOPT_CAINFO)
			SET(client, CURLOPT_CAPATH, NULL);
	}
	return 0;
}

int otlp_client_new(const struct config *config, struct otlp_client **ret, struct error *err)
{
	AUTO(otlp_client_free) struct otlp_client *client = g_new0(struct otlp_client, 1);
	g_autofree char *url =
		g_strconcat(config_text(config, "export.otlp.endpoint"), OTLP_PATH, NULL);
	g_auto(GStrv) headers = NULL;

	client->deadline_ns = INT64_MAX;
	client->headers_path = g_strdup(config_text(config, "export.otlp.headers-file"));
	client->library = dlopen(LIBRARY, RTLD_NOW);
	if (!client->library)
		return error_set(err, -ELIBACC, "--export.otlp.endpoint: %s; install libcurl",
				 dlerror());
	client->curl = CALL(client, curl_easy_init)();
	if (!client->curl)
		return error_set(err, -ENOMEM, "--export.otlp.endpoint: libcurl cannot start");
	SET(client, CURLOPT_URL, url);
	SET(client, CURLOPT_USERAGENT, "cpulens/" CPULENS_VERSION);
	SET(client, CURLOPT_TIMEOUT_MS,
	    (long)(config_number(config, "export.otlp.timeout") / NS_PER_MS));
	SET(client, CURLOPT_NOSIGNAL, 1L);
	SET(client, CURLOPT_ACCEPT_ENCODING, "gzip");
	SET(client, CURLOPT_WRITEFUNCTION, on_body);
	SET(client, CURLOPT_NOPROGRESS, 0L);
	SET(client, CURLOPT_XFERINFOFUNCTION, on_progress);
	SET(client, CURLOPT_XFERINFODATA, client);

	int r = set_tls_files(client, config, err) ?:
			otlp_headers_read(client->headers_path, &headers, err);

	if (r == 0)
		*ret = g_steal_pointer(&client);
	return r;
}

void otlp_client_free(struct otlp_client *client)
{
	if (!client)
		return;
	if (client->curl)
		CALL(client, curl_easy_cleanup)(client->curl);
	g_free(client->headers_path);
	g_free(client);
}

void otlp_client_set_deadline(struct otlp_client *client, int64_t deadline_ns)
{
	client->deadline_ns = deadline_ns;
}

static CURLcode perform(struct otlp_client *client, const GString *request, char *const *headers,
			GString *body)
{
	static const char *const own[] = { "Content-Type: application/x-protobuf",
					   "Content-Encoding: gzip", "Expect:" };
	g_autoptr(GBytes) compressed = gzip_compress(request->str, request->len);
	struct curl_slist *list = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
		list = CALL(client, curl_slist_append)(list, own[i]);
	for (; *headers; headers++)
		list = CALL(client, curl_slist_append)(list, *headers);
	SET(client, CURLOPT_HTTPHEADER, list);
	SET(client, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(compressed));
	SET(client, CURLOPT_POSTFIELDS, g_bytes_get_data(compressed, NULL));
	SET(client, CURLOPT_WRITEDATA, body);

	CURLcode code = CALL(client, curl_easy_perform)(client->curl);

	CALL(client, curl_slist_free_all)(list);
	return code;
}

static enum otlp_outcome outcome_of(long status)
{
	if (status / 100 == 2)
		return OTLP_ACCEPTED;
	if (status == 429 || status == 502 || status == 503 || status == 504)
		return OTLP_RETRY;
	return status == 413 ? OTLP_TOO_LARGE : OTLP_REFUSED;
}

static struct otlp_result judge(long status, struct otlp_bytes body, char *const *headers)
{
	struct otlp_result result = { .outcome = outcome_of(status) };
	struct otlp_partial_success partial = otlp_parse_success(body);
	struct otlp_bytes said =
		result.outcome == OTLP_ACCEPTED ? partial.message : otlp_parse_status(body);
	g_autofree char *text = otlp_headers_redact(headers, said.data, said.size_bytes);

	if (result.outcome == OTLP_ACCEPTED)
		result.rejected_profiles = partial.rejected_profiles;
	if (result.rejected_profiles)
		error_set(&result.problem, 0, "it rejected %" G_GUINT64_FORMAT " profiles: %s",
			  result.rejected_profiles, text);
	else if (status == 404)
		error_set(
			&result.problem, 0,
			"HTTP 404: give the receiver's HTTP port, and turn its profiles pipeline on");
	else if (result.outcome != OTLP_ACCEPTED || text[0])
		error_set(&result.problem, 0, "HTTP %ld%s%s", status, text[0] ? ": " : "", text);
	return result;
}

struct otlp_result otlp_client_post(struct otlp_client *client, const GString *request)
{
	struct otlp_result result = { .outcome = OTLP_RETRY };
	g_autoptr(GString) body = g_string_new(NULL);
	g_auto(GStrv) headers = NULL;
	curl_off_t retry_after_seconds = 0;
	long status = 0;

	if (otlp_headers_read(client->headers_path, &headers, &result.problem) < 0)
		return result;

	CURLcode code = perform(client, request, headers, body);

	/* Once the status has come, the receiver has decided, whatever becomes of the rest. */
	CALL(client, curl_easy_getinfo)(client->curl, CURLINFO_RESPONSE_CODE, &status);
	if (status < 200) {
		error_set(&result.problem, 0, "%s", CALL(client, curl_easy_strerror)(code));
		return result;
	}
	CALL(client, curl_easy_getinfo)(client->curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
	result = judge(status, (struct otlp_bytes){ body->str, body->len }, headers);
	result.retry_after_ns =
		CLAMP(retry_after_seconds, 0, MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
	return result;
}
