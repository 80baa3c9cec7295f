#include "exporter/web/request.h"

#include <netdb.h>
#include <poll.h>
#include <string.h>

#include "exporter/base/gzip.h"
#include "exporter/web/accept.h"

#define MAX_HEAD_BYTES (32 << 10)
#define MAX_BODY_BYTES (1 << 20)
#define PIECE_BYTES (64 << 10)
/* Stands before an IPv4 address on a socket of both families. */
#define MAPPED_PREFIX "::ffff:"

struct http_request {
	struct MHD_Connection *connection;
	const atomic_bool *stopping;
	int fd;
	char client[INET6_ADDRSTRLEN];
	size_t head_bytes;
	GArray *parameters; /* struct http_parameter */
	bool has_nul;	    /* in a parameter, which would cut it short */
	GString *body;
	bool too_large;

	GPtrArray *headers; /* of the reply: a name, its value, the next name */
	unsigned int status;
	GBytes *reply;
	void (*on_sending)(void *context);
	void *context;
};

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
				     const char *name, size_t name_bytes, const char *value,
				     size_t value_bytes)
{
	struct http_request *request = context;
	struct http_parameter parameter = { name, value ?: "" };

	if (strlen(name) != name_bytes || strlen(parameter.value) != value_bytes)
		request->has_nul = true;
	if (name_bytes || value_bytes)
		g_array_append_val(request->parameters, parameter);
	return MHD_YES;
}

/* Asked once, since a handler's thread may not ask the library. */
static void describe_connection(struct http_request *request, struct MHD_Connection *connection)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t size_bytes = sizeof(peer);

	request->fd =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	request->head_bytes =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
			->header_size;
	if (getpeername(request->fd, (struct sockaddr *)&peer, &size_bytes) == 0 &&
	    peer.ss_family != AF_UNIX)
		getnameinfo((struct sockaddr *)&peer, size_bytes, request->client,
			    sizeof(request->client), NULL, 0, NI_NUMERICHOST);
}

struct http_request *http_request_new(struct MHD_Connection *connection,
				      const atomic_bool *stopping)
{
	struct http_request *request = g_new0(struct http_request, 1);

	request->connection = connection;
	request->stopping = stopping;
	request->parameters = g_array_new(TRUE, FALSE, sizeof(struct http_parameter));
	request->body = g_string_new(NULL);
	request->headers = g_ptr_array_new_with_free_func(g_free);
	describe_connection(request, connection);
	MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter, request);

	const char *length = http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);

	request->too_large = length && g_ascii_strtoull(length, NULL, 10) > MAX_BODY_BYTES;
	return request;
}

void http_request_free(struct http_request *request)
{
	if (!request)
		return;
	g_array_unref(request->parameters);
	g_string_free(request->body, TRUE);
	g_ptr_array_unref(request->headers);
	g_bytes_unref(request->reply);
	g_free(request);
}

void http_request_add_body(struct http_request *request, const char *data, size_t size_bytes)
{
	if (request->body->len + size_bytes > MAX_BODY_BYTES)
		request->too_large = true;
	else
		g_string_append_len(request->body, data, size_bytes);
}

bool http_request_refuse(struct http_request *request)
{
	if (request->head_bytes > MAX_HEAD_BYTES)
		http_fail(request, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
			  "the URL and the headers are larger than the limit of 32KB");
	else if (request->too_large)
		http_fail(request, MHD_HTTP_CONTENT_TOO_LARGE,
			  "the body is larger than the limit of 1MB");
	else if (request->has_nul)
		http_fail(request, MHD_HTTP_BAD_REQUEST, "a parameter cannot hold %%00");
	return request->reply;
}

const char *http_request_client(const struct http_request *request)
{
	bool is_ipv4 =
		g_str_has_prefix(request->client, MAPPED_PREFIX) && strchr(request->client, '.');

	return request->client + (is_ipv4 ? strlen(MAPPED_PREFIX) : 0);
}

size_t http_request_held_bytes(const struct http_request *request)
{
	return request->body->len + (request->reply ? g_bytes_get_size(request->reply) : 0);
}

const struct http_parameter *http_parameters(const struct http_request *request)
{
	return (const struct http_parameter *)request->parameters->data;
}

const char *http_header(const struct http_request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_body(const struct http_request *request, size_t *ret_bytes)
{
	*ret_bytes = request->body->len;
	return request->body->str;
}

bool http_abandoned(const struct http_request *request)
{
	struct pollfd client = { .fd = request->fd, .events = POLLRDHUP };

	return *request->stopping || poll(&client, 1, 0) > 0;
}

/* Returns valid UTF-8 with a space for each control character. */
static char *one_line(const char *text)
{
	char *line = g_utf8_make_valid(text, -1);

	for (char *c = line; *c; c++)
		if (g_ascii_iscntrl(*c))
			*c = ' ';
	return line;
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
	g_ptr_array_add(request->headers, g_strdup(name));
	g_ptr_array_add(request->headers, one_line(value));
}

static void set_reply(struct http_request *request, unsigned int status, const char *content_type,
		      GBytes *body)
{
	http_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
	http_add_header(request, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	request->status = status;
	request->reply = body;
}

bool http_accepts_gzip(const struct http_request *request)
{
	return accept_gzip(http_header(request, MHD_HTTP_HEADER_ACCEPT_ENCODING));
}

void http_reply_encoded(struct http_request *request, const char *content_type, GBytes *body)
{
	http_add_header(request, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT_ENCODING);
	if (http_accepts_gzip(request))
		http_add_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
	set_reply(request, MHD_HTTP_OK, content_type, body);
}

void http_reply(struct http_request *request, const char *content_type, GBytes *body)
{
	/* The only opaque replies are pprof files, which are gzipped already. */
	if (g_str_equal(content_type, "application/octet-stream")) {
		set_reply(request, MHD_HTTP_OK, content_type, body);
		return;
	}
	if (http_accepts_gzip(request)) {
		g_autoptr(GBytes) plain = body;

		body = gzip_compress(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
	}
	http_reply_encoded(request, content_type, body);
}

GBytes **http_reply_body(struct http_request *request)
{
	return &request->reply;
}

void http_fail(struct http_request *request, unsigned int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *line = one_line(message);
	char *body = g_strconcat(line, "\n", NULL);

	http_add_header(request, "X-Go-Pprof", "1");
	set_reply(request, status, "text/plain; charset=utf-8",
		  g_bytes_new_take(body, strlen(body)));
}

void http_request_on_sending(struct http_request *request, void (*callback)(void *context),
			     void *context)
{
	request->on_sending = callback;
	request->context = context;
}

static ssize_t next_piece(void *context, uint64_t offset, char *piece, size_t room_bytes)
{
	struct http_request *request = context;
	size_t total_bytes;
	const char *reply = g_bytes_get_data(request->reply, &total_bytes);
	size_t size_bytes = MIN(room_bytes, total_bytes - offset);

	if (request->on_sending)
		request->on_sending(request->context);
	memcpy(piece, reply + offset, size_bytes);
	return size_bytes;
}

/* From a buffer, the library sends the head and the body in one packet. */
static struct MHD_Response *response_new(struct http_request *request)
{
	size_t size_bytes;
	const void *reply = g_bytes_get_data(request->reply, &size_bytes);

	if (size_bytes <= PIECE_BYTES)
		return MHD_create_response_from_buffer(size_bytes, (void *)reply,
						       MHD_RESPMEM_PERSISTENT);
	return MHD_create_response_from_callback(size_bytes, PIECE_BYTES, next_piece, request,
						 NULL);
}

enum MHD_Result http_request_send(struct http_request *request)
{
	if (!request->reply)
		return MHD_NO;

	struct MHD_Response *response = response_new(request);

	if (!response)
		return MHD_NO;
	for (guint i = 0; i < request->headers->len; i += 2)
		MHD_add_response_header(response, request->headers->pdata[i],
					request->headers->pdata[i + 1]);

	enum MHD_Result result = MHD_queue_response(request->connection, request->status, response);

	MHD_destroy_response(response);
	return result;
}
