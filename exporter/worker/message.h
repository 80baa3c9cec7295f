/*
 * What the daemon and a worker say to each other over a stream socket. A message is a kind, a
 * GVariant of that kind's type, and a few descriptors. Text travels as byte strings, since a file's
 * names need not be UTF-8.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGE_MAX_FDS 8
#define MESSAGE_MAX_BYTES (64 << 20)

/* Together these keep MESSAGE_NAMES under its size limit, whatever the file holds. */
#define NAMES_MAX_OFFSETS 256
#define NAMES_MAX_LINES 32
#define NAMES_MAX_TEXT_BYTES 1024
#define BUILD_ID_MAX_BYTES 64
#define NAMES_MAX_ADDRESSES 4096 /* the same for MESSAGE_JIT_NAMES */

enum message_kind {
	/* From the daemon. The first message is one of these two, and gives the process its job. */
	MESSAGE_PARSE,	  /* u: the milliseconds after which to exit when idle */
	MESSAGE_DOWNLOAD, /* (ayay): debuginfod's URLs and a build id */

	MESSAGE_GET_FUNCTIONS,	 /* as: their symbols; and the file */
	MESSAGE_GET_TABLE,	 /* (), and the file */
	MESSAGE_GET_INTERPRETER, /* (), and the file */
	MESSAGE_GET_JIT_NAMES,	 /* (tbat): key, the process has gone, addresses; and the file */
	MESSAGE_GET_NAMES, /* (tubat): key, downloads_epoch(), use DWARF, offsets; and the file */

	/* From the worker. */
	MESSAGE_FUNCTIONS,   /* a(tt): a struct function_extent for each */
	MESSAGE_TABLE,	     /* ay */
	MESSAGE_INTERPRETER, /* (ayay): a struct interpreter; why it cannot be walked, or nothing */
	MESSAGE_JIT_NAMES,   /* a(ayayu): each one's function, or nothing, and its file and line */
	MESSAGE_NAMES,	     /* (ayaya(tuuuuu)): build id; texts, each with its NUL; named_lines */
	MESSAGE_FAILED,	     /* ay: why */
	MESSAGE_QUERY, /* (bbayay): a struct debug_query, asked before the reply to GET_NAMES */

	MESSAGE_FILE, /* (), and a file that answers a DOWNLOAD or a QUERY; one with none ends them
		       */
	MESSAGE_FORGET, /* at: the keys of files to drop. From the daemon, and has no reply */
	N_MESSAGE_KINDS,
};

/* A variant for each text would cost more than finding it does, so these point into one array. */
struct named_line {
	uint64_t start; /* the offset by which a function that has no name is known */
	uint32_t frame; /* counts the offsets that were asked for, each of which has some lines */
	uint32_t function, file, line, start_line;
};

#define NAMED_LINE_TYPE "(tuuuuu)"

struct message {
	enum message_kind kind;
	GVariant *body; /* NULL is () */
	size_t n_fds;
	int fds[MESSAGE_MAX_FDS];
};

/* Text for a body, cut to its limit. NULL is "". */
GVariant *message_text(const char *text);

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
