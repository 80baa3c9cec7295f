/*
 * What the daemon and a worker send each other over a stream socket. A message is a kind, a
 * GVariant and a few descriptors. Text travels as byte strings, since names in a file need not be
 * UTF-8.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGE_MAX_FDS 8
#define MESSAGE_MAX_BYTES (64 << 20)
#define MESSAGE_MAX_TEXT_BYTES 1024

enum message_kind {
	/* From the daemon. */
	MESSAGE_START,	/* u: enter the sandbox, and exit after so many idle milliseconds */
	MESSAGE_CALL,	/* (stv): the method's name, the file's key and the request; and the file */
	MESSAGE_FORGET, /* at: the keys of files to drop. It has no reply */
	MESSAGE_FILE, /* (), and a file that answers a query. One without a file ends the answer */

	/* From the worker. */
	MESSAGE_REPLY,	/* the method's reply_type */
	MESSAGE_QUERY,	/* the method's query_type */
	MESSAGE_FAILED, /* ay: the cause */
	N_MESSAGE_KINDS,
};

struct message {
	enum message_kind kind;
	GVariant *body; /* NULL is () */
	size_t n_fds;
	int fds[MESSAGE_MAX_FDS];
};

/* Text for a body, cut to its limit. NULL is "". */
GVariant *message_text(const char *text);

/* A reply or a query is received as plain bytes. This returns a reference to them as `type`. */
GVariant *message_body_as(const struct message *message, const char *type);

/* Releases the body and closes the descriptors. */
void message_clear(struct message *message);
#define AUTO_MESSAGE __attribute__((cleanup(message_clear)))

struct channel {
	int socket;
	int cancel_fd;	     /* becomes readable to cancel, or is -1 */
	int64_t deadline_ns; /* on the monotonic clock */
};

/*
 * These fail with -ETIMEDOUT, -ECANCELED, -EPIPE if the other side has gone, or -EBADMSG.
 * Sending consumes a floating body, and only borrows the descriptors.
 */
int message_send(const struct channel *channel, const struct message *message);
int message_receive(const struct channel *channel, struct message *ret);

/* Returns 0 once there is something to receive, or the other side has gone. */
int message_wait(const struct channel *channel);
