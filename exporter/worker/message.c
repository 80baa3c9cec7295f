#include "exporter/worker/message.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "exporter/base/clock.h"

struct header {
	uint32_t kind;
	uint32_t size_bytes;
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

static const char *const body_types[N_MESSAGE_KINDS] = {
	[MESSAGE_START] = "u",	 [MESSAGE_CALL] = "(stv)", [MESSAGE_FORGET] = "at",
	[MESSAGE_FILE] = "()",	 [MESSAGE_REPLY] = "ay",   [MESSAGE_QUERY] = "ay",
	[MESSAGE_FAILED] = "ay",
};

GVariant *message_text(const char *text)
{
	g_autofree char *cut = g_strdup_printf("%.*s", MESSAGE_MAX_TEXT_BYTES, text ?: "");

	return g_variant_new_bytestring(cut);
}

GVariant *message_body_as(const struct message *message, const char *type)
{
	g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(message->body);

	return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), bytes, false));
}

void message_clear(struct message *message)
{
	g_clear_pointer(&message->body, g_variant_unref);
	while (message->n_fds > 0)
		close(message->fds[--message->n_fds]);
}

static int wait_for(const struct channel *channel, short events)
{
	struct pollfd fds[] = { { channel->socket, events, 0 }, { channel->cancel_fd, POLLIN, 0 } };
	int n;

	do {
		int64_t left_ms = (channel->deadline_ns - clock_monotonic_ns()) / NS_PER_MS;

		n = poll(fds, G_N_ELEMENTS(fds), CLAMP(left_ms, 0, INT_MAX));
	} while (n < 0 && errno == EINTR);

	if (n <= 0)
		return n < 0 ? -errno : -ETIMEDOUT;
	return fds[1].revents ? -ECANCELED : 0;
}

int message_wait(const struct channel *channel)
{
	return wait_for(channel, POLLIN);
}

/* Call this after a socket call has failed. It returns 0 once the call is worth retrying. */
static int await_retry(const struct channel *channel, short events)
{
	if (errno == EAGAIN)
		return wait_for(channel, events);
	return errno == ECONNRESET ? -EPIPE : -errno;
}

static int send_all(const struct channel *channel, const void *data, size_t size_bytes,
		    const int *fds, size_t n_fds)
{
	struct iovec rest = { (void *)data, size_bytes };
	struct msghdr packet = { .msg_iov = &rest, .msg_iovlen = 1 };
	union control control = { .space = {} };

	if (n_fds > 0) {
		control.header.cmsg_len = CMSG_LEN(n_fds * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, n_fds * sizeof(int));
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
	}
	while (rest.iov_len > 0) {
		ssize_t n = sendmsg(channel->socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
		int r = n < 0 ? await_retry(channel, POLLOUT) : 0;

		if (r < 0)
			return r;
		if (n < 0)
			continue;
		rest = (struct iovec){ (char *)rest.iov_base + n, rest.iov_len - n };
		packet.msg_controllen = 0;
	}
	return 0;
}

int message_send(const struct channel *channel, const struct message *message)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(message->body ?: g_variant_new("()"));
	struct header header = { message->kind, g_variant_get_size(body) };
	/* The message is sent in one piece, so that the other side is woken once. */
	g_autofree char *whole = g_malloc(sizeof(header) + header.size_bytes);

	g_variant_store(body, mempcpy(whole, &header, sizeof(header)));
	return send_all(channel, whole, sizeof(header) + header.size_bytes, message->fds,
			message->n_fds);
}

static void take_fds(const struct msghdr *packet, struct message *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(packet);

	if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
		return;
	message->n_fds = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(message->fds, CMSG_DATA(control), message->n_fds * sizeof(int));
}

/* Only the first batch of descriptors is accepted. The kernel closes any that do not fit. */
static int receive_all(const struct channel *channel, void *data, size_t size_bytes,
		       struct message *message)
{
	struct iovec rest = { data, size_bytes };

	while (rest.iov_len > 0) {
		union control control;
		struct msghdr packet = {
			.msg_iov = &rest,
			.msg_iovlen = 1,
			.msg_control = &control,
			.msg_controllen = message->n_fds > 0 ? 0 : sizeof(control),
		};

		ssize_t n = recvmsg(channel->socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
		int r = n < 0 ? await_retry(channel, POLLIN) : 0;

		if (r < 0 || n == 0)
			return r ?: -EPIPE;
		if (n < 0)
			continue;
		take_fds(&packet, message);
		rest = (struct iovec){ (char *)rest.iov_base + n, rest.iov_len - n };
	}
	return 0;
}

int message_receive(const struct channel *channel, struct message *ret)
{
	AUTO_MESSAGE struct message message = {};
	struct header header = {};

	int r = message_wait(channel) ?: receive_all(channel, &header, sizeof(header), &message);
	if (r < 0)
		return r;
	if (header.kind >= N_MESSAGE_KINDS || header.size_bytes > MESSAGE_MAX_BYTES)
		return -EBADMSG;

	void *data = g_malloc(header.size_bytes);
	g_autoptr(GBytes) bytes = g_bytes_new_take(data, header.size_bytes);

	r = receive_all(channel, data, header.size_bytes, &message);
	if (r < 0)
		return r;

	/* An untrusted GVariant reads as empty values wherever it is malformed. */
	message.kind = header.kind;
	message.body = g_variant_ref_sink(
		g_variant_new_from_bytes(G_VARIANT_TYPE(body_types[header.kind]), bytes, false));
	*ret = message;
	message = (struct message){};
	return 0;
}
